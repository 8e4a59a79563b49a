"""What trips add to drawn roads, with no model in between."""

import tempfile
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import shapely
from drawing import SOUTH, UTM, WEST, assert_routable, degrees, draw, line, north_up
from driving import both_ways, drive, edge_at, in_metres
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS

from roadweave.geo.grid import Grid
from roadweave.network.build import Settings, build_network
from roadweave.network.probability import Estimate, ProbabilityRaster
from roadweave.network.roads import Roads
from roadweave.simulation.streets import Streets
from roadweave.traces import fixes, passes, testimony
from roadweave.traces.cleaning import clean

SIZE_M = 1000
AT_M = (100, 300, 500, 700, 900)
GRID = [line((100, at), (900, at)) for at in AT_M] + [line((at, 100), (at, 900)) for at in AT_M]
EAST, NORTH = line((50, 500), (950, 500)), line((500, 50), (500, 950))


@pytest.fixture
def network(tmp_path):
    def build(roads, *frames, keep_private=False, **imagery):
        grid = Grid(CRS(UTM), north_up(SIZE_M), SIZE_M, SIZE_M, 1.0)
        estimate = Estimate(draw(*roads, size_m=SIZE_M), np.ones((SIZE_M, SIZE_M), bool))
        raster = ProbabilityRaster.of(estimate, grid, Path(tempfile.mkdtemp(dir=tmp_path), "roads"))
        frame = pd.concat(frames, ignore_index=True)
        plain = in_metres(frame)
        raw = fixes.Fixes(
            plain.xy * (1, -1) + (0, SIZE_M),
            plain.time_s,
            plain.trip,
            pd.factorize(frame.vehicle_id)[0],
            frame.get("height", frame.time * np.nan).to_numpy(),
        )
        witness = testimony.Testimony(clean(raw, Counter()), 1, keep_private, **imagery)
        built = build_network(raster, Settings(0.5), grid.crs, 1, witness)
        assert_routable(built)
        built.provenance.update(witness.counts)
        return built

    return build


def taxi_routes(count, without=(), seed=0):
    """Shortest ways between random corners of the grid, never along the steps `without`."""
    graph, rng = networkx.grid_2d_graph(AT_M, AT_M).to_directed(), np.random.default_rng(seed)
    graph.remove_edges_from(without)
    ends = rng.choice(AT_M, (count, 2, 2)).tolist()
    ways = (list(networkx.all_shortest_paths(graph, tuple(a), tuple(b))) for a, b in ends if a != b)
    return [line(*options[rng.integers(len(options))]) for options in ways]


def heading(edge):
    return np.sign(np.subtract(edge.geometry.coords[-1], edge.geometry.coords[0]).round(-2)).tolist()


@pytest.mark.parametrize("interval_s", [2, 15])
def test_taxis_show_one_way_streets_their_trips_and_their_speed(network, interval_s):
    westbound, northbound = ((500, 300), (300, 300)), ((700, 500), (700, 700))
    routes = taxi_routes(400, without=[westbound[::-1], northbound[::-1]])
    found = network(GRID, drive(routes, interval_s=interval_s))
    one_way = found.edges[found.edges.oneway.fillna(False)]
    assert sorted(map(heading, one_way.itertuples())) == [[-1, 0], [0, 1]]
    assert {edge_at(found, 400, 300).id, edge_at(found, 700, 600).id} == set(one_way.id)
    assert found.edges.oneway.notna().mean() > 0.9
    true_trips = sum(route.intersects(shapely.Point(400, 500)) for route in routes)
    assert edge_at(found, 400, 500).trips == pytest.approx(true_trips, rel=0.03 if interval_s == 2 else 0.2)
    assert found.edges.speed_kph.between(34, 38).all()
    assert (set(found.edges.source), found.provenance["overpasses"]) == ({"gps"}, 0)


@pytest.mark.parametrize("in_parts", [False, True])
def test_one_bus_route_run_a_hundred_times_makes_no_street_one_way(network, in_parts):
    runs = drive([line((100, 100), (900, 100), (900, 500), (300, 500), (300, 900), (900, 900))], repeat=100)
    if in_parts:
        first, position = np.random.default_rng(0).integers(0, 50, 100), runs.groupby("trip_id").cumcount()
        runs = runs[(position - first[pd.factorize(runs.trip_id)[0]]).between(0, 40)]
    found = network(GRID, runs)
    assert found.edges.oneway.isna().all()
    assert in_parts or edge_at(found, 600, 100).trips == 100


