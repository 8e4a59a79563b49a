"""Scores whose answers come from geometry, and from the metrics' authors' own programs."""

from dataclasses import asdict
from itertools import pairwise

import geopandas as gpd
import networkx
import numpy as np
import pytest
import shapely
from drawing import SOUTH, UTM, WEST, line
from hypothesis import given
from hypothesis import strategies as st

import roadweave
from roadweave.metrics import apls, topo
from roadweave.network.roads import Roads

GRID = [line((0, at), (200, at), (400, at), (600, at)) for at in range(0, 601, 200)]
GRID += [shapely.transform(street, lambda xy: xy[:, ::-1]) for street in GRID]
BLOCK_SIDES = [line(*side) for street in GRID for side in pairwise(street.coords)]


def placed(*lines, east=0, north=0):
    return gpd.GeoSeries(lines, crs=UTM).translate(WEST + east, SOUTH + north)


def figures(predicted, truth, **options):
    return roadweave.score(predicted, truth, **options).graph


def test_identical_graphs_score_one_in_any_crs():
    ring = shapely.Point(900, 300).buffer(80).exterior
    truth = placed(*GRID, ring)
    assert list(asdict(figures(truth.to_crs(4326), truth.to_crs(3857))).values()) == [pytest.approx(1, abs=0.005)] * 15


def test_empty_prediction_scores_zero():
    assert set(asdict(figures(gpd.GeoSeries([], crs=4326), placed(*GRID))).values()) == {0}


def test_one_missing_link():
    result = figures(placed(line((0, 0), (450, 0)), line((550, 0), (1000, 0))), placed(line((0, 0), (1000, 0))))
    # Of 21 control points, one is lost and ten lie on each side of the gap.
    kept = 2 * 10 * 9 / (21 * 20)
    assert result.apls_spacenet_truth_to_predicted == pytest.approx(kept)
    assert result.apls_spacenet_predicted_to_truth == pytest.approx(1)
    assert result.apls_spacenet == pytest.approx(2 * kept / (1 + kept))
    # Pairs over 100 m apart: 28 on each side, 99 across, and 20 with the lost point.
    assert result.apls_sat2graph_truth_to_predicted == pytest.approx(56 / 175)
    assert (result.geometric_correctness, result.geometric_completeness) == pytest.approx((1, 0.92), abs=0.003)
    assert result.topo_precision == pytest.approx(1, abs=0.01)
    # A seed x from the outer end reaches min(x, 333) + 333 m of truth, and the prediction only as far as the gap.
    x = np.arange(27.8, 450, 55.6)
    shares = (np.minimum(x, 333) + np.minimum(450 - x, 333)) / (np.minimum(x, 333) + 333)
    assert result.topo_recall == pytest.approx(shares.sum() / 9, abs=0.01)


def test_detour_costs_its_share_of_the_path():
    truth = placed(line((0, 0), (30, 0)))
    detour = placed(line((0, 0), (15, 8), (30, 0)))
    assert figures(detour, truth).apls_spacenet_truth_to_predicted == pytest.approx(1 - (34 - 30) / 30)


@pytest.mark.parametrize(("north_m", "spacenet", "others"), [(3, 1, 1), (7, 0, 1), (15, 0, 0)])
def test_shifted_copy_counts_only_within_each_radius(north_m, spacenet, others):
    result = figures(placed(GRID[0], north=north_m), placed(GRID[0]))
    assert result.apls_spacenet == pytest.approx(spacenet)
    rest = result.apls_sat2graph, result.topo_f1, result.geometric_correctness, result.vertex_recall
    assert rest == pytest.approx([others] * 4, abs=0.01)


def test_road_drawn_twice_exactly_counts_once():
    assert figures(placed(*GRID, GRID[1], GRID[2].reverse()), placed(*GRID)) == figures(placed(*GRID), placed(*GRID))


def test_road_drawn_twice_side_by_side_costs_only_the_one_to_one_protocol():
    result = figures(placed(GRID[0], line((0, 3), (600, 3))), placed(GRID[0]))
    # 13 of 26 control points are left over; 55 pairs of the others are over 100 m apart.
    assert result.apls_sat2graph_predicted_to_truth == pytest.approx(55 / (55 + 325 - 78))
    assert (result.apls_spacenet, result.geometric_correctness) == pytest.approx((1, 1))


@pytest.mark.parametrize(("copies", "precision"), [(2, 1), (3, 2 / 3), (4, 1 / 2)])
def test_topo_allows_two_predicted_roads_for_each_true_one(copies, precision):
    strands = [line((0, 0), (1, index), (149, index), (150, 0)) for index in range(copies)]
    result = figures(placed(*strands), placed(line((0, 0), (150, 0))))
    assert (result.topo_precision, result.topo_recall) == pytest.approx((precision, 1), abs=0.02)


