from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from drawing import line, local, on_earth
from hypothesis import given
from hypothesis import strategies as st

import roadweave
from roadweave import InputError

MAIN, NORTH = line((0, 0), (1000, 0)), line((0, 300), (1000, 300))
WEST_SIDE = line((0, 0), (0, 300))


def found(*lines, confidence=0.9, coverage=(-50, -400, 1050, 400)):
    network = roadweave.read_map(on_earth(*lines))
    edges = network.edges.assign(source="imagery", confidence=confidence)
    return replace(network, edges=edges, coverage=on_earth(shapely.box(*coverage)).geometry)


def metres(result):
    return {change: round(1000 * km) for change, km in result.km.items() if km}


def test_the_four_changes_despite_an_offset():
    ours = found(MAIN, line((400, 0), (400, -200)))
    theirs = on_earth(line((0, 0), (1500, 0)), line((700, 0), (700, 150)), osm_id=["a", "b"])
    result = roadweave.compare(ours, theirs.set_geometry(theirs.translate(4, 5)).to_crs(4326))
    expected = {"matched": 1000, "new": 205, "not_detected": 200, "not_observed": 450}
    assert metres(result) == pytest.approx(expected, abs=12)
    edges = result.network.edges
    assert set(edges.map_id[edges.change != "new"]) == {"a", "b"}
    assert result.network.crs == ours.crs
    assert result.network.part_count == 1
    assert np.ravel(local(result.new_roads).coords) == pytest.approx([400, -200, 400, 5], abs=2)


@pytest.mark.parametrize("offsets_m", [(-7, 7), (-12, 12), (0, 13), (-18, 18)])
def test_two_carriageways_match_one_centreline_either_way_round(offsets_m):
    dual = [line((0, offset_m), (1000, offset_m)) for offset_m in offsets_m]
    crossover = [line((500, offsets_m[0]), (500, offsets_m[1]))] if offsets_m[1] < 15 else []
    assert metres(roadweave.compare(found(*dual, *crossover), on_earth(MAIN))) == {"matched": 1000}
    assert metres(roadweave.compare(found(MAIN), on_earth(*dual))) == {"matched": 2001}


def test_a_service_road_beside_a_mapped_one_is_new():
    result = roadweave.compare(found(MAIN, line((100, 20), (600, 20))), on_earth(MAIN))
    assert metres(result) == {"matched": 1000, "new": 500}


def test_a_gap_in_a_street_is_filled_from_end_to_end():
    result = roadweave.compare(found(MAIN), on_earth(line((0, 2), (400, 2)), line((520, 2), (1000, 2))))
    assert metres(result) == pytest.approx({"matched": 880, "new": 120}, abs=1)
    assert result.network.part_count == 1


def test_a_gap_in_one_of_two_mapped_carriageways_is_new():
    theirs = on_earth(MAIN, line((0, 11), (400, 11)), line((480, 11), (1000, 11)))
    assert metres(roadweave.compare(found(MAIN, line((0, 11), (1000, 11))), theirs))["new"] == pytest.approx(80, abs=1)


def test_a_narrow_fork_joins_where_it_leaves():
    result = roadweave.compare(found(MAIN, line((200, 0), (600, 100))), on_earth(MAIN))
    assert local(result.new_roads).distance(shapely.Point(200, 0)) < 12
    assert result.network.part_count == 1


def test_a_new_road_joins_at_a_nearby_junction_and_not_on_a_bridge():
    side = line((500, 0), (500, 200))
    ours = found(MAIN, side, line((503, 0), (503, -200)), line((850, 0), (850, -200)))
    theirs = on_earth(
        line((0, 0), (800, 0)), line((800, 0), (900, 0)), line((900, 0), (1000, 0)), side, bridge=[0, 1, 0, 0]
    )
    network = roadweave.compare(ours, theirs).network
    assert sorted(degree for _, degree in network.to_networkx().degree if degree > 2) == [4]
    assert network.part_count == 2


