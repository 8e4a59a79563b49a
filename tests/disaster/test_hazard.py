import geopandas as gpd
import numpy as np
import pytest
import shapely
from drawing import line, local, north_up, on_earth, write_raster
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import roadweave
from roadweave import InputError

ROAD = on_earth(line((0, 100), (2000, 100)), osm_id=["w7"], oneway=["yes"])
MUD = on_earth(box(500, 50, 530, 150))
# On UTM's central meridian, a metre of the grid is 1.0004 m of ground.
SCALE = 1 / 0.9996


def stretches(result):
    return [(edge.status, edge.reason, round(edge.length_m / SCALE)) for edge in result.network.edges.itertuples()]


@pytest.mark.parametrize(("map_crs", "hazard_crs"), [(32619, 32619), (4326, 3857), (2249, 4326)])
def test_thirty_metres_of_mud_cut_thirty_metres(map_crs, hazard_crs):
    result = roadweave.damage(roads=ROAD.to_crs(map_crs), hazard=MUD.to_crs(hazard_crs))
    assert stretches(result) == [
        ("open", "outside_hazard", 500),
        ("cut", "inside_hazard", 30),
        ("open", "outside_hazard", 1470),
    ]
    edges = result.network.edges
    assert edges.crs.to_epsg() == map_crs
    assert (edges.map_id == "w7").all()
    assert edges.oneway.all()
    assert edges.status_confidence.isna().all()
    assert list(edges.u[1:]) == list(edges.v[:-1])
    assert sorted(result.network.nodes.kind) == ["dead_end", "dead_end", "joint", "joint"]


def test_an_island_in_a_flood_is_open():
    flood = on_earth(box(100, 0, 900, 300).difference(box(400, 50, 600, 200)))
    assert [length for *_, length in stretches(roadweave.damage(roads=ROAD, hazard=flood))] == [
        100,
        300,
        200,
        300,
        1100,
    ]


points = st.tuples(st.integers(0, 300), st.integers(0, 300))


@given(
    st.lists(st.lists(points, min_size=2, max_size=5, unique=True), min_size=1, max_size=5),
    st.lists(st.tuples(points, st.floats(5.3, 120)), min_size=1, max_size=4),
)
def test_the_cut_is_what_shapely_clips(paths, puddles):
    network = roadweave.read_map(on_earth(*map(shapely.LineString, paths)))
    hazard = on_earth(*(shapely.Point(centre).buffer(radius) for centre, radius in puddles))
    result = roadweave.damage(roads=network, hazard=hazard).network
    edges, places = result.edges, result.nodes.set_index("id").geometry
    clipped_m = network.edges.intersection(hazard.union_all()).length.sum()
    assert edges.length[edges.status == "cut"].sum() == pytest.approx(clipped_m, abs=0.2)
    assert edges.length_m.sum() == pytest.approx(network.edges.length_m.sum(), abs=0.05)
    assert np.allclose(edges.length_m, edges.length * SCALE, atol=0.01)
    assert result.part_count == network.part_count
    for end, position in (("u", 0), ("v", -1)):
        assert shapely.equals_exact(
            shapely.get_point(edges.geometry.array, position), places.loc[edges[end]].array
        ).all()


def test_a_bridge_over_the_flood_is_unknown(caplog):
    roads = on_earth(line((0, 100), (480, 100)), line((480, 100), (520, 100)), line((520, 100), (900, 100)))
    result = roadweave.damage(roads=roads.assign(bridge=["no", "yes", "no"]), hazard=MUD)
    assert [one for one in stretches(result) if one[0] != "open"] == [
        ("unknown", "bridge", 20),
        ("cut", "inside_hazard", 10),
    ]
    assert "bridge" not in caplog.text


def test_a_map_without_bridge_tags_is_said_to_be(command):
    ROAD.to_file("map.geojson")
    MUD.to_file("mud.shp")
    status, out, err = command("damage", "--roads", "map.geojson", "--hazard", "mud.shp", "-o", "damage.gpkg")
    assert (status, out) == (0, "damage.gpkg: 1.97 km open, 0.03 km cut, 0.00 km unknown\n")
    assert "map.geojson has no bridge tags" in err
    assert local(gpd.read_file("damage.gpkg", layer="edges").query("status == 'cut'")).bounds == pytest.approx(
        (500, 100, 530, 100)
    )


