"""Map matching: the likeliest way along the roads for each trip, by a hidden Markov model.

Each fix has a few nearby roads as its states. Lying far from a road costs, and so does a way between two
fixes that is longer than the straight line. Every stage works on all trips at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from roadweave.geo.cells import CellIndex
from roadweave.geo.grid import Points
from roadweave.memory import give_back_memory
from roadweave.network.roads import Places, Roads
from roadweave.network.sketch import Flags, Floats, Indexes
from roadweave.traces.fixes import Fixes, lengths

STATES = 3
SAMPLE_M = 6.0
MAX_OFF_ROAD_M = 30.0
# The scale of a fix's distance from its road. The cost has a heavy tail, as GPS errors do.
ERROR_M = 7.0
# A way costs one if it is longer than its straight step by this much, plus this share of the step.
DETOUR_M, DETOUR_SHARE = 10.0, 0.2
# A step that would cost more has no way along the roads, and is left unmatched.
MAX_STEP_COST = 5.0
MAX_WAY_M = 6000.0
# Ways are searched among the roads around one cell at a time, so the work grows with the data and no faster.
SEARCH_CELL_M = 2000.0
# The search for the likeliest states starts again after so many fixes.
MAX_RUN = 200
SAMPLES_PER_BATCH = 10_000


class Pieces(NamedTuple):
    """The stretches of edge that steps went along, in order. A fix with no step is a piece of no length."""

    fix: Indexes
    edge: Indexes
    from_m: Floats
    to_m: Floats


class Search(NamedTuple):
    """Shortest ways from some steps' first fixes, among nearby nodes that are numbered afresh."""

    steps: Indexes
    nodes: Indexes
    # For each step, state and end of the state's edge: the row to start from and the column to arrive at.
    rows: Indexes
    columns: Indexes
    cost_m: Floats
    previous: Indexes