def test_junction_must_have_the_true_degree():
    truth = placed(GRID[0], line((200, -99), (200, 0), (200, 99)), line((400, 0), (400, 99)), line((500, 0), (500, 99)))
    result = figures(placed(GRID[0], line((200, 0), (200, 99)), line((408, 0), (408, 99))), truth)
    assert (result.topological_correctness, result.true_junctions_found) == pytest.approx((1 / 2, 1 / 3))
    assert figures(placed(GRID[0]), placed(GRID[0])).topological_correctness is None


@given(st.sets(st.sampled_from(BLOCK_SIDES), min_size=2), st.randoms(use_true_random=False))
def test_the_same_lines_split_turned_and_ordered_differently_score_alike(sides, random):
    pieces = [
        line(*piece) for side in sides for piece in pairwise(side.segmentize(random.choice([50, 100, 200])).coords)
    ]
    pieces = [random.choice([piece, piece.reverse()]) for piece in random.sample(pieces, len(pieces))]
    truth = placed(*GRID, east=2, north=1)
    assert asdict(figures(placed(*pieces), truth)) == pytest.approx(asdict(figures(placed(*sides), truth)), abs=0.002)


@given(st.sets(st.sampled_from(BLOCK_SIDES), min_size=1))
def test_path_lengths_agree_with_networkx(sides):
    graph = networkx.Graph(step for side in sides for step in pairwise(side.segmentize(50).coords))
    roads = Roads.of(roadweave.read_map(gpd.GeoSeries(list(sides))), None, None)
    _, places = roads.snap(np.array(graph.nodes), 1)
    assert np.allclose(roads.path_lengths_m(places, places), 50 * networkx.floyd_warshall_numpy(graph), atol=0.01)


def test_area_clips_both_and_is_the_tile_for_sat2graph():
    area = placed(shapely.box(-50, -50, 500, 500))
    spurious_outside, near_the_edge = line((0, 550), (600, 550)), line((450, 30), (450, 170))
    assert figures(placed(*GRID, spurious_outside), placed(*GRID), area=area).geometric_correctness == 1
    result = figures(placed(*GRID, near_the_edge), placed(*GRID), area=area)
    assert result.geometric_correctness == pytest.approx(3000 / 3140)
    assert result.apls_sat2graph == pytest.approx(1)


def test_sampling_is_said_repeatable_and_close(monkeypatch):
    predicted, truth = (placed(*lines).scale(3, 3, origin=(WEST, SOUTH)) for lines in (BLOCK_SIDES[:-5], GRID))
    exact = roadweave.score(predicted, truth)
    monkeypatch.setattr(apls, "MAX_PAIRS", 1)
    monkeypatch.setattr(topo, "MAX_SEEDS", 150)
    sampled = roadweave.score(predicted, truth)
    assert (exact.sampled, sampled.sampled) == ((), ("apls_spacenet", "apls_sat2graph", "topo"))
    assert sampled == roadweave.score(predicted, truth)
    assert asdict(sampled.graph) == pytest.approx(asdict(exact.graph), abs=0.04)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (gpd.GeoSeries([], crs=UTM), "holds no road"),
        (placed(*GRID, east=5000), "do not overlap"),
        (placed(*GRID).set_crs("EPSG:32649", allow_override=True), "do not overlap"),
        (gpd.GeoSeries(GRID), "has no CRS"),
    ],
)
def test_what_cannot_be_compared_is_refused(truth, message):
    with pytest.raises(roadweave.InputError, match=message):
        roadweave.score(placed(*GRID), truth)


def test_city_agrees_with_sat2graphs_programs(data):
    city = data / "metrics/city"
    result = figures(city / "proposal.parquet", city / "truth.parquet", area=city / "area.geojson")
    ours = result.apls_sat2graph, result.apls_sat2graph_truth_to_predicted, result.apls_sat2graph_predicted_to_truth
    assert ours == pytest.approx((0.815, 0.851, 0.779), abs=0.02)
    assert (result.topo_precision, result.topo_recall) == pytest.approx((0.873, 0.858), abs=0.03)


def test_las_vegas_agrees_with_spacenets_program(data):
    tiles = roadweave.score(data / "metrics/las_vegas/osm", data / "metrics/las_vegas/spacenet").tiles
    theirs = {"99": 0.781, "990": 0.612, "991": 0.765, "995": 0.726, "997": 0.576, "998": 0.650, "999": 0.406}
    assert {name[3:]: tile.graph.apls_spacenet for name, tile in tiles.items()} == pytest.approx(theirs, abs=0.02)
