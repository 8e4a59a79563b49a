import socket

import numpy as np
import pytest
from affine import Affine
from drawing import north_up, ramp_picture, write_raster

import roadweave
from roadweave import InputError

NOISE = np.random.default_rng(0).integers(20, 235, (3, 600, 600), "uint8")


@pytest.mark.parametrize(
    ("profile", "options", "message"),
    [
        ({"transform": north_up(240, 10)}, {}, r"has 10 m pixels, too coarse.*2\.5 m.*--pixel-size"),
        ({"crs": None}, {}, "no georeference.*--pixel-size"),
        ({"crs": "EPSG:4326", "transform": north_up(240)}, {}, "not on the Earth"),
        ({"transform": north_up(240, 1e-5)}, {}, "too fine"),
        ({}, {"bands": (1, 2, 4)}, r"has 3 band\(s\).*--bands"),
    ],
)
def test_unusable_image_is_refused_with_its_name_and_the_fix(tmp_path, profile, options, message):
    with pytest.raises(InputError, match=rf"ortho\.tif .*{message}"):
        roadweave.extract(write_raster(tmp_path / "ortho.tif", ramp_picture(), **profile), **options)


def test_untagged_bands_in_no_usual_order_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"6 bands.*--bands"):
        roadweave.extract(write_raster(tmp_path / "a.tif", np.tile(ramp_picture(), (2, 1, 1))))


def test_images_with_no_georeference_cannot_be_joined(tmp_path):
    files = [write_raster(tmp_path / name, ramp_picture(), crs=None) for name in ("a.tif", "b.tif")]
    with pytest.raises(InputError, match="run it alone"):
        roadweave.extract(files, pixel_size_m=1)


@pytest.mark.parametrize("kept_share", [0, 0.01, 0.6, 0.97])
@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.tif", {}),
        ("a.tif", {"driver": "COG", "compress": "jpeg"}),
        ("a.tif", {"tiled": True, "compress": "deflate"}),
        ("a.png", {"driver": "PNG"}),
        ("a.jpg", {"driver": "JPEG"}),
        ("a.jp2", {"driver": "JP2OpenJPEG"}),
    ],
)
def test_truncated_file_is_named_and_leaves_no_output(tmp_path, name, profile, kept_share):
    path = write_raster(tmp_path / name, NOISE, **profile)
    path.write_bytes(path.read_bytes()[: int(kept_share * path.stat().st_size)])
    before = set(tmp_path.iterdir())
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        roadweave.extract(path, tmp_path / "roads.gpkg", probability=tmp_path / "p.tif")
    assert set(tmp_path.iterdir()) == before


def write_vrt(path, size, pixel_m, source=""):
    transform = ",".join(map(str, Affine(pixel_m, 0, 0, 0, -pixel_m, 0).to_gdal()))
    path.write_text(
        f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}"><SRS>EPSG:3857</SRS>'
        f'<GeoTransform>{transform}</GeoTransform><VRTRasterBand dataType="Byte" band="1">{source}'
        "</VRTRasterBand></VRTDataset>"
    )
    return path


@pytest.mark.parametrize(
    ("size", "pixel_m", "message"), [(2 * 10**9, 1, "claims"), (900_000, 2, "span over"), (510_000, 2, "km²")]
)
def test_claimed_size_past_a_limit_is_refused(tmp_path, size, pixel_m, message):
    with pytest.raises(InputError, match=message):
        roadweave.extract(write_vrt(tmp_path / "huge.vrt", size, pixel_m))


def test_vrt_with_a_missing_part_is_refused(tmp_path):
    source = "<SimpleSource><SourceFilename>gone.tif</SourceFilename></SimpleSource>"
    with pytest.raises(InputError, match="missing a part"):
        roadweave.extract(write_vrt(tmp_path / "a.vrt", 100, 1, source))


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
@pytest.mark.parametrize("nested", [False, True])
def test_vrt_of_remote_data_is_refused_without_connecting(tmp_path, monkeypatch, prefix, nested):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = "<SimpleSource><SourceFilename>{}</SourceFilename></SimpleSource>"
        url = f"{prefix}http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        path = write_vrt(tmp_path / "a.vrt", 100, 1, source.format(url))
        with pytest.raises(InputError, match="remote data"):
            roadweave.extract(write_vrt(tmp_path / "b.vrt", 100, 1, source.format(path)) if nested else path)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_public_sample_files_are_mapped_or_refused_for_their_true_fault(data):
    mapped = {"RGBA.uint16", "cog_rgb", "cogeo", "milanogeo1", "pan1", "pix4d_alpha_nodata", "small_4bands_UInt16"}
    no_crs = {"no_crs", "rotated", "cogeo_worldfile"}
    paths = [*data.glob("formats/raster/*"), *data.glob("formats/derived/*")]
    for path in (path for path in paths if path.suffix in (".tif", ".tiff", ".jp2", ".png", ".jpg")):
        if path.stem in mapped or path.stem.startswith(("2014", "ms_")):
            assert roadweave.extract(path).coverage.area.sum() > 0
        else:
            with pytest.raises(InputError, match="no CRS" if path.stem in no_crs else "too coarse"):
                roadweave.extract(path)