def test_little_evidence_gives_nulls(network):
    edge = network([EAST], drive([EAST], repeat=2)).edges.iloc[0]
    assert (edge.trips, pd.isna(edge.oneway), pd.isna(edge.speed_kph), pd.isna(edge.bridge)) == (2, True, True, True)
    untimed = network([EAST], drive(both_ways(EAST), repeat=5).assign(time=np.nan)).edges.iloc[0]
    assert (untimed.trips, untimed.oneway, pd.isna(untimed.speed_kph)) == (10, False, True)


def test_a_crossing_where_no_trip_turns_is_an_overpass(network):
    east, north = (
        drive(both_ways(road), repeat=20, speed_m_s=20, seed=seed) for seed, road in enumerate([EAST, NORTH])
    )
    found = network([EAST, NORTH], east, north)
    assert (degrees(found), found.part_count, found.edges.bridge.count()) == ([1] * 4, 2, 0)
    assert not set(found.edges.geometry[0].coords) & set(found.edges.geometry[1].coords)
    found = network([EAST, NORTH], east.assign(height=100.0), north.assign(height=107.0))
    (bridge,) = found.edges[found.edges.bridge.fillna(False)].itertuples()
    assert bridge.geometry.bounds == pytest.approx(np.add((500, 484, 500, 516), (WEST, SOUTH) * 2), abs=4)


@pytest.mark.parametrize("why", ["some turn", "too few", "buses give way"])
def test_a_crossing_stays_a_junction(network, why):
    east, north = (drive(both_ways(road), repeat=20, seed=seed) for seed, road in enumerate([EAST, NORTH]))
    more = drive([line((50, 500), (500, 500), (500, 950))], repeat=3, seed=2)
    if why == "too few":
        north, more = drive([NORTH], repeat=8, seed=1), None
    elif why == "buses give way":
        more = drive([NORTH], repeat=15, speed_m_s=3, seed=2)
    assert degrees(network([EAST, NORTH], east, north, more)) == [1, 1, 1, 1, 4]


def test_a_gap_is_closed_only_if_trips_drive_it(network):
    halves = [line((50, 500), (420, 500)), line((580, 500), (950, 500))]
    driven = network(halves, drive([EAST], repeat=3))
    assert (driven.part_count, driven.edges.source.tolist(), driven.edges.trips.tolist()) == (1, ["gps"], [3])
    assert network(halves, drive(halves, repeat=3)).part_count == 2
    assert network(halves, drive([EAST], repeat=30, speed_m_s=2, interval_s=120)).part_count == 2


def test_beside_imagery_a_long_gap_needs_fixes_on_it(network):
    halves = [line((50, 500), (350, 500)), line((650, 500), (950, 500))]
    trips = drive([EAST], repeat=6)
    jumping = trips[np.abs(in_metres(trips).xy[:, 0] - 500) > 170]
    imagery = {"shows_road": lambda xy: np.abs(xy[:, 0] - 500) > 150}
    assert network(halves, jumping).part_count == 1
    assert network(halves, jumping, **imagery).part_count == 2
    assert network(halves, trips, **imagery).part_count == 1


@pytest.mark.parametrize(("right_m", "count"), [(2, 1), (7, 2), (-7, 2)])
def test_flows_far_apart_are_two_carriageways(network, right_m, count):
    flows = drive([EAST], repeat=12, right_m=right_m), drive([EAST.reverse()], repeat=20, right_m=right_m, seed=1)
    found = network([EAST, line((200, 500), (200, 700)), line((800, 500), (800, 700))], *flows, keep_private=True)
    middle = found.edges[found.edges.intersects(shapely.box(WEST + 499, SOUTH, WEST + 501, SOUTH + SIZE_M))]
    assert (len(middle), middle.trips.sum(), set(middle.oneway)) == (count, 32, {count == 2})
    if count == 2:
        eastbound = edge_at(found, 500, 500 - right_m, within_m=2)
        assert (heading(eastbound), eastbound.trips) == ([1, 0], 12)


