"""TR2RM's Algorithm 1 and its other steps, on drawn masks."""

import numpy as np
import pytest
import shapely
from drawing import assert_routable, assert_same, draw, line, local, vectorize
from shapely.affinity import rotate
from skimage.morphology import skeletonize

from roadweave.network.tr2rm_repair import Tr2rmRepair, breakpoints

BROKEN = line((50, 200), (190, 200)), line((210, 200), (350, 200))


def repaired(road, observed=None):
    return Tr2rmRepair().mask(road > 0, np.ones(road.shape, bool) if observed is None else observed, 1.0)


@pytest.mark.parametrize("degrees", range(0, 180, 20))
def test_breakpoints_are_the_ends_and_neither_a_bend_nor_a_junction(degrees):
    roads = [
        rotate(one, degrees, (200, 200))
        for one in (line((100, 200), (300, 200), (300, 280)), line((200, 200), (200, 100)))
    ]
    found = breakpoints(skeletonize(draw(*roads) > 0))
    ends = shapely.multipoints([*shapely.get_coordinates(roads[0])[[0, -1]], roads[1].coords[-1]])
    assert len(found) == 3
    assert shapely.distance(shapely.points(found[:, 1], 400 - found[:, 0]), ends).max() < 5


@pytest.mark.parametrize("degrees", [0, 25, 45, 90])
def test_two_ends_are_joined(degrees, tmp_path):
    mask = draw(*(rotate(one, degrees, (200, 200)) for one in BROKEN))
    assert vectorize(tmp_path, mask, repair="none").part_count == 2
    network = vectorize(tmp_path, mask, repair="tr2rm")
    assert network.part_count == 1
    assert local(network.edges[network.edges.source == "bridged"]).distance(shapely.Point(200, 200)) < 2
    assert network.edges.length_m.sum() == pytest.approx(300, abs=6)
    assert_routable(network)


def test_an_end_is_joined_to_the_side_of_a_road(tmp_path):
    network = vectorize(tmp_path, draw(line((50, 200), (350, 200)), line((200, 50), (200, 180))), repair="tr2rm")
    assert local(network.nodes[network.nodes.kind == "junction"]).distance(shapely.Point(200, 200)) < 3


@pytest.mark.parametrize(
    "other",
    [line((50, 260), (350, 260)), line((50, 20), (350, 20)), line((235, 50), (235, 185))],
    ids=["far ahead", "behind", "beside"],
)
def test_a_true_dead_end_is_left_alone(other):
    road = draw(line((200, 80), (200, 200)), other)
    assert np.array_equal(repaired(road), road > 0)


def test_a_link_has_the_mean_width_of_its_two_roads():
    road = np.maximum(draw(BROKEN[0], width_m=6), draw(BROKEN[1], width_m=14))
    assert road[:, 198].sum() == 0
    assert repaired(road)[:, 198].sum() == pytest.approx(10, abs=1.5)


def test_a_small_area_goes_and_is_not_linked_to():
    road = draw(BROKEN[0])
    assert np.array_equal(repaired(np.maximum(road, draw(line((210, 200), (225, 200))))), road > 0)


def test_no_link_crosses_unobserved_ground():
    road, observed = draw(*BROKEN), np.ones((400, 400), bool)
    observed[:, 198:202] = False
    assert np.array_equal(repaired(road, observed), road > 0)


def test_the_result_does_not_follow_the_windows(tmp_path):
    mask = draw(*BROKEN, line((128, 20), (128, 182)), line((260, 20), (260, 250)), line((260, 268), (270, 380)))
    assert_same(*(vectorize(tmp_path, mask, repair="tr2rm", window_px=size) for size in (64, 1024)))