def test_roads_are_ranked_by_length_confidence_and_the_detour_that_they_save():
    shortcut, spur, faint = line((900, 0), (900, 300)), line((200, 0), (200, -350)), line((600, 0), (600, -380))
    ours = found(MAIN, NORTH, WEST_SIDE, shortcut, spur, faint)
    ours.edges.loc[ours.edges.length > 370, "confidence"] = 0.3
    new = roadweave.compare(ours, on_earth(MAIN, NORTH, WEST_SIDE)).new_roads
    assert list(new["rank"]) == [1, 2, 3]
    assert list(new.length.round()) == [300, 350, 380]
    assert list(new.detour_saved_m) == pytest.approx([1800, 0, 0], abs=2)


def test_where_nothing_is_mapped_or_nothing_found():
    assert metres(roadweave.compare(found(MAIN), on_earth(MAIN)[:0])) == {"new": 1000}
    nothing = found(MAIN).keeping([False])
    assert metres(roadweave.compare(nothing, on_earth(MAIN))) == {"not_detected": 1000}


def test_a_map_of_somewhere_else_is_refused():
    with pytest.raises(InputError, match="longitude comes first"):
        roadweave.compare(found(MAIN), on_earth(MAIN).to_crs(4326).transform(lambda xy: xy[:, ::-1]))


@given(st.integers(0, 10**6))
def test_streets_taken_from_a_grid_come_back_as_new_and_joined(seed):
    rng, corners = np.random.default_rng(seed), np.indices((5, 5)).reshape(2, -1).T * 120.0
    xy = np.vstack([corners[:, None] + np.linspace(0, 120, 7)[:, None] * step for step in np.eye(2)])
    streets, is_removed = shapely.linestrings(xy + 15 * np.sin(xy[..., ::-1] / 90)), rng.random(len(xy)) < 0.2
    theirs = on_earth(*streets[~is_removed]).translate(*rng.uniform(-5, 5, 2))
    network = (result := roadweave.compare(found(*streets, coverage=(-50, -50, 700, 700)), theirs)).network
    assert result.km["new"] == pytest.approx(shapely.length(streets[is_removed]).sum() / 1000, rel=0.06)
    assert result.km["matched"] == pytest.approx(theirs.length.sum() / 1000, rel=0.001)
    assert network.part_count == 1
    places = network.nodes.set_index("id").geometry
    for end, position in (("u", 0), ("v", -1)):
        assert shapely.equals_exact(
            shapely.get_point(network.edges.geometry.array, position), places.loc[network.edges[end]].array
        ).all()


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet"])
def test_the_command_writes_a_result_that_it_may_replace(command, suffix):
    found(MAIN, WEST_SIDE).write("roads.gpkg")
    on_earth(MAIN).to_file("city.shp")
    for _ in range(2):
        status, out, _ = command("compare", "roads.gpkg", "city.shp", "-o", f"changes{suffix}")
        assert status == 0
    assert out.endswith("1.00 km matched, 0.30 km new, 0.00 km not detected, 0.00 km not observed; 1 new road\n")
    assert list(roadweave.RoadNetwork.read(f"changes{suffix}").edges.change) == ["matched", "new"]


def test_a_tenth_of_a_real_scenes_roads_come_back_as_new(data):
    scene = min(data.glob("scenes/massachusetts_*"))
    ours = roadweave.extract(scene / "image.tif")
    truth = gpd.read_file(scene / "truth.geojson").to_crs(ours.crs).geometry
    removed = truth.sample(frac=0.1, random_state=0)
    kept = truth.drop(removed.index)
    new = roadweave.compare(ours, kept).new_roads.union_all()
    seen = removed.intersection(ours.edges.union_all().buffer(5))
    assert seen.intersection(new.buffer(5)).length.sum() > 0.9 * seen.length.sum()
    on_kept = new.intersection(kept.union_all().buffer(5)).difference(removed.union_all().buffer(5))
    assert on_kept.length < 0.01 * kept.length.sum()
