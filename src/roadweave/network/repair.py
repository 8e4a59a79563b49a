"""Closing gaps by evidence: direction, the probability along a link, and the detour that it saves."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from roadweave.geo.curves import cubic_curves
from roadweave.geo.grid import Points
from roadweave.network.roads import Roads
from roadweave.network.sketch import Flags, Floats, Indexes, Sketch, dead_ends, trace_chains, unit

SAMPLES = 21
ENDS_PER_BATCH = 250
Sampler = Callable[[Points], Floats]


@dataclass(frozen=True)
class Repair:
    """A link's cost is in metres of blind road: its length, less where there is evidence and more where it turns."""

    max_link_m: float = 100
    # The cosine of the widest angle between a road's heading and its link.
    min_alignment: float = 0.4
    # A probability this low or lower is no evidence at all; above it, evidence grows with its logarithm.
    faint_probability: float = 0.002
    # The cost of a metre that the model is sure of, beside 1 for a blind one.
    sure_cost: float = 0.1
    # A turn of one radian multiplies the cost by one plus this.
    turn_cost: float = 2.0
    # The most that a link may cost: to another end that faces it, and to the side of a road.
    end_budget_m: float = 30
    side_budget_m: float = 12
    # A link must shorten the way between its ends this many times, and by this much.
    min_detour_ratio: float = 3
    min_saving_m: float = 60
    # A link that saves this much gets its whole budget; one that saves less, down to half.
    full_saving_m: float = 400
    # Only each end's best-aimed targets are sampled.
    targets_per_end: int = 12


@dataclass(frozen=True)
class DrivenRepair:
    """Links that trips drive. They are offered to the map matching at a toll, and those that it uses are kept."""

    aiming: Repair = field(default_factory=lambda: Repair(max_link_m=400, full_saving_m=0, targets_per_end=6))
    # A link counts as this much longer than it is: so many metres, plus a share of its length.
    toll_m: float = 30
    toll_share: float = 0.25
    # A link needs two trips, unless the road that it continues has no more than this many.
    min_trips: int = 2
    quiet_trips: int = 3
    # Links that run this near each other would split the fixes between them, and no trip would match either.
    same_within_m: float = 5


class Candidates(NamedTuple):
    """Possible links, each from a dead end to a vertex."""

    start: Indexes
    target: Indexes
    to_end: Flags
    curves: Points
    length_m: Floats
    # The share of its budget that a link would spend at a cost of one a metre, given its length and turn.
    price: Floats


def bridge_gaps(sketch: Sketch, sample: Sampler, on_boundary: Flags, settings: Repair) -> Sketch:
    """Add the links that the evidence supports, best first. None crosses unobserved ground or another road."""
    sketch, blocked = _bridge_once(sketch, sample, ~on_boundary, settings)
    # Where a whole crossing was missing, one road is now whole, and the other's ends can join its side.
    return _bridge_once(sketch, sample, blocked, settings)[0] if blocked.any() else sketch


def bridge_driven_gaps(
    sketch: Sketch, count_trips: Callable[[Roads, Floats], Indexes], on_boundary: Flags, settings: DrivenRepair
) -> Sketch:
    """Add the links that trips need, given a function that counts them on each edge of some roads with tolls."""
    found = _candidates(sketch, ~on_boundary, settings.aiming)
    offered = np.arange(len(found.start))
    offered = offered[~_crosses_a_road(sketch, found, offered)]
    offered = offered[~_shadows_a_better(found, offered, settings.same_within_m)]
    found, offered = Candidates._make(column[offered] for column in found), np.arange(len(offered))
    if not len(offered):
        return sketch
    # The model did not see these links, so their confidence is the least that a road has.
    probability = np.broadcast_to(0.5, found.curves.shape[:2])
    trial = _with_links(sketch, found, offered, probability)
    chains = trace_chains(trial.xy, trial.links, trial.stops_between(np.arange(len(trial.links)) >= len(sketch.links)))
    del trial
    edges = chains.of_link[len(sketch.links) :].reshape(len(offered), -1)[:, 0]
    toll_m, trips = np.zeros(len(chains)), np.zeros(len(found.start))
    toll_m[edges] = settings.toll_m + settings.toll_share * chains.length_m[edges]
    counts = count_trips(Roads(chains), toll_m)
    trips[offered] = counts[edges]
    traffic = np.zeros(len(chains.xy), int)
    np.maximum.at(traffic, chains.ends, (counts * (toll_m == 0))[:, None])
    needed = np.where(traffic[found.start] <= settings.quiet_trips, 1, settings.min_trips)
    # Rival links from one end share its trips.
    del chains, traffic
    is_driven = (trips > 0) & (np.bincount(found.start, trips)[found.start] >= needed)
    ranked = np.lexsort((found.price, -trips))
    chosen, _ = _accept(sketch, found, ranked[is_driven[ranked]], np.zeros(len(trips)), settings.aiming)
    return _with_links(sketch, found, chosen, probability)