@dataclass(frozen=True)
class Matcher:
    """Matches fixes to roads. An edge with a toll is doubtful: it counts as that much longer, and further off."""

    roads: Roads
    toll_m: Floats

    def match(self, fixes: Fixes) -> tuple[Pieces, Floats]:
        """The stretches that some cleaned trips went along, and how far each fix lies to the right of its edge."""
        edge, along_m, aside_m, cost = self._states(fixes.xy)
        on_road, step_m = np.isfinite(cost[:, 0]), fixes.step_m()
        steps = np.flatnonzero(fixes.joined() & on_road[:-1] & on_road[1:])
        moves = np.zeros((len(fixes), STATES, STATES), np.float32)
        for search in self._searches(fixes.xy, steps, edge):
            at = search.steps
            way_m = self._ways_m(search, edge, along_m).min(0)
            moves[at] = np.minimum(_detour_cost(way_m, step_m[at, None, None]), MAX_STEP_COST)
        state = _likeliest(np.where(on_road[:, None], cost, 0), moves, steps)
        steps = steps[moves[steps, state[steps], state[steps + 1]] < MAX_STEP_COST]
        chosen = np.arange(len(state))[:, None], state[:, None]
        edge, along_m, aside_m = edge[chosen], along_m[chosen], aside_m[chosen]
        on_road[steps] = on_road[steps + 1] = False
        lone = np.flatnonzero(on_road)
        parts = [Pieces(lone, edge[lone, 0], along_m[lone, 0], along_m[lone, 0])]
        parts += [self._pieces(search, edge, along_m) for search in self._searches(fixes.xy, steps, edge)]
        columns = list(map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(columns[0], kind="stable")
        return Pieces(*(column[order] for column in columns)), aside_m[:, 0]

    @cached_property
    def _cost_m(self) -> Floats:
        return self.roads.length_m + self.toll_m + 1e-3

    @cached_property
    def _cheapest(self) -> tuple[csr_array, csr_array]:
        """Between each pair of nodes: the least cost, and one more than the arm that has it."""
        arms, pairs = self.roads.cheapest_arms(self._cost_m)
        shape = (len(self.roads.degree),) * 2
        return csr_array((self._cost_m[arms // 2], tuple(pairs.T)), shape), csr_array((arms + 1, tuple(pairs.T)), shape)

    @cached_property
    def _nodes(self) -> KDTree:
        return KDTree(self.roads.xy(self.roads.nodes))

    @cached_property
    def _samples(self) -> tuple[KDTree, Places, Indexes]:
        """Points along the roads, and room for `_nearby` to remember its answers."""
        edge, along_m = self.roads.middles(np.maximum(self.roads.pieces(SAMPLE_M), 1))
        places = Places(edge.astype(np.int32), along_m)
        tree = KDTree(self.roads.xy(places), leafsize=32, balanced_tree=False)
        del edge
        give_back_memory()
        return tree, places, np.full((places.size, STATES), -1, np.int32)

    def _nearby(self, samples: Indexes) -> Indexes:
        """Each of some samples, followed by the nearest ones on a few other edges."""
        tree, places, known = self._samples
        unknown = samples[(known[samples] < 0).any(1)]
        for batch in np.array_split(unknown, len(unknown) // SAMPLES_PER_BATCH + 1):
            pairs = KDTree(tree.data[batch]).sparse_distance_matrix(tree, MAX_OFF_ROAD_M, output_type="ndarray")
            pairs = pairs[places.edge[batch[pairs["i"]]] != places.edge[pairs["j"]]]
            own, other, edge = pairs["i"], pairs["j"], places.edge[pairs["j"]]
            order = np.lexsort((other, pairs["v"] + MAX_OFF_ROAD_M * (self.toll_m[edge] > 0), own))
            order = order[np.sort(np.unique((own * len(self._cost_m) + edge)[order], return_index=True)[1])]
            own, other = own[order], other[order]
            rank = np.arange(len(own)) - np.searchsorted(own, own) + 1
            nearby = batch[:, None].repeat(STATES, 1)
            nearby[own[rank < STATES], rank[rank < STATES]] = other[rank < STATES]
            known[batch] = nearby
        return known[samples]

    def _states(self, xy: Points) -> tuple[Indexes, Floats, Floats, Floats]:
        """Each fix's candidate edges, its place along and beside each, and the cost of lying there."""
        tree, places, _ = self._samples
        nearest = tree.query(xy, distance_upper_bound=MAX_OFF_ROAD_M)[1]
        used, of_fix = np.unique(np.minimum(nearest, tree.n - 1), return_inverse=True)
        nearby, places_m = self._nearby(used), places.along_m
        ahead = self.roads.directions(places.take(nearby.ravel())).reshape(-1, STATES, 2)[of_fix]
        samples = nearby[of_fix]
        edge, offsets = places.edge[samples], xy[:, None] - tree.data[samples]
        slide_m = np.einsum("ijk,ijk->ij", offsets, ahead).clip(-2 * SAMPLE_M, 2 * SAMPLE_M)
        along_m = (places_m[samples] + slide_m).clip(0, self.roads.length_m[edge])
        offsets -= ahead * (along_m - places_m[samples])[..., None]
        cost = 1.5 * np.log1p(np.einsum("ijk,ijk->ij", offsets, offsets) / ERROR_M**2) + (self.toll_m[edge] > 0)
        cost[nearest == tree.n] = np.inf
        aside_m = ahead[..., 0] * offsets[..., 1] - ahead[..., 1] * offsets[..., 0]
        return edge, along_m.astype(np.float32), aside_m.astype(np.float32), cost.astype(np.float32)

    def _searches(self, xy: Points, steps: Indexes, edge: Indexes) -> Iterator[Search]:
        for group in CellIndex(xy[steps], SEARCH_CELL_M).groups():
            at = steps[group]
            step_m = lengths(xy[at + 1] - xy[at]).max()
            limit_m = min(MAX_WAY_M, step_m + MAX_STEP_COST * (DETOUR_M + DETOUR_SHARE * step_m))
            starts, stops = self.roads.ends[edge[at]], self.roads.ends[edge[at + 1]]
            wanted = np.zeros(len(self.roads.degree), bool)
            wanted[starts] = True
            sources, rows = np.flatnonzero(wanted), (np.cumsum(wanted) - 1)[starts]
            wanted[stops] = True
            centre = (xy[at[0]] // SEARCH_CELL_M + 0.5) * SEARCH_CELL_M
            wanted[self._nodes.query_ball_point(centre, SEARCH_CELL_M / 2 + limit_m, p=np.inf)] = True
            nodes, local = np.flatnonzero(wanted), np.cumsum(wanted) - 1
            cost_m, previous = dijkstra(
                self._cheapest[0][nodes][:, nodes], indices=local[sources], limit=limit_m, return_predecessors=True
            )
            yield Search(at, nodes, rows, local[stops], cost_m.astype(np.float32), previous)

    def _ways_m(self, search: Search, edge: Indexes, along_m: Floats) -> NDArray[np.float32]:
        """The cost between each step's pairs of states: by each end of the two edges, and last along one edge."""

        def to_ends_m(at: Indexes) -> tuple[Floats, Floats]:
            cost_m = self._cost_m[edge[at]].astype(np.float32)
            first_m = along_m[at] * cost_m / (self.roads.length_m[edge[at]] + 1e-3).astype(np.float32)
            return first_m, cost_m - first_m

        at, width = search.steps, search.cost_m.shape[1]
        leaving_m, arriving_m = to_ends_m(at), to_ends_m(at + 1)
        ways_m = np.empty((5, len(at), edge.shape[1], edge.shape[1]), np.float32)
        for way, (start, stop) in enumerate(np.ndindex(2, 2)):
            between_m = search.cost_m.take(search.rows[:, :, None, start] * width + search.columns[:, None, :, stop])
            ways_m[way] = leaving_m[start][:, :, None] + between_m + arriving_m[stop][:, None]
        same = edge[at, :, None] == edge[at + 1, None]
        ways_m[4] = np.where(same, np.abs(leaving_m[0][:, :, None] - arriving_m[0][:, None]) - 0.01, np.inf)
        return ways_m

    def _pieces(self, search: Search, edge: Indexes, along_m: Floats) -> Pieces:
        """Each step's way: the rest of its first edge, the whole edges between, and the start of its last."""
        way = self._ways_m(search, edge, along_m)[:, :, 0, 0].argmin(0)
        edge, along_m, length_m = edge[:, 0], along_m[:, 0], self.roads.length_m
        direct, turning = search.steps[way == 4], np.flatnonzero(way < 4)
        at, (start, stop) = search.steps[turning], np.divmod(way[turning], 2)
        backwards = [Pieces(at, edge[at + 1], stop * length_m[edge[at + 1]], along_m[at + 1])]
        step, row, node = at, search.rows[turning, 0, start], search.columns[turning, 0, stop]
        while (going := (previous := search.previous[row, node]) >= 0).any():
            step, row, node, previous = step[going], row[going], node[going], previous[going]
            between, side = np.divmod(self._cheapest[1][search.nodes[previous], search.nodes[node]] - 1, 2)
            backwards.append(Pieces(step, between, side * length_m[between], (1 - side) * length_m[between]))
            node = previous
        backwards.append(Pieces(at, edge[at], along_m[at], start * length_m[edge[at]]))
        backwards.append(Pieces(direct, edge[direct], along_m[direct], along_m[direct + 1]))
        return Pieces(*map(np.concatenate, zip(*reversed(backwards), strict=True)))


def _detour_cost(way_m: Floats, step_m: Floats) -> Floats:
    return np.abs(way_m - step_m) / (DETOUR_M + DETOUR_SHARE * step_m)


def _likeliest(cost: Floats, moves: Floats, steps: Indexes) -> Indexes:
    """Viterbi's algorithm on every run of steps at once: each fix's best state."""
    count = len(cost)
    reached: Flags = np.zeros(count, bool)
    reached[steps + 1] = True
    position = (np.arange(count) - np.maximum.accumulate(np.arange(count) * ~reached)) % MAX_RUN
    order = np.argsort(position.astype(np.uint8), kind="stable")
    rounds = np.split(order, np.cumsum(np.bincount(position))[:-1])[1:]
    total, came_from = cost.copy(), np.zeros(cost.shape, np.int8)
    for at in rounds:
        options = total[at - 1, :, None] + moves[at - 1]
        came_from[at] = options.argmin(1)
        total[at] += options.min(1)
    state = total.argmin(1)
    for at in reversed(rounds):
        state[at - 1] = came_from[at, state[at]]
    return state