def depths(dtype="float32", nodata=-9999, per_m=1):
    """In 10 m cells, as far as 1,000 m east."""
    values = np.zeros((20, 100), dtype)
    values[:, 10:20], values[:, 30:35], values[:, 50:60] = 0.1 * per_m, 0.3 * per_m, nodata
    return values


@pytest.mark.parametrize(
    ("values", "profile"),
    [
        (depths(), {"nodata": -9999}),
        (depths(), {}),
        (depths(nodata=np.nan), {}),
        (depths("uint16", 65535, 100), {"nodata": 65535, "attributes": {"scales": [0.01]}}),
        (depths(), {"nodata": -9999, "driver": "AAIGrid"}),
    ],
)
def test_a_depth_raster_cuts_from_its_threshold_and_knows_nothing_beyond_itself(tmp_path, values, profile):
    name = "depth.asc" if "driver" in profile else "depth.tif"
    hazard = write_raster(tmp_path / name, values, transform=north_up(20, 10), **profile)
    said = stretches(roadweave.damage(roads=ROAD.to_crs(4326), hazard=hazard))
    assert [reason for _, reason, _ in said] == [
        *("outside_hazard", "inside_hazard", "outside_hazard", "no_data", "outside_hazard", "no_data")
    ]
    assert [length for *_, length in said] == pytest.approx([300, 50, 150, 100, 400, 1000], abs=5)
    assert roadweave.damage(roads=ROAD, hazard=hazard, threshold=0.05).km["cut"] == pytest.approx(0.15, abs=0.01)


def test_a_folder_of_depth_tiles_is_one_hazard(tmp_path):
    for name, west in (("a.tif", 500_000), ("b.tif", 501_000)):
        write_raster(tmp_path / name, depths(), transform=north_up(20, 10, west), nodata=-9999)
    assert roadweave.damage(roads=ROAD, hazard=tmp_path).km == pytest.approx(
        {"open": 1.7, "cut": 0.1, "unknown": 0.2}, abs=0.01
    )


def test_a_hazard_somewhere_else_is_refused(tmp_path):
    swapped = MUD.to_crs(4326).transform(lambda xy: xy[:, ::-1])
    with pytest.raises(InputError, match="nowhere near"):
        roadweave.damage(roads=ROAD, hazard=swapped)
    with pytest.raises(InputError, match="does not overlap"):
        roadweave.damage(roads=ROAD, hazard=write_raster(tmp_path / "far.tif", depths(), crs="EPSG:32633"))
    with pytest.raises(InputError, match="3 bands"):
        roadweave.damage(roads=ROAD, hazard=write_raster(tmp_path / "picture.tif", np.ones((3, 9, 9), "uint8")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to compare"),
        ({"before": "a.tif"}, "nothing to compare"),
        ({"hazard": MUD}, "needs roads"),
        ({"hazard": MUD, "roads": ROAD, "before": "a.tif"}, "takes the place of imagery"),
        ({"hazard": MUD, "roads": ROAD, "hubs": MUD}, "name those with --places"),
        ({"hazard": MUD, "roads": ROAD, "threshold": 0}, "--threshold"),
        ({"hazard": MUD, "roads": ROAD[:0]}, "holds no road"),
    ],
)
def test_options_that_do_not_fit_together(options, message):
    with pytest.raises(InputError, match=message):
        roadweave.damage(**options)


@pytest.mark.parametrize("form", ["UTM", "degrees past 180", "degrees split at 180"])
def test_a_flood_on_both_sides_of_the_antimeridian(form):
    whole, halves = (
        [line((179.99, -17), (180.01, -17))],
        [line((179.99, -17), (180, -17)), line((-180, -17), (-179.99, -17))],
    )
    roads = gpd.GeoSeries(halves if "split" in form else whole, crs=4326)
    hazard = gpd.GeoSeries([box(179.995, -18, 179.996, -16), box(-179.996, -18, -179.995, -16)], crs=4326)
    km = roadweave.damage(roads=roads.to_crs(32760) if form == "UTM" else roads, hazard=hazard).km
    assert km["cut"] == pytest.approx(2 * 0.1065, abs=0.001)


def test_a_raster_of_the_whole_world(tmp_path):
    world = write_raster(
        tmp_path / "world.tif", np.ones((180, 360), "uint8"), transform=north_up(180, 1, -180, -90), crs="EPSG:4326"
    )
    assert roadweave.damage(roads=ROAD.set_crs(32633, allow_override=True), hazard=world).km["cut"] == pytest.approx(
        2, abs=0.01
    )
