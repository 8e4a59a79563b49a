"""Drawn roads come back with their own geometry and topology."""

import numpy as np
import pytest
import shapely
from drawing import assert_routable, degrees, draw, kinds, line, local, vectorize
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from shapely import affinity

ACROSS = line((-300, 200), (700, 200))
CENTRE = shapely.Point(200, 200)


def turned(road, angle):
    return affinity.rotate(road, angle, origin=CENTRE)


@pytest.mark.parametrize("angle", [0, 7, 22.5, 45, 90, 118])
def test_straight_road_has_its_true_length_and_no_staircase(tmp_path, angle):
    road = turned(ACROSS, angle).intersection(shapely.box(0, 0, 400, 400))
    network = vectorize(tmp_path, draw(turned(ACROSS, angle)))
    assert kinds(network) == {"boundary": 2}
    assert network.edges.length_m.sum() == pytest.approx(road.length, rel=0.01)
    assert local(network.edges).hausdorff_distance(road) < 2


@pytest.mark.parametrize("between", [90, 60, 45, 35])
@pytest.mark.parametrize("angle", [0, 20])
@pytest.mark.parametrize("width_m", [7, 14])
def test_crossing_is_one_node_at_the_crossing(tmp_path, between, angle, width_m):
    network = vectorize(tmp_path, draw(turned(ACROSS, angle), turned(ACROSS, angle + between), width_m=width_m))
    assert degrees(network) == [1, 1, 1, 1, 4]
    assert local(network.nodes.query("kind == 'junction'")).distance(CENTRE) < 3


@pytest.mark.parametrize("angle", [0, 30, 45])
def test_t_junction_leaves_the_through_road_straight(tmp_path, angle):
    roads = turned(ACROSS, angle), turned(line((200, 200), (200, 80)), angle)
    network = vectorize(tmp_path, draw(*roads, width_m=16))
    assert kinds(network) == {"boundary": 2, "junction": 1, "dead_end": 1}
    assert local(network.nodes.query("kind == 'junction'")).distance(CENTRE) < 1.2


def test_staggered_side_roads_stay_two_junctions(tmp_path):
    network = vectorize(tmp_path, draw(ACROSS, line((193, 200), (193, 0)), line((207, 200), (207, 400))))
    assert degrees(network) == [1, 1, 1, 1, 3, 3]


def test_ring_road_without_junction_survives(tmp_path):
    network = vectorize(tmp_path, draw(CENTRE.buffer(100, quad_segs=64).exterior))
    assert kinds(network) == {"joint": 1}
    assert network.edges.length_m.tolist() == [pytest.approx(2 * np.pi * 100, rel=0.01)]


def test_small_roundabout_keeps_its_island(tmp_path):
    island = CENTRE.buffer(10)
    network = vectorize(tmp_path, draw(island.exterior, ACROSS.difference(island)))
    assert degrees(network) == [1, 1, 3, 3]
    assert len(network.edges) == 4


def test_parallel_branches_between_two_junctions_are_both_kept(tmp_path):
    network = vectorize(tmp_path, draw(ACROSS, line((100, 200), (130, 260), (270, 260), (300, 200))))
    assert sorted(network.edges.groupby(np.sort(network.edges[["u", "v"]], axis=1) @ [1000, 1]).size()) == [1, 1, 2]


def test_dual_carriageway_keeps_both_sides_and_its_cross_street_but_no_blurred_rungs(tmp_path):
    real = draw(line((0, 193), (400, 193)), line((0, 207), (400, 207)), line((200, 0), (200, 400)))
    rungs = 0.62 * draw(*(line((x, 193), (x, 207)) for x in (50, 110, 280, 340)))
    network = vectorize(tmp_path, np.maximum(real, rungs))
    assert degrees(network) == [1] * 6 + [4, 4]
    assert network.length_km == pytest.approx(1.2, rel=0.01)


def test_ragged_edges_and_parked_cars_leave_no_spur_or_loop(tmp_path):
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(400, 400)), 1.5)
    mask = gaussian_filter(draw(turned(ACROSS, 15), width_m=14), 2) + noise > 0.5
    mask &= draw(turned(ACROSS, 15), width_m=24) > 0
    mask[198:202, 198:202] = False
    assert kinds(vectorize(tmp_path, mask.astype("uint8"))) == {"boundary": 2}


@pytest.mark.parametrize("pixel_m", [0.1, 0.3, 2.0, 5.0])
def test_any_pixel_size_gives_the_same_crossing(tmp_path, pixel_m):
    network = vectorize(tmp_path, draw(ACROSS, turned(ACROSS, 90), width_m=10, pixel_m=pixel_m), pixel_m)
    assert degrees(network) == [1, 1, 1, 1, 4]
    assert network.length_km == pytest.approx(0.8, rel=0.02)


def test_lines_one_pixel_wide_are_roads(tmp_path):
    network = vectorize(tmp_path, np.eye(400, dtype="uint8"))
    assert network.length_km == pytest.approx(0.4 * 2**0.5, rel=0.01)


LATTICE = [line((x, y), (x + 60, y)) for x in range(80, 300, 60) for y in range(80, 321, 60)]
LATTICE += [shapely.transform(side, lambda xy: xy[:, ::-1]) for side in LATTICE]


@given(st.sets(st.sampled_from(LATTICE), min_size=1), st.integers(0, 89))
def test_any_street_grid_keeps_its_topology_in_every_mirror(tmp_path, streets, angle):
    ends = np.unique([point for street in streets for point in street.coords], axis=0, return_counts=True)[1]
    mask = draw(*(turned(street, angle) for street in streets))
    for mirrored in (mask, mask[::-1], mask[:, ::-1], mask.T):
        network = vectorize(tmp_path, mirrored, repair="none")
        assert degrees(network) == sorted(ends[ends != 2])
        assert network.length_km == pytest.approx(0.06 * len(streets), rel=0.06)


@given(st.integers(0, 10**6), st.sampled_from([0.7, 2, 5]), st.sampled_from([32, 96, 160]))
def test_any_blotches_give_one_valid_graph_whatever_the_windows(tmp_path, seed, grain_px, window_px):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(200, 230)), grain_px)
    probability = np.exp(-((3 * noise / noise.std()) ** 2)).astype("float32")
    whole, cut = (vectorize(tmp_path, probability, window_px=size) for size in (1024, window_px))
    assert_routable(whole)
    assert whole.edges.equals(cut.edges)
    assert whole.nodes.equals(cut.nodes)