DRIVES = {
    "drive": line((500, 500), (500, 650)),
    "loop": line((500, 500), (500, 650), (560, 700), (440, 700), (500, 650)),
}


@pytest.mark.parametrize("form", DRIVES)
def test_a_dead_end_of_one_vehicle_is_left_out_however_often_it_drove_there(network, form):
    street, roads = drive(both_ways(EAST), repeat=10), [EAST, DRIVES[form]]
    home = drive(both_ways(line((50, 500), *DRIVES[form].coords)), repeat=10, seed=1)
    found = network(roads, street, home.assign(vehicle_id="one"))
    assert (len(found.edges), found.provenance["private"]) == (1, 1)
    assert not found.coverage.intersects(shapely.Point(WEST + 500, SOUTH + 650)).any()
    assert edge_at(network(roads, street, home), 500, 620).trips == 20
    assert edge_at(network(roads, street, home.assign(vehicle_id="one"), keep_private=True), 500, 620).trips == 20


def test_only_the_last_vehicles_own_stretch_is_cut_from_a_shared_dead_end(network):
    street = drive([line((50, 500), (600, 500))], repeat=5, interval_s=1)
    found = network([EAST], street, drive([EAST], seed=1))
    assert found.edges.total_bounds[2] - WEST == pytest.approx(595, abs=20)


def test_a_guessed_link_does_not_save_a_drive(network):
    behind, drive_way = line((50, 670), (950, 670)), line((500, 500), (500, 660))
    found = network(
        [EAST, behind, drive_way], drive([EAST, behind], repeat=5), drive([line((500, 500), (500, 630))], seed=1)
    )
    assert (found.part_count, found.provenance["private"]) == (2, 1)


@pytest.mark.parametrize(("apart_m", "trips", "stays"), [(35, 2, False), (35, 20, True), (150, 2, True)])
def test_a_rare_line_beside_a_busy_road_is_its_stray(network, apart_m, trips, stays):
    beside = line((200, 500), (260, 500 + apart_m), (740, 500 + apart_m), (800, 500))
    found = network([EAST, beside], drive([EAST], repeat=100), drive([beside], repeat=trips, seed=1))
    assert (edge_at(found, 500, 500 + apart_m) is not None) == stays


@pytest.mark.parametrize(("speed_m_s", "stays"), [(2.5, False), (8, True)])
def test_aisles_where_trips_crawl_to_their_end_are_a_car_park(network, speed_m_s, stays):
    aisles = [line((500, 500), (500, 540), (x, 540), (x, 620), (500, 620)) for x in (440, 470, 530, 560)]
    found = network([EAST, *aisles], drive([EAST], repeat=30), drive(aisles, repeat=8, speed_m_s=speed_m_s, seed=1))
    assert (edge_at(found, 440, 580) is not None) == stays


def test_a_through_road_of_one_vehicle_stays(network):
    bypass = line((300, 500), (300, 700), (700, 700), (700, 500))
    found = network([EAST, bypass], drive([EAST], repeat=5), drive([bypass], seed=1))
    assert (edge_at(found, 500, 700).trips, found.provenance["private"]) == (1, 0)


@given(st.integers(0, 1000), st.sampled_from([1, 4, 12]), st.integers(20, 3000))
def test_matching_finds_the_streets_driven_in_order_whatever_the_batch(monkeypatch, seed, interval_s, batch):
    monkeypatch.setattr(fixes, "FIXES_PER_BATCH", batch)
    stubs = [line((at, end), (at, end + out)) for at, (end, out) in product(AT_M, ((100, -40), (900, 40)))]
    roads, routes = Roads(Streets.from_lines(GRID + stubs).chains), taxi_routes(8, seed=seed)
    found = passes.find_passes(roads, in_metres(drive(routes, interval_s=interval_s, seed=seed)).merged(25), 1)
    middles = roads.chains.point_along(2 * found.edge.to_numpy(), 100).round().tolist()
    for trip, route in enumerate(routes):
        true = [np.mean(step, axis=0).tolist() for step in pairwise(route.coords)]
        matched = [middle for middle, own in zip(middles, found.trip == trip, strict=True) if own]
        assert matched == true or (len(true) == 1 and not matched)
