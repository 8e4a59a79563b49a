"""Simulated GPS traces: routed trips, seen through a receiver's faults."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from roadweave.geo.grid import Points
from roadweave.network.sketch import Flags, Indexes, unit
from roadweave.simulation import chance
from roadweave.simulation.streets import Streets
from roadweave.traces.fixes import Fixes, lengths

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Fleet:
    """Who drives, and how well their receivers log it."""

    trips: int = 200
    # Few routes make a bus company, and many a taxi fleet.
    routes: int = 200
    # Each route starts anywhere, and then calls at up to so many of the hubs.
    hubs: int = 20
    calls: int = 2
    # The spread of the logarithm of the routes' popularity.
    unevenness: float = 1.0
    # The share of roads that nobody takes if there is another way.
    shunned: float = 0.1
    speed_m_s: float = 10.0
    # The mean wait at a junction.
    wait_s: float = 3.0
    interval_s: float = 10.0
    # The share of trips that log at an interval of their own, and of fixes that are lost.
    own_interval: float = 0.0
    lost: float = 0.0
    # How far to the side of the centreline vehicles keep; negative is the other side.
    lane_m: float = 1.5
    drift_m: float = 3.0
    drift_s: float = 40.0
    jitter_m: float = 1.0
    # Patches of tall buildings, where the drift is several times as large.
    canyons: int = 0
    # The share of trips whose receiver wanders off by tens of metres, smoothly and for minutes.
    astray: float = 0.0
    outliers: float = 0.005
    depots: int = 0
    shift_m: tuple[float, float] = (0.0, 0.0)
    max_fixes: int = 10**8


def random_fleet(road_km: float, rng: np.random.Generator) -> Fleet:
    """Anything from a few walkers to weeks of a city's taxis."""
    between = partial(chance.between, rng=rng)
    walking, fixed_routes = rng.random() < 0.07, rng.random() < 0.45
    interval_s = between(*[(1, 8), (8, 25), (25, 65), (65, 120)][rng.choice(4, p=[0.33, 0.17, 0.47, 0.03])])
    routes = max(1, round(road_km * between(0.1, 1.5))) if fixed_routes else 400
    trips = routes * between(1, 80 if interval_s < 15 else 20) if fixed_routes else road_km * between(0.3, 25)
    if not fixed_routes and interval_s > 25 and rng.random() < 0.4:
        trips = road_km * between(25, 1500)
    return Fleet(
        trips=max(2, round(trips)),
        routes=min(routes, max(2, round(trips))),
        hubs=int(between(6, 40)),
        calls=int(rng.integers(2, 6)),
        unevenness=rng.uniform(0.3, 2.2),
        shunned=rng.uniform(0.05, 0.4),
        speed_m_s=rng.uniform(1, 2) if walking else between(4, 14),
        wait_s=between(0.5, 8),
        interval_s=interval_s,
        own_interval=rng.choice([0, 0.3, 1], p=[0.7, 0.2, 0.1]),
        lost=rng.uniform(0, 0.3) ** 2,
        lane_m=rng.uniform(0.5, 3.5) * rng.choice([-1, 1]),
        drift_m=between(1.5, 8),
        drift_s=between(8, 120),
        jitter_m=between(0.15, 3),
        canyons=int(rng.poisson(0.7)),
        # One sparse trip astray cannot be told from one on a road of its own.
        astray=between(0.003, 0.12 if interval_s < 15 else 0.02),
        outliers=between(0.0005, 0.03),
        depots=int(rng.poisson(1.2)),
        shift_m=tuple(rng.normal(0, between(0.3, 3), 2)),
        max_fixes=int(road_km * 4000) + 500,
    )


