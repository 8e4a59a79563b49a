import gzip

import geopandas as gpd
import osmium
import pandas as pd
import pytest
import shapely
from drawing import SOUTH, UTM, WEST, degrees, line

import roadweave

NODES = {1: (0, 1), 2: (1, 1), 3: (2, 1), 4: (1, 0), 5: (1, 2), 6: (1, 1), 7: (3, 1), 8: (3, 2), 9: (4, 2)}
WAYS = {
    10: ([1, 2, 3], {"highway": "primary"}),
    11: ([4, 6, 5], {"highway": "trunk", "bridge": "viaduct", "oneway": "-1"}),
    12: ([3, 7], {"highway": "service", "oneway": "reversible"}),
    13: ([7, 8, 9, 7], {"highway": "tertiary", "junction": "roundabout"}),
    14: ([1, 5], {"highway": "footway"}),
    15: ([1, 4], {"highway": "construction"}),
    16: ([3, 5, 8, 3], {"highway": "service", "area": "yes"}),
    17: ([4, 99], {"highway": "residential"}),
}


def osm_xml(sign=1, ways_first=False):
    nodes = "".join(
        f'<node id="{sign * id_}" lon="{10 + x / 1000}" lat="{50 + y / 1000}"/>' for id_, (x, y) in NODES.items()
    )
    ways = "".join(
        f'<way id="{id_}">'
        + "".join(f'<nd ref="{sign * node}"/>' for node in refs)
        + "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())
        + "</way>"
        for id_, (refs, tags) in WAYS.items()
    )
    return f'<osm version="0.6">{ways + nodes if ways_first else nodes + ways}</osm>'


@pytest.mark.parametrize("form", ["xml", "negative ids", "ways first", "pbf", "gzip"])
def test_osm_keeps_drivable_ways_and_their_tags_and_joins_only_at_shared_nodes(tmp_path, form):
    path = tmp_path / "Map.OSM"
    path.write_text(osm_xml(-1 if form == "negative ids" else 1, form == "ways first"))
    if form == "pbf":
        with osmium.SimpleWriter(path := tmp_path / "map.osm.pbf") as writer:
            for item in osmium.FileProcessor(osmium.io.FileBuffer(osm_xml().encode(), "osm")):
                writer.add(item)
    elif form == "gzip":
        (path := tmp_path / "map.osm.gz").write_bytes(gzip.compress(osm_xml().encode()))
    network = roadweave.read_map(path)
    edges = network.edges.set_index("map_id").sort_index()
    assert edges.index.tolist() == ["10", "11", "12", "13"]
    assert edges.oneway.tolist() == [False, True, pd.NA, True]
    assert edges.bridge.tolist() == [False, True, False, False]
    assert edges.geometry["11"].coords[0] == (10.001, 50.002)
    assert edges.geometry["13"].coords[1] == (10.003, 50.002)
    assert (network.part_count, degrees(network)) == (2, [1, 1, 1, 3])


def test_truncated_osm_is_refused(tmp_path):
    (tmp_path / "map.osm").write_text(osm_xml()[:-90])
    with pytest.raises(roadweave.InputError, match=r"map\.osm is not a readable OSM file"):
        roadweave.read_map(tmp_path / "map.osm")


def table(*lines, **columns):
    return gpd.GeoDataFrame(columns, geometry=gpd.GeoSeries(lines).translate(WEST, SOUTH), crs=UTM)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (line((50, -50), (50, 0), (50, 50)), [1, 1, 1, 1, 4]),
        (line((70, -50), (70, 50)), [1, 1, 1, 1]),
        (line((70, 0.05), (70, 50)), [1, 1, 1, 3]),
        (line((70, 0.5), (70, 50)), [1, 1, 1, 1]),
        (line((20, 0), (20, 30), (80, 30), (80, 0)), [1, 1, 3, 3]),
        (line((20, 0), (80, 0)), [1, 1]),
    ],
    ids=["shared vertex", "overpass", "end on line", "near miss", "parallel branch", "overlap"],
)
def test_plain_lines_join_at_shared_vertices_and_touching_ends(other, expected):
    assert degrees(roadweave.read_map(table(line((0, 0), (50, 0), (100, 0)), other))) == expected


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".fgb", ".parquet", ".kml"])
def test_any_vector_format_gives_the_same_network(tmp_path, suffix):
    crossing = shapely.MultiLineString([[(70, 0, 5), (70, 50, 5)], [(30, 0, 5), (30, -40, 5)]])
    lines, path = table(line((0, 0, 0), (100, 0, 0)), crossing).to_crs(4326), tmp_path / f"map{suffix}"
    lines.to_parquet(path) if suffix == ".parquet" else lines.to_file(path, driver="KML" if suffix == ".kml" else None)
    network = roadweave.read_map(path)
    assert (degrees(network), network.length_km) == ([1, 1, 1, 1, 3, 3], pytest.approx(0.19, rel=0.001))


def test_every_line_layer_is_read_and_other_layers_are_not(tmp_path):
    path = tmp_path / "city.gpkg"
    table(shapely.box(0, 0, 9, 9)).to_file(path, layer="parks")
    with pytest.raises(roadweave.InputError, match="holds no lines"):
        roadweave.read_map(path)
    table(line((0, 0), (100, 0))).to_file(path, layer="streets")
    table(line((50, 0), (50, 50)), None).to_crs(4326).to_file(path, layer="lanes")
    assert degrees(roadweave.read_map(path)) == [1, 1, 1, 3]


@pytest.mark.parametrize("flags", [["yes", "no", "-1", None], ["F", "B", "T", ""], [1, 0, -1, None]])
def test_ids_and_one_way_flags_survive_in_their_usual_spellings(flags):
    lines = [line((0, y), (100, y)) for y in (0, 20, 40, 60)]
    edges = roadweave.read_map(table(*lines, ONEWAY=flags, osm_id=[7, 8, 9, None], Bridge=["T", "F", "F", None])).edges
    assert edges.map_id.tolist() == ["7", "8", "9", pd.NA]
    assert edges.oneway.tolist() == [True, False, True, pd.NA]
    assert edges.bridge.tolist() == [True, False, False, pd.NA]
    assert [edges.geometry[index].coords[0][0] - WEST for index in (0, 2)] == [0, 100]


def test_two_opposite_one_way_lines_are_a_two_way_street():
    network = roadweave.read_map(table(line((0, 0), (100, 0)), line((100, 0), (0, 0)), oneway=[True, True]))
    assert network.edges.oneway.tolist() == [False]


def test_metres_saved_as_degrees_are_refused():
    with pytest.raises(roadweave.InputError, match="not degrees"):
        roadweave.read_map(table(line((0, 0), (100, 0))).set_crs(4326, allow_override=True))


def test_public_osm_samples_have_the_ways_that_gdal_finds(data):
    for path in data.glob("formats/osm/*.[op]*[mf]"):
        lines = gpd.read_file(path, layer="lines", use_custom_indexing="NO")
        known = set(lines.osm_id[lines.highway.isin(["residential", "primary", "secondary", "tertiary"])])
        assert known <= set(roadweave.read_map(path).edges.map_id)
    assert roadweave.read_map(data / "formats/osm/West-Oakland.osm.bz2").length_km > 1
