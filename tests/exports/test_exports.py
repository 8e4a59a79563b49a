"""Each export is read by the program that it is for."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import networkx
import numpy as np
import osmnx
import pandas as pd
import pytest
import rasterio
import shapely
from drawing import SOUTH, WEST, line, north_up, on_earth, write_raster
from pyproj import Geod
from scipy.ndimage import label

import roadweave
from roadweave import InputError, OutputError

AWKWARD_ID = '<b a="1">&\x01'


@pytest.fixture
def block():
    """From (0, 0) to (600, 0): straight along a one-way street, or 1,000 m round. A loop hangs on the far corner."""
    lines = (
        line((0, 0), (600, 0)),
        line((0, 0), (0, 200), (600, 200), (600, 0)),
        line((600, 0), (700, -20), (700, 20), (600, 0)),
    )
    network = roadweave.read_map(
        on_earth(*lines, oneway=["yes", "no", "no"], id=[AWKWARD_ID, "b", "c"], bridge=[0, 1, 0])
    )
    return replace(network, edges=network.edges.assign(speed_kph=np.where(network.edges.oneway, 47.6, np.nan)))


def far_ends(network):
    """The two nodes furthest apart by road, and the length between them."""
    lengths = dict(networkx.all_pairs_dijkstra_path_length(network.to_networkx(), weight="length_m"))
    return max(((a, b, metres) for a, row in lengths.items() for b, metres in row.items()), key=lambda one: one[2])


def routino_km(path, start, end):
    if not shutil.which("routino-router"):
        pytest.skip("Routino is not installed")
    folder = f"--dir={path.parent}"
    subprocess.run(["planetsplitter", folder, "--prune-none", path], check=True, capture_output=True)
    places = [
        f"--{axis}{number}={value}"
        for number, at in ((1, start), (2, end))
        for axis, value in (("lon", at.x), ("lat", at.y))
    ]
    words = ["routino-router", folder, "--transport=motorcar", "--shortest", "--output-text-all", "--output-stdout"]
    rows = subprocess.run([*words, *places], check=True, capture_output=True, text=True).stdout.splitlines()
    # Its own total drops a part of a metre on every segment, so its course is measured instead.
    lat, lon = np.array([row.split("\t")[:2] for row in rows if row and not row.startswith("#")], float).T
    return Geod(ellps="WGS84").line_length(lon, lat) / 1000


def test_osmnx_routes_the_town_as_we_do(town_network, tmp_path):
    roadweave.export(town_network, tmp_path / "town.graphml", target="osmnx")
    graph, (start, end, length_m) = osmnx.load_graphml(tmp_path / "town.graphml"), far_ends(town_network)
    route = osmnx.routing.route_to_gdf(graph, osmnx.shortest_path(graph, start, end))
    assert route["length"].sum() == pytest.approx(length_m, rel=1e-6)
    assert route.to_crs(town_network.crs).length.sum() == pytest.approx(length_m, rel=0.01)
    assert osmnx.stats.street_length_total(osmnx.convert.to_undirected(graph)) == pytest.approx(
        1000 * town_network.length_km
    )


def test_osmnx_keeps_one_way_streets_loops_speeds_and_ids(block, tmp_path):
    roadweave.export(block, tmp_path / "block.graphml", target="osmnx")
    graph = osmnx.routing.add_edge_speeds(osmnx.load_graphml(tmp_path / "block.graphml"))
    ((u, v),) = block.edges[block.edges.oneway][["u", "v"]].to_numpy()
    assert [networkx.shortest_path_length(graph, *ends, "length") for ends in ((u, v), (v, u))] == pytest.approx(
        [600, 1000], abs=1
    )
    (street,) = (edge for *_, edge in graph.edges(data=True) if edge["oneway"])
    assert (street["speed_kph"], street["map_id"]) == (48, '<b a="1">&\ufffd')
    assert osmnx.convert.to_undirected(graph).number_of_edges() == 3


@pytest.mark.parametrize("name", ["town.osm.pbf", "town.osm"])
def test_routino_routes_the_town_as_we_do(town_network, tmp_path, name):
    for _ in range(2):
        roadweave.export(town_network, tmp_path / name, target="router")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    *ends, length_m = far_ends(town_network)
    places = town_network.nodes.set_index("id").to_crs(4326).geometry.loc[ends]
    assert routino_km(tmp_path / name, *places) == pytest.approx(length_m / 1000, rel=0.01)


def test_routino_obeys_one_way_streets(block, tmp_path):
    roadweave.export(block, tmp_path / "block.osm", target="router")
    root = ElementTree.parse(tmp_path / "block.osm").getroot()
    assert root.get("upload") == "never"
    assert [tag.get("v") for tag in root.iterfind("way/tag[@k='maxspeed']")] == ["48"]
    assert [int(node.get("id")) for node in root.iter("node")] == list(range(1, 7))
    west, east = on_earth((0, 0), (600, 0)).to_crs(4326).geometry
    assert routino_km(tmp_path / "block.osm", west, east) == pytest.approx(0.6, rel=0.01)
    assert routino_km(tmp_path / "block.osm", east, west) == pytest.approx(1.0, rel=0.01)


def test_a_way_of_thousands_of_nodes_is_split_and_stays_whole(tmp_path):
    wiggle = on_earth(shapely.LineString(np.c_[np.arange(4500) * 2.0, np.arange(4500) % 2]))
    roadweave.export(wiggle, tmp_path / "long.osm", target="router")
    assert [len(way.findall("nd")) for way in ElementTree.parse(tmp_path / "long.osm").iter("way")] == [2000, 2000, 502]
    assert roadweave.read_map(tmp_path / "long.osm").part_count == 1


@pytest.mark.parametrize(("target", "name"), [("osmnx", "roads.graphml"), ("router", "roads.osm")])
def test_routing_leaves_out_what_is_cut_or_unknown(block, command, target, name):
    roadweave.damage(output="damage.gpkg", roads=block, hazard=on_earth(shapely.box(100, -50, 130, 250)))

    def run(*words):
        status, out, _ = command("export", "damage.gpkg", "--for", target, "-o", name, *words)
        assert status == 0
        if target == "router":
            return out, round(roadweave.read_map(name).length_km, 2)
        return out, round(osmnx.convert.to_undirected(osmnx.load_graphml(name)).size("length") / 1000, 2)

    assert run() == (f"{name}: 1.78 km of road; left out 0.03 km cut, 0.03 km unknown\n", 1.78)
    assert run("--keep-unknown") == (f"{name}: 1.81 km of road; left out 0.03 km cut\n", 1.81)


def test_a_status_corrected_in_a_gis_counts_and_a_bare_copy_is_refused(block, tmp_path):
    path = tmp_path / "damage.gpkg"
    roadweave.damage(output=path, roads=block, hazard=on_earth(shapely.box(100, -50, 130, 250)))
    gpd.read_file(path, layer="edges").to_file(tmp_path / "copy.geojson")
    with closing(sqlite3.connect(path)) as database, database:
        for (trigger,) in database.execute(
            "SELECT name FROM sqlite_master WHERE name LIKE 'rtree_edges%update%'"
        ).fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute(
            "UPDATE edges SET status = CASE status WHEN 'cut' THEN 'Open ' WHEN 'unknown' THEN 'gone?' ELSE status END"
        )
    assert roadweave.export(path, tmp_path / "roads.osm", target="router").left_out_km == pytest.approx(
        {"cut": 0, "unknown": 0.03}, abs=0.001
    )
    with pytest.raises(InputError, match="copy of a `damage` result"):
        roadweave.export(tmp_path / "copy.geojson", tmp_path / "roads.osm", target="router")


def test_josm_gets_only_the_new_roads_and_may_not_upload_them(block, tmp_path):
    changes, path = roadweave.compare(block, block.edges[block.edges.map_id != "b"]), tmp_path / "review.osm"
    assert roadweave.export(changes, path, target="josm").km == pytest.approx(1, abs=0.001)
    root = ElementTree.parse(path).getroot()
    assert root.get("upload") == "never"
    assert all(int(element.get("id")) < 0 for element in root)
    (way,) = root.iter("way")
    assert {tag.get("k"): tag.get("v") for tag in way.iter("tag")}.items() >= {
        "highway": "road",
        "bridge": "yes",
    }.items()
    assert roadweave.read_map(path).length_km == pytest.approx(1, abs=0.001)
    path.write_text(path.read_text().replace('"road"', '"track"'))
    with pytest.raises(OutputError, match="did not write"):
        roadweave.export(changes, path, target="josm")


def test_surface_polygons_use_the_measured_width_or_the_default(command):
    network = roadweave.read_map(on_earth(line((0, 0), (1000, 0)), line((0, 100), (1000, 100))).to_crs(4326))
    replace(network, edges=network.edges.assign(width_m=[12, np.nan])).write("roads.gpkg")
    for _ in range(2):
        status, _, err = command("export", "roads.gpkg", "--for", "surface", "-o", "surface.gpkg")
        assert (status, err) == (0, "1.00 km have no measured width, and are drawn 6 m wide (see --width).\n")
    surface = gpd.read_file("surface.gpkg")
    assert list(surface.to_crs(32619).area) == pytest.approx([12_000 + np.pi * 36, 6000 + np.pi * 9], rel=0.001)
    assert list(surface.width_measured) == [True, False]


@pytest.mark.parametrize("cell_m", [1, 30])
def test_roads_stay_connected_on_an_elevation_models_grid(tmp_path, cell_m):
    size = 1500 // cell_m
    dem = write_raster(tmp_path / "dem.tif", np.zeros((size, size), "float32"), transform=north_up(size, cell_m))
    network = roadweave.read_map(on_earth(line((30, 30), (1200, 1200)), line((600, 600), (1290, 130))))
    network = replace(network, coverage=on_earth(shapely.box(0, 0, 1350, 1500)).geometry).to_crs(4326)
    roadweave.export(network, tmp_path / "roads.tif", target="surface", grid=dem)
    with rasterio.open(tmp_path / "roads.tif") as file, rasterio.open(dem) as model:
        assert (file.crs, file.transform, file.shape) == (model.crs, model.transform, model.shape)
        cells = file.read(1, masked=True)
        assert cells[file.index(WEST + 900, SOUTH + 900)] == 1
    assert label(cells.filled(0))[1] == 1
    assert cells.mask.mean() == pytest.approx(0.1, abs=0.001)
    if cell_m == 1:
        assert cells.sum() == pytest.approx(6000 * network.length_km, rel=0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--for osmnx -o roads.osm", ".graphml"),
        ("--for surface -o roads.tif", "--grid"),
        ("--for surface -o far.tif --grid far.tif", "input of this run"),
        ("--for surface -o roads.tif --grid far.tif", "has no road on it"),
        ("--for surface -o roads.gpkg", "input of this run"),
        ("--for josm -o roads.osm --keep-unknown", "--keep-unknown"),
        ("--for qgis -o roads.osm", "qgis"),
    ],
)
def test_mistakes_get_a_sentence(block, command, words, message):
    block.write("roads.gpkg")
    write_raster(Path("far.tif"), np.zeros((9, 9), "uint8"), crs="EPSG:32633")
    status, _, err = command("export", "roads.gpkg", *words.split())
    assert status == 2
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["far.tif", "roads.gpkg"]


def test_a_status_column_of_the_users_own_cuts_no_road(block, tmp_path):
    replace(block, edges=block.edges.assign(status=pd.array([1, None, 2], "Int64"))).write(tmp_path / "mine.gpkg")
    exported = roadweave.export(tmp_path / "mine.gpkg", tmp_path / "roads.osm", target="router")
    assert (exported.km, exported.left_out_km) == (block.length_km, {})