def simulate(streets: Streets, fleet: Fleet, rng: np.random.Generator) -> tuple[Fixes, Flags]:
    """Raw fixes in the streets' metres, and which links were driven."""
    chains = streets.chains
    # Long, straight roads are the main ones: quicker, and so more popular.
    rank = np.exp(rng.normal(0, 0.3, len(chains))) * np.clip(chains.length_m / 150, 0.7, 3) ** 0.3
    cost_m = lengths(np.diff(streets.xy[streets.links], axis=1)[:, 0]) + 0.01
    cost_m *= (np.where(rng.random(len(chains)) < fleet.shunned, 30, 1) / rank**1.5)[chains.of_link]
    vertices, route = _routes(streets, cost_m, fleet, rng)
    if not len(vertices):
        return Fixes.of(np.empty((0, 2)), np.empty(0), np.empty(0, int)), np.zeros(len(streets.links), bool)
    pace = np.ones(len(streets.xy))
    pace[chains.vertices] = rank[chains.owner]
    fixes, used = _drive(streets, vertices, route, pace[vertices], fleet, rng)
    fixes = Fixes.concat(
        [fixes, *(_depot(fixes, index, fleet, rng) for index in range(fleet.depots if used.any() else 0))]
    )
    steps = np.sort(np.c_[vertices[:-1], vertices[1:]][(route[:-1] == route[1:]) & used[route[1:]]], axis=1)
    driven = np.isin(np.sort(streets.links, axis=1) @ (len(streets.xy), 1), steps @ (len(streets.xy), 1))
    return _received(fixes, fleet, rng), driven


def _routes(streets: Streets, cost_m: Floats, fleet: Fleet, rng: np.random.Generator) -> tuple[Indexes, Indexes]:
    """The vertices along every route, end to end, and the route of each."""
    count = len(streets.xy)
    stops = np.flatnonzero(streets.degree != 2)
    hubs = rng.choice(stops if len(stops) else count, fleet.hubs)
    graph = csr_array((cost_m, tuple(streets.links.T)), shape=(count, count))
    distance_m, toward = dijkstra(graph, directed=False, indices=hubs, return_predecessors=True)
    served = np.flatnonzero(np.isfinite(distance_m).any(0))
    at = rng.choice(served, fleet.routes)
    # Each route's hubs, in a random order with those that it can reach first.
    calls = np.argsort(rng.random((fleet.routes, fleet.hubs)) + np.isinf(distance_m[:, at].T), axis=1)
    calls_left = rng.integers(min(fleet.calls, fleet.hubs), size=fleet.routes)
    route, call = np.arange(fleet.routes), np.zeros(fleet.routes, int)
    visits = [(at, route)]
    while len(route):
        ahead = toward[calls[route, call], at]
        arrived = ahead < 0
        visits.append((ahead[~arrived], route[~arrived]))
        call += arrived
        going = call <= calls_left[route]
        at, route, call = np.where(arrived, at, ahead)[going], route[going], call[going]
    vertices, route = map(np.concatenate, zip(*visits, strict=True))
    backwards = rng.choice([-1, 1], fleet.routes)
    order = np.lexsort((np.arange(len(route)) * backwards[route], route))
    order = order[np.bincount(route)[route[order]] > 3]
    return vertices[order], np.unique(route[order], return_inverse=True)[1]


def _drive(
    streets: Streets, vertices: Indexes, route: Indexes, pace: Floats, fleet: Fleet, rng: np.random.Generator
) -> tuple[Fixes, Flags]:
    """The true position at each fix of each trip, and which routes were used."""
    xy, within = streets.xy[vertices], route[:-1] == route[1:]
    steps = np.diff(xy, axis=0) * within[:, None]
    headings = unit(np.pad(steps, ((1, 0), (0, 0))) + np.pad(steps, ((0, 1), (0, 0))))
    xy = xy + headings[:, ::-1] * (1, -1) * (fleet.lane_m * pace * rng.uniform(0.4, 1.6, route[-1] + 1)[route])[:, None]
    waits = (streets.degree[vertices[1:]] > 2) & (rng.random(len(steps)) < 0.2)
    step_s = lengths(steps) / (fleet.speed_m_s * pace[1:]) + waits * rng.exponential(5 * fleet.wait_s, len(steps))
    clock_s = np.r_[0, np.cumsum(step_s + 1e-3)]
    start_s, end_s = (clock_s[np.flatnonzero(ends)] for ends in (np.r_[True, ~within], np.r_[~within, True]))
    popularity = np.exp(rng.normal(0, fleet.unevenness, len(start_s)))
    chosen = rng.choice(len(start_s), fleet.trips, p=popularity / popularity.sum())
    interval_s = np.where(
        rng.random(fleet.trips) < fleet.own_interval,
        np.clip(fleet.interval_s * np.exp(rng.normal(0, 0.8, fleet.trips)), 1, 120),
        fleet.interval_s,
    )
    stride_s = interval_s * np.exp(rng.normal(0, 0.2, fleet.trips))
    phase = rng.random(fleet.trips)
    counts = np.ceil((end_s - start_s)[chosen] / stride_s - phase).astype(int)
    counts *= np.cumsum(counts) - counts < fleet.max_fixes
    trip = np.repeat(np.arange(fleet.trips), counts)
    serial = np.arange(len(trip)) - (np.cumsum(counts) - counts)[trip]
    at_s = start_s[chosen][trip] + (serial + phase[trip]) * stride_s[trip]
    positions = np.column_stack([np.interp(at_s, clock_s, axis) for axis in xy.T])
    used = np.bincount(chosen, counts, len(start_s)) > 0
    return Fixes.of(positions, serial * interval_s[trip], trip), used


