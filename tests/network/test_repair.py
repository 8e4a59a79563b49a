import numpy as np
import pytest
from drawing import assert_routable, degrees, draw, kinds, line, local, vectorize

WEST_PART, EAST_PART = line((0, 200), (165, 200)), line((235, 200), (400, 200))


def test_faint_road_under_trees_is_bridged_and_marked(tmp_path):
    probability = np.maximum(draw(WEST_PART, EAST_PART), 0.25 * draw(line((0, 200), (400, 200))))
    network = vectorize(tmp_path, probability)
    assert_routable(network)
    assert kinds(network) == {"boundary": 2, "joint": 2}
    bridged = network.edges.query("source == 'bridged'")
    assert bridged.length_m.tolist() == [pytest.approx(70, abs=6)]
    assert bridged.confidence.max() < 0.5
    assert vectorize(tmp_path, probability, repair="none").part_count == 2


def test_the_same_gap_without_evidence_stays_open(tmp_path):
    assert kinds(vectorize(tmp_path, draw(WEST_PART, EAST_PART))) == {"boundary": 2, "dead_end": 2}


def test_side_road_that_stops_just_short_joins_the_main_road(tmp_path):
    network = vectorize(tmp_path, draw(line((0, 200), (400, 200)), line((150, 0), (150, 190))))
    assert degrees(network) == [1, 1, 1, 3]
    assert local(network.nodes.query("kind == 'junction'")).coords[0] == pytest.approx((150, 200), abs=1.5)


def test_cul_de_sac_is_left_alone(tmp_path):
    assert vectorize(tmp_path, draw(line((0, 200), (400, 200)), line((150, 0), (150, 160)))).part_count == 2


def test_ends_side_by_side_are_not_joined(tmp_path):
    assert vectorize(tmp_path, draw(line((0, 192), (200, 192)), line((0, 208), (200, 208)))).part_count == 2


@pytest.mark.parametrize(("way_round_m", "links"), [(14, 0), (180, 1)])
def test_a_link_must_save_a_detour(tmp_path, way_round_m, links):
    roads = line((0, 200), (182, 200)), line((218, 200), (400, 200))
    bypass = line((172, 200), (172, 200 + way_round_m), (228, 200 + way_round_m), (228, 200))
    probability = np.maximum(draw(*roads, bypass), 0.03 * draw(line((0, 200), (400, 200))))
    assert (vectorize(tmp_path, probability).edges.source == "bridged").sum() == links


def test_no_link_crosses_unobserved_ground(tmp_path):
    probability = draw(line((0, 200), (400, 200)))
    probability[:, 195:205] = np.nan
    assert kinds(vectorize(tmp_path, probability)) == {"boundary": 4}


def test_missing_crossing_becomes_one_junction(tmp_path):
    probability = draw(line((0, 200), (400, 200)), line((200, 0), (200, 400)))
    probability[188:212, 188:212] *= 0.2
    network = vectorize(tmp_path, probability)
    assert degrees(network) == [1, 1, 1, 1, 4]
    assert network.length_km == pytest.approx(0.8, rel=0.01)
