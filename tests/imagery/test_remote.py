"""A cloud-optimised GeoTIFF on a web server on loopback."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import geopandas as gpd
import numpy as np
import pytest
import rasterio.shutil
import shapely
from affine import Affine
from drawing import assert_same, write_raster

import roadweave
from roadweave.geo.area import read_area
from roadweave.geo.grid import Window
from roadweave.imagery import remote
from roadweave.imagery.files import RasterFile
from roadweave.imagery.scene import open_scenes
from roadweave.simulation.town import CRS, SIZE_M, SOUTH, WEST

AREA = gpd.GeoSeries([shapely.box(WEST + 150, SOUTH + 300, WEST + 380, SOUTH + 560)], crs=CRS)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        fault, body = server.fault(len(server.paths)), server.body
        server.paths.append(self.path)
        if isinstance(fault, int):
            return self.send_error(fault)
        is_part = asked and fault != "whole"
        self.send_response(206 if is_part else 200)
        if is_part:
            first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", server.tag)
        self.end_headers()
        if self.command == "GET":
            server.sent += len(body)
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        return None

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def cog(town, tmp_path_factory):
    """Sixteen towns, of which the area is in the first."""
    folder, transform = tmp_path_factory.mktemp("cog"), Affine(0.5, 0, WEST, 0, -0.5, SOUTH + SIZE_M)
    write_raster(folder / "plain.tif", np.tile(np.moveaxis(town.rgb, -1, 0), (4, 4)), crs=CRS, transform=transform)
    rasterio.shutil.copy(folder / "plain.tif", folder / "town.tif", "COG", compress="jpeg", blocksize=256)
    return folder / "town.tif"


@pytest.fixture
def server(cog, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(remote.GDAL_OPTIONS, "GDAL_HTTP_RETRY_DELAY", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(body=cog.read_bytes(), paths=[], sent=0, tag='"1"', fault=lambda _: None)
        server.url = f"http://127.0.0.1:{server.server_port}/private/town.tif?token=secret"
        server.handle_error = lambda *_: None  # a client may hang up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_area_reads_only_its_ranges_and_the_address_is_not_recorded(server, cog, command, tmp_path):
    AREA.to_file(tmp_path / "area.gpkg")
    status, out, err = command("extract", server.url, "--area", "area.gpkg", "-o", "roads.gpkg")
    network = roadweave.RoadNetwork.read("roads.gpkg")
    assert status == 0
    assert_same(network, roadweave.extract(cog, area=AREA))
    assert server.sent < 0.15 * len(server.body)
    assert set(server.paths) == {"/private/town.tif?token=secret"}
    assert network.provenance["inputs"] == ["town.tif"]
    assert not re.search(r"secret|private|127\.0", out + err + json.dumps(network.provenance))


@pytest.mark.parametrize(
    ("fault", "first", "cause"),
    [
        (404, 0, "HTTP 404"),
        (403, 5, "HTTP 403"),
        (503, 5, "HTTP 503"),
        ("whole", 0, "part of"),
        ("cut", 5, "broke off"),
    ],
)
def test_failure_gets_one_line_and_no_output(server, command, tmp_path, fault, first, cause):
    server.fault = lambda count: fault if count >= first else None
    status, _, err = command("extract", server.url, "-o", "roads.gpkg")
    assert (status, err.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert "town.tif" in err
    assert cause in err
    assert "secret" not in err


@pytest.mark.parametrize("fault", [503, 404, "cut"])
def test_one_bad_answer_is_ridden_out_or_reported_and_never_changes_a_pixel(server, cog, fault):
    def picture(source):
        (scene,) = open_scenes(source, 1, area=read_area(AREA))
        return scene.read(Window(200, 200, 400, 400))

    expected = picture(cog)
    assert np.array_equal(picture(server.url), expected)
    for bad in range(len(server.paths)):
        server.paths, server.fault = [], lambda count, bad=bad: fault if count == bad else None
        try:
            assert np.array_equal(picture(server.url), expected)
        except roadweave.RemoteError:
            assert fault != 503


def test_other_format_is_not_followed(server):
    server.body = b'<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    with pytest.raises(roadweave.RemoteError, match="not a GeoTIFF"):
        roadweave.extract(server.url)


def test_version_follows_the_file_and_not_its_signature(server):
    first = RasterFile(server.url).version()
    assert RasterFile(server.url + "-renewed").version() == first
    server.tag = '"2"'
    assert RasterFile(server.url).version() != first
