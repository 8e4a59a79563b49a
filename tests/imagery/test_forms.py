"""Every form of one picture reads as the clean one."""

import numpy as np
import pyproj
import pytest
import rasterio.shutil
from affine import Affine
from drawing import SOUTH, UTM, WEST, north_up, ramp_picture, reproject_raster, write_raster
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from roadweave import InputError
from roadweave.geo.grid import Window
from roadweave.imagery.scene import open_scenes

PICTURE = ramp_picture()
RED, GREEN, BLUE = PICTURE
NIR = RED // 2 + GREEN // 3
ROWS, COLUMNS = RED.shape


def read(source, **options):
    (scene,) = open_scenes(source, 1.0, **options)
    return scene.read(scene.mosaic.grid.whole).astype(int)


def assert_shows_the_picture(source, tolerance=2.0, **options):
    """Look up each grid pixel in the original by its position on the ground."""
    (scene,) = open_scenes(source, 1.0, **options)
    grid = scene.mosaic.grid
    rgba = scene.read(grid.whole)
    rows, columns = np.nonzero(rgba[..., 3])
    x, y = pyproj.Transformer.from_crs(grid.crs, UTM, always_xy=True).transform(
        *grid.transform @ (columns + 0.5, rows + 0.5)
    )
    x, y = x - WEST - 0.5, SOUTH + ROWS - y - 0.5
    expected = 127.5 + 127.5 * np.array([np.sin(x / 17), np.sin(y / 13), np.sin((x + y) / 29)]).T
    assert len(rows) * grid.pixel_size_m**2 == pytest.approx(ROWS * COLUMNS, rel=0.03)
    assert np.abs(rgba[rows, columns, :3] - expected).mean() < tolerance


@pytest.fixture
def clean(tmp_path):
    return write_raster(tmp_path / "clean.tif", PICTURE)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2249", "EPSG:3035", "ESRI:54008"])
def test_any_crs_shows_the_same_ground(clean, tmp_path, crs):
    assert_shows_the_picture(reproject_raster(clean, tmp_path / "other.tif", crs))


@pytest.mark.parametrize(
    ("driver", "name", "options"),
    [
        ("COG", "a.tif", {}),
        ("VRT", "a.vrt", {}),
        ("JP2OpenJPEG", "a.jp2", {"reversible": True, "quality": 100}),
        ("PNG", "a.PNG", {}),
        ("JPEG", "Straße 1.jpg", {"quality": 95}),
    ],
)
def test_any_container_shows_the_same_ground(clean, tmp_path, driver, name, options):
    rasterio.shutil.copy(clean, tmp_path / name, driver, **options)
    assert_shows_the_picture(tmp_path / name)


def test_world_file_needs_a_crs_from_a_prj_or_the_option(tmp_path):
    path = write_raster(tmp_path / "a.png", PICTURE, driver="PNG", crs=None)
    path.with_suffix(".pgw").write_text(f"1\r\n0\r\n0\r\n-1\r\n{WEST + 0.5}\r\n{SOUTH + ROWS - 0.5}\r\n")
    with pytest.raises(InputError, match=r"a\.png has coordinates but no CRS.*--crs"):
        read(path)
    assert_shows_the_picture(path, crs=UTM)
    path.with_suffix(".prj").write_text(pyproj.CRS(UTM).to_wkt("WKT1_ESRI"), "utf-8-sig")
    assert_shows_the_picture(path)


def test_rotated_and_south_up_grids_show_the_same_ground(tmp_path):
    turned = Affine(0, 1, WEST, 1, 0, SOUTH)
    assert_shows_the_picture(write_raster(tmp_path / "a.tif", PICTURE[:, ::-1].swapaxes(1, 2), transform=turned))
    south_up = Affine(1, 0, WEST, 0, 1, SOUTH)
    assert_shows_the_picture(write_raster(tmp_path / "b.tif", PICTURE[:, ::-1], transform=south_up))


