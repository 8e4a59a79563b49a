import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import geopandas as gpd
import networkx
import numpy as np
import pandas as pd
import pytest
import shapely
from drawing import UTM, assert_routable, draw, line, vectorize, write_raster
from geopandas.testing import assert_geodataframe_equal

import roadweave
from roadweave import InputError, OutputError, RoadNetwork

SUFFIXES = [".gpkg", ".geojson", ".parquet"]


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    roads = line((0, 200), (400, 200)), line((200, 200), (200, 50)), shapely.Point(100, 320).buffer(40).exterior
    return vectorize(tmp_path_factory.mktemp("mask"), draw(*roads))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("filled", [False, True])
def test_network_reads_back_whole_with_its_nulls(network, tmp_path, suffix, filled):
    if filled:
        values = {"oneway": [True, None, False, None], "trips": [3, None, 0, 1], "map_id": ["007", None, "é", "=1"]}
        edges = network.edges.assign(**{name: pd.array(column) for name, column in values.items()})
        network = replace(network, edges=edges)
    network.write(tmp_path / f"roads{suffix}")
    back = RoadNetwork.read(tmp_path / f"roads{suffix}")
    expected = network.to_crs(4326) if suffix == ".geojson" else network
    assert_routable(back)
    assert_geodataframe_equal(back.edges, expected.edges)
    assert_geodataframe_equal(back.nodes, expected.nodes)
    assert back.coverage.geom_equals(expected.coverage).all()
    assert back.provenance == network.provenance


def test_geopackage_has_the_documented_layers_types_and_version(network, tmp_path):
    network.write(tmp_path / "roads.gpkg")
    with closing(sqlite3.connect(tmp_path / "roads.gpkg")) as database:
        layers = {name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
        columns = {row[1]: row[2] for row in database.execute("PRAGMA table_info(edges)")}
    assert layers == {"edges", "nodes", "coverage", "layer_styles"}
    assert [columns[name] for name in ("u", "trips", "oneway", "width_m")] == ["INTEGER", "INTEGER", "BOOLEAN", "REAL"]
    with closing(sqlite3.connect(tmp_path / "roads.gpkg")) as database:
        assert '"format_version": 1' in database.execute("SELECT metadata FROM gpkg_metadata").fetchone()[0]


def test_geojson_is_in_longitude_and_latitude_for_any_reader(network, tmp_path):
    network.write(tmp_path / "roads.geojson")
    assert gpd.read_file(tmp_path / "roads.geojson").total_bounds == pytest.approx([-69, 42, -69, 42], abs=0.01)


def test_networkx_routes_by_length(network):
    graph = network.to_networkx()
    west = min(graph, key=lambda node: graph.nodes[node]["x"])
    south = min(graph, key=lambda node: graph.nodes[node]["y"])
    assert networkx.shortest_path_length(graph, west, south, "length_m") == pytest.approx(350, abs=4)
    assert networkx.number_of_selfloops(graph) == 1
    assert networkx.number_connected_components(graph) == network.part_count == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_own_output_is_replaced_even_by_an_empty_network(network, tmp_path, suffix, crs):
    path, empty = tmp_path / f"roads{suffix}", vectorize(tmp_path, np.zeros((50, 50), "uint8"))
    for written in (network, empty, network, empty):
        written.to_crs(crs).write(path)
        assert len(RoadNetwork.read(path).edges) == len(written.edges)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO layer_styles (f_table_name, styleName) VALUES ('edges', 'mine')",
        "UPDATE layer_styles SET styleQML = '<qgis/>'",
        "ALTER TABLE edges ADD COLUMN surveyed TEXT",
        "DELETE FROM edges WHERE id = 1",
    ],
)
def test_edited_geopackage_is_kept_unless_overwrite_is_given(network, tmp_path, statement):
    path = tmp_path / "roads.gpkg"
    network.write(path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)
    edited = path.read_bytes()
    with pytest.raises(OutputError, match="--overwrite"):
        network.write(path)
    assert path.read_bytes() == edited
    network.write(path, overwrite=True)
    assert path.read_bytes() != edited


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("content", [b"my notes", b"[]", b'{"type": "FeatureCollection", "features": []}'])
def test_foreign_file_is_neither_replaced_nor_misread(network, tmp_path, suffix, content):
    path = tmp_path / f"mine{suffix}"
    path.write_bytes(content)
    with pytest.raises(OutputError, match="--overwrite"):
        network.write(path)
    with pytest.raises(InputError, match="not a roadweave network"):
        RoadNetwork.read(path)
    assert path.read_bytes() == content


def test_file_from_a_later_release_asks_for_an_upgrade(network, tmp_path):
    path = tmp_path / "roads.geojson"
    network.write(path)
    content = json.loads(path.read_text())
    content["roadweave"]["format_version"] += 1
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="upgrade"):
        RoadNetwork.read(path)


def test_edge_with_no_length_is_refused_rather_than_counted_as_zero(network, tmp_path):
    replace(network, edges=network.edges.assign(length_m=[1, np.nan, 2, 3])).write(tmp_path / "roads.gpkg")
    with pytest.raises(InputError, match="no length_m"):
        RoadNetwork.read(tmp_path / "roads.gpkg")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("room_share", [0.3, 0.8, 0.95])
def test_write_without_room_is_an_error_and_leaves_nothing(network, tmp_path, suffix, room_share):
    resource, path = pytest.importorskip("resource"), tmp_path / f"roads{suffix}"
    network.write(path)
    room, limits = int(room_share * path.stat().st_size), resource.getrlimit(resource.RLIMIT_FSIZE)
    path.unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OutputError, match="free some space"):
            network.write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_replaced(tmp_path):
    image = write_raster(tmp_path / "a.tif", np.full((3, 40, 40), 90, "uint8"))
    (tmp_path / "link.tif").symlink_to(image)
    for target in (image, tmp_path / "link.tif"):
        with pytest.raises(OutputError, match="input"):
            roadweave.extract(image, probability=target, overwrite=True)


def test_probability_left_in_the_image_folder_is_not_taken_for_imagery(tmp_path):
    write_raster(tmp_path / "a.tif", np.full((3, 40, 40), 90, "uint8"))
    for _ in range(2):
        assert roadweave.extract(tmp_path, probability=tmp_path / "p.tif").provenance["inputs"] == ["a.tif"]