def _with_links(sketch: Sketch, found: Candidates, links: Indexes, probability: Floats) -> Sketch:
    inner = slice(2, -2, 2)  # every other sample becomes a vertex
    return sketch.bridging(
        found.start[links], found.target[links], found.curves[links, inner], probability[links, inner]
    )


def _bridge_once(sketch: Sketch, sample: Sampler, may_link: Flags, settings: Repair) -> tuple[Sketch, Flags]:
    """The sketch with more links, and the ends whose link would have crossed a better one."""
    found = _candidates(sketch, may_link, settings)
    probability = sample(found.curves.reshape(-1, 2)).reshape(-1, SAMPLES)
    blindness = np.log(np.maximum(probability, settings.faint_probability)) / np.log(settings.faint_probability)
    spent = found.price * (settings.sure_cost + blindness.mean(1))
    ranked = np.argsort(spent, kind="stable")[: np.count_nonzero(spent < 1)]  # NaN, for unobserved, sorts last
    ranked = ranked[~_crosses_a_road(sketch, found, ranked)]
    chosen, crossed = _accept(sketch, found, ranked, spent, settings)
    sketch = _with_links(sketch, found, chosen, probability)
    return sketch, np.bincount(found.start[crossed], minlength=len(sketch.xy)) > 0


def _candidates(sketch: Sketch, may_link: Flags, settings: Repair) -> Candidates:
    ends, headings = dead_ends(sketch)
    ends, headings = ends[may_link[ends]], headings[may_link[ends]]
    heading_at = np.zeros_like(sketch.xy)
    heading_at[ends] = headings
    vertices = KDTree(sketch.xy, leafsize=32, balanced_tree=False)
    # A batch of ends at a time, since each has hundreds of vertices within reach.
    batches = np.array_split(ends, len(ends) // ENDS_PER_BATCH + 1)
    return Candidates(
        *map(
            np.concatenate,
            zip(*(_aim(sketch, batch, heading_at, vertices, settings) for batch in batches), strict=True),
        )
    )


def _aim(sketch: Sketch, ends: Indexes, heading_at: Points, vertices: KDTree, settings: Repair) -> Candidates:
    """The best-aimed targets of some ends."""
    near = KDTree(sketch.xy[ends]).sparse_distance_matrix(vertices, settings.max_link_m, output_type="ndarray")
    start, target, length_m = ends[near["i"]].astype(np.int64), near["j"], near["v"]
    course = unit(sketch.xy[target] - sketch.xy[start])
    leaving, arriving = (course * heading_at[start]).sum(1), -(course * heading_at[target]).sum(1)
    to_end = arriving > settings.min_alignment
    turn = np.arccos(np.clip(leaving, -1, 1))
    turn = np.where(to_end, (turn + np.arccos(np.clip(arriving, -1, 1))) / 2, turn)
    price = (
        length_m * (1 + settings.turn_cost * turn**2) / np.where(to_end, settings.end_budget_m, settings.side_budget_m)
    )
    order = np.flatnonzero(leaving > settings.min_alignment)
    order = order[np.lexsort((target[order], price[order], start[order]))]
    # One target for each sector and ring around an end, or the nearest road would take every place.
    bearing = np.arctan2(course[order, 1], course[order, 0])
    place = ((start[order] * 64 + np.floor(bearing * 6) + 32) * 64 + length_m[order] // 20) * 2 + to_end[order]
    order = order[np.sort(np.unique(place, return_index=True)[1])]
    order = order[np.arange(len(order)) - np.searchsorted(start[order], start[order]) < settings.targets_per_end]
    start, target, to_end, course = start[order], target[order], to_end[order], course[order]
    # The curve leaves along the road's heading, and arrives along the other end's.
    first, last, handle_m = sketch.xy[start], sketch.xy[target], length_m[order, None] / 4
    arrival = np.where(to_end[:, None], -heading_at[target], course)
    controls = np.stack([first, first + handle_m * heading_at[start], last - handle_m * arrival, last], axis=1)
    curves = cubic_curves(controls, SAMPLES)
    return Candidates(start, target, to_end, curves, length_m[order], price[order])


def _crosses_a_road(sketch: Sketch, found: Candidates, links: Indexes) -> Flags:
    roads = shapely.STRtree(sketch.chains.lines())
    crossing = roads.query(shapely.linestrings(found.curves[links, 1:-1]), "intersects")[0]
    return np.isin(np.arange(len(links)), crossing)


def _shadows_a_better(found: Candidates, links: Indexes, within_m: float) -> Flags:
    """The links that follow the whole of a cheaper one, which is at least half as long."""
    curves, rank = shapely.linestrings(found.curves[links]), np.argsort(np.argsort(found.price[links], kind="stable"))
    marks = shapely.points(found.curves[links][:, [SAMPLES // 2, 0, -1]])
    better, link = shapely.STRtree(curves).query(marks[:, 0], "dwithin", within_m)
    follows = (rank[better] < rank[link]) & (2 * found.length_m[links[better]] >= found.length_m[links[link]])
    follows &= shapely.dwithin(curves[link, None], marks[better, 1:], within_m).all(1)
    return np.isin(np.arange(len(links)), link[follows])


def _accept(
    sketch: Sketch, found: Candidates, ranked: Indexes, spent: Floats, settings: Repair
) -> tuple[Indexes, Indexes]:
    """The links taken, and those that crossed one. Each link taken shortens the detours of those after it."""
    stops = sketch.degree != 2
    stops[found.target[ranked]] = True
    sketch.forget()
    chains = trace_chains(sketch.xy, sketch.links, stops)
    roads: dict[int, list[tuple[int, float]]] = defaultdict(list)

    def connect(a: int, b: int, length_m: float) -> None:
        roads[a].append((b, length_m))
        roads[b].append((a, length_m))

    for (a, b), length_m in zip(chains.ends.tolist(), chains.length_m.tolist(), strict=True):
        connect(a, b, length_m)
    curves = shapely.linestrings(found.curves[:, 1:-1])
    rivals = shapely.STRtree(curves[ranked])
    chosen, crossed, closed, blocked = [], [], set(), set()
    for link in ranked.tolist():
        start, target, length_m = int(found.start[link]), int(found.target[link]), float(found.length_m[link])
        # A link may spend its full budget only if it saves a long way round.
        saving_m = max(settings.min_saving_m, settings.full_saving_m * (2 * float(spent[link]) - 1))
        needed_m = max(settings.min_detour_ratio * length_m, length_m + saving_m)
        if start in closed or _within_reach(roads, start, target, needed_m):
            continue
        if link in blocked:
            crossed.append(link)
            closed.add(start)
        else:
            chosen.append(link)
            blocked.update(ranked[rivals.query(curves[link], "intersects")].tolist())
            closed |= {start, target} if found.to_end[link] else {start}
            connect(start, target, length_m)
    return np.array(chosen, int), np.array(crossed, int)


def _within_reach(roads: dict[int, list[tuple[int, float]]], start: int, target: int, limit_m: float) -> bool:
    """Dijkstra's search, cut off at a distance so that its cost does not grow with the network."""
    queue, seen = [(0.0, start)], set()
    while queue:
        distance_m, vertex = heapq.heappop(queue)
        if vertex == target:
            return True
        if vertex not in seen:
            seen.add(vertex)
            for neighbour, length_m in roads[vertex]:
                if distance_m + length_m < limit_m:
                    heapq.heappush(queue, (distance_m + length_m, neighbour))
    return False