def test_control_points_place_the_picture(tmp_path):
    to_degrees = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform
    corners = [(row, column) for row in (0, ROWS) for column in (0, COLUMNS)]
    points = [GroundControlPoint(*at, *to_degrees(WEST + at[1], SOUTH + ROWS - at[0])) for at in corners]
    assert_shows_the_picture(write_raster(tmp_path / "a.tif", PICTURE, gcps=points, crs="EPSG:4326"))


@pytest.mark.parametrize("pixel_m", [0.1, 0.3, 0.6, 2.5])
def test_any_pixel_size_is_resampled_in_place(tmp_path, pixel_m):
    y, x = (np.indices((round(ROWS / pixel_m), round(COLUMNS / pixel_m)), "float32") + 0.5) * pixel_m - 0.5
    values = (128 + 100 * np.array([np.sin(x / 17), np.sin(y / 13), np.sin((x + y) / 29)])).astype("uint8")
    assert_shows_the_picture(write_raster(tmp_path / "a.tif", values, transform=north_up(len(y), pixel_m)))


BGR_TAGS = {"colorinterp": [ColorInterp.blue, ColorInterp.green, ColorInterp.red]}
RGBA_TAGS = {"colorinterp": [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]}


@pytest.mark.parametrize(
    ("values", "attributes", "bands"),
    [
        (PICTURE.astype("uint16") * 7 + 140, None, None),
        (PICTURE.astype("int16") * 40 - 900, None, None),
        (PICTURE.astype("float64") / 900, None, None),
        (PICTURE[::-1].astype("uint16") * 250, BGR_TAGS, None),
        (PICTURE[::-1], {"descriptions": ("Blue", "Green", "Red")}, None),
        (PICTURE[::-1], None, (3, 2, 1)),
        (np.array([RED, GREEN, BLUE, NIR]), RGBA_TAGS, None),
        (np.array([RED, GREEN, BLUE, NIR // 40]), RGBA_TAGS, None),
        (np.array([BLUE, GREEN, RED, NIR], "uint16"), None, None),
        (np.array([NIR, BLUE, GREEN, NIR, RED, NIR, NIR, NIR], "uint16"), None, None),
    ],
)
def test_any_depth_or_band_order_gives_the_same_colours(clean, tmp_path, values, attributes, bands):
    other = write_raster(tmp_path / "other.tif", values, attributes=attributes)
    assert np.abs(read(other, bands=bands) - read(clean)).max() <= 1


def test_grey_and_palette_become_colours(tmp_path):
    thrice = read(write_raster(tmp_path / "thrice.tif", PICTURE[[0, 0, 0]]))
    assert (read(write_raster(tmp_path / "grey.tif", RED)) == thrice).all()
    path = write_raster(tmp_path / "palette.tif", 255 - RED, photometric="palette")
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {index: (255 - index,) * 3 for index in range(256)})
    assert (read(path) == thrice).all()


INSIDE = np.add(*np.indices(RED.shape)) > 120


@pytest.mark.parametrize(
    ("values", "profile"),
    [
        (PICTURE * INSIDE, {"nodata": 0}),
        (PICTURE, {"mask": INSIDE}),
        (np.array([*PICTURE, INSIDE * 255], "uint8"), {"attributes": RGBA_TAGS}),
        (np.where(INSIDE, PICTURE, np.nan).astype("float32"), {}),
        (np.where(INSIDE, PICTURE.astype("int16"), -9999), {}),
        (PICTURE * INSIDE, {}),
        (np.where(INSIDE, PICTURE, 255), {}),
        (np.where(INSIDE, PICTURE, 255), {"compress": "jpeg", "jpeg_quality": 90}),
    ],
    ids=["nodata", "mask", "alpha", "nan", "untagged fill", "black", "white", "white jpeg"],
)
def test_collar_is_unobserved_and_does_not_change_the_stretch(clean, tmp_path, values, profile):
    rgba = read(write_raster(tmp_path / "collar.tif", values, **profile))
    diagonal = np.add(*np.indices(RED.shape))
    assert not rgba[diagonal < 116].any()
    assert np.abs(rgba - read(clean))[diagonal > 130].mean() < 2.5


def test_white_roof_and_black_shadow_inside_the_picture_are_observed(tmp_path):
    values = PICTURE.copy()
    values[:, 30:90, 30:90], values[:, 120:180, 120:180] = 255, 0
    assert read(write_raster(tmp_path / "a.tif", values))[..., 3].all()


def test_linear_imagery_is_brightened_to_look_like_the_rest(tmp_path):
    as_seen = np.random.default_rng(0).beta(4, 5, RED.shape)
    linear = (2047 * as_seen**2.2).astype("uint16")
    assert np.median(linear) < 0.3 * np.percentile(linear, 99.5)
    assert 0.36 < np.median(read(write_raster(tmp_path / "linear.tif", linear))[..., 0]) / 255 < 0.45


@pytest.mark.parametrize(("flat_value", "flat_radius_px"), [(2000, 70), (190, 170)], ids=["cloud", "sea"])
def test_cloud_or_sea_does_not_take_the_contrast_of_the_ground(tmp_path, flat_value, flat_radius_px):
    ground = np.random.default_rng(0).uniform(200, 600, (3, ROWS, COLUMNS))
    cover = np.clip((flat_radius_px + 40 - np.hypot(*np.indices(RED.shape))) / 40, 0, 1)
    rgba = read(write_raster(tmp_path / "a.tif", (ground + cover * (flat_value - ground)).astype("uint16")))
    darkest, brightest = np.percentile(rgba[cover == 0, :3], [2, 98])
    assert darkest < 25
    assert 115 < brightest < 255  # with the cloud as white, the ground would stay under 57


@given(st.integers(1, ROWS - 1), st.integers(1, COLUMNS - 1))
def test_four_files_read_exactly_as_one(clean, tmp_path, row, column):
    for index, (top, left, bottom, right) in enumerate(
        [(0, 0, row, column), (0, column, row, COLUMNS), (row, 0, ROWS, column), (row, column, ROWS, COLUMNS)]
    ):
        transform = north_up(ROWS) @ Affine.translation(left, top)
        write_raster(tmp_path / "parts" / f"{3 - index}.tif", PICTURE[:, top:bottom, left:right], transform=transform)
    assert (read(tmp_path / "parts") == read(clean)).all()


def test_files_in_different_crss_leave_no_seam(tmp_path):
    west = write_raster(tmp_path / "west.tif", PICTURE[..., :150])
    east = write_raster(tmp_path / "east.tif", PICTURE[..., 150:], transform=north_up(ROWS, west=WEST + 150))
    files = [west, reproject_raster(east, tmp_path / "turned.tif", "EPSG:3035")]
    assert_shows_the_picture(files)
    observed = read(files)[..., 3] > 0
    rows, columns = np.nonzero(observed)
    assert observed[rows.min() + 6 : rows.max() - 6, columns.min() + 6 : columns.max() - 6].all()


@given(st.integers(-20, 200), st.integers(-20, 200), st.integers(1, 150), st.integers(1, 150))
def test_a_window_is_a_crop_of_the_whole(clean, tmp_path, top, left, rows, columns):
    (scene,) = open_scenes(reproject_raster(clean, tmp_path / "degrees.tif", "EPSG:4326"), 1.0)
    window, whole = Window(top, left, top + rows, left + columns), scene.mosaic.grid.whole.grown(200)
    assert (scene.read(window) == scene.read(whole)[window.within(whole)]).all()


def test_open_dataset_reads_as_its_file(clean):
    with rasterio.open(clean) as dataset:
        assert (read(dataset) == read(clean)).all()
        assert not dataset.closed


def test_stretch_of_a_vast_scene_finds_its_only_observed_corner(tmp_path, monkeypatch):
    monkeypatch.setattr("roadweave.imagery.stretch.MAX_SAMPLE_CELLS", 2)
    values = np.zeros((1, 1100, 1100), "uint16")
    values[:, -70:, -70:] = np.random.default_rng(0).integers(1000, 3000, (70, 70))
    (scene,) = open_scenes(write_raster(tmp_path / "a.tif", values, nodata=0), 1)
    stretch = scene.stretches["uint16"]
    assert (stretch.low[0], stretch.high[0]) == pytest.approx((1000, 3000), abs=40)