def _depot(fixes: Fixes, index: int, fleet: Fleet, rng: np.random.Generator) -> Fixes:
    """Vehicles that stand about beside a road, or creep round a car park there."""
    centre = fixes.xy[rng.integers(len(fixes))] + unit(rng.normal(size=2)) * rng.uniform(20, 120)
    half_sides = rng.uniform(4, 45, 2)
    visits = int(np.clip(fleet.trips * rng.uniform(0.02, 0.4), 2, 300))
    count = int(np.clip(rng.uniform(60, 900) / fleet.interval_s, 3, 6000 / visits + 3))
    time_s = np.arange(count) * fleet.interval_s
    # Waypoints are passed at a crawl; a vehicle that passes none is parked.
    passed = time_s * rng.choice([0, rng.uniform(0.5, 3) / half_sides.sum()])
    waypoints = rng.uniform(-1, 1, (visits, int(passed[-1]) + 2, 2)) * half_sides
    share = (passed % 1)[:, None]
    offsets = waypoints[:, passed.astype(int)] * (1 - share) + waypoints[:, passed.astype(int) + 1] * share
    offsets = offsets.reshape(-1, 2) + rng.normal(0, rng.uniform(0, 3) ** 2, (visits * count, 2))
    turned = (offsets @ (1, 1j)) * np.exp(1j * rng.uniform(0, np.pi))
    trip = fleet.trips + 300 * index + np.arange(visits).repeat(count)
    return Fixes.of(centre + np.c_[turned.real, turned.imag], np.tile(time_s, visits), trip)


def _received(fixes: Fixes, fleet: Fleet, rng: np.random.Generator) -> Fixes:
    """What the receivers log: drift that is correlated in time, jitter, outliers and lost fixes."""
    count = len(fixes)
    if not count:
        return fixes

    def drift(period_s: float) -> Points:
        knot = np.r_[0, np.cumsum(np.where(fixes.joined(), np.minimum(np.diff(fixes.time_s) / period_s, 2), 2))]
        knots = rng.normal(0, 1.2, (2, int(knot[-1]) + 2))
        return np.column_stack([np.interp(knot, np.arange(len(axis)), axis) for axis in knots])

    trips, canyon_m = fixes.trip.max() + 1, np.zeros(count)
    for _ in range(fleet.canyons):
        apart = lengths(fixes.xy - fixes.xy[rng.integers(count)]) / rng.uniform(80, 400)
        canyon_m += rng.uniform(3, 15) * np.exp(-(apart**2))
    scale = np.exp(rng.normal(-0.1, 0.45, trips))[fixes.trip]
    error_m = ((fleet.drift_m + canyon_m) * scale)[:, None] * drift(fleet.drift_s)
    error_m += rng.normal(0, fleet.jitter_m, (count, 2)) * scale[:, None]
    astray_m = ((rng.random(trips) < fleet.astray) * rng.uniform(6, 25, trips))[fixes.trip] * (1 + canyon_m / 10)
    error_m += astray_m[:, None] * drift(rng.uniform(20, 90))
    wild = np.flatnonzero(rng.random(count) < fleet.outliers)
    error_m[wild] += rng.normal(size=(len(wild), 2)) * np.exp(rng.uniform(2.5, 5.3, (len(wild), 1)))
    return fixes.moved(fixes.xy + error_m + fleet.shift_m).take(rng.random(count) >= fleet.lost)
