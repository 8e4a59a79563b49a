"""TOPO, as Sat2Graph runs it: do both networks reach the same ground from the same start?"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial import KDTree

from roadweave.network.roads import Places, Roads
from roadweave.network.sketch import Flags, Floats, Indexes

SEED_SPACING_M = 55.6
SEED_DEGREES = 16
SAMPLE_SPACING_M = 5.56
SAMPLE_DEGREES = 45
MATCH_M = 11.1
REACH_M = 333
MAX_SEEDS = 4000
SEEDS_PER_BATCH = 32


class Topo(NamedTuple):
    """Precision over the matched seeds, and recall over all of them."""

    precision: float
    recall: float
    sampled: bool


class _Samples:
    """Evenly spaced points on a network."""

    def __init__(self, roads: Roads) -> None:
        self.roads, self.places = roads, roads.middles(roads.pieces(SAMPLE_SPACING_M))
        self.tree = KDTree(roads.xy(self.places), balanced_tree=False)
        self.directions = roads.directions(self.places)

    def reached_from(self, starts: Places) -> tuple[Indexes, Flags]:
        """The samples that some start reaches, and which start reaches which."""
        near = self.tree.query_ball_point(self.roads.xy(starts), REACH_M, return_sorted=False)
        samples = np.unique(np.concatenate(near)).astype(int)
        reached = self.roads.path_lengths_m(starts, self.places.take(samples), REACH_M) <= REACH_M
        return samples[reached.any(0)], reached[:, reached.any(0)]


def topo(predicted: Roads, truth: Roads) -> Topo:
    """Compare the neighbourhoods of seeds along the truth."""
    seeds = truth.middles(np.maximum(1, truth.pieces(SEED_SPACING_M)))
    sampled = seeds.size > MAX_SEEDS
    seeds = seeds.take(np.random.default_rng(0).permutation(seeds.size)[:MAX_SEEDS])
    seeds = seeds.take(KDTree(truth.xy(seeds)).indices)  # neighbours together, so that a batch covers little ground
    matched, starts = predicted.snap(truth.xy(seeds), MATCH_M, truth.courses(seeds), SEED_DEGREES)
    if not starts.size:
        return Topo(0.0, 0.0, sampled)
    found, real, seeds = _Samples(predicted), _Samples(truth), seeds.take(matched)
    batches = (slice(first, first + SEEDS_PER_BATCH) for first in range(0, starts.size, SEEDS_PER_BATCH))
    precision, recall = np.hstack([_compare(found, starts.take(batch), real, seeds.take(batch)) for batch in batches])
    return Topo(float(precision.mean()), float(recall.mean() * matched.mean()), sampled)


def _compare(found: _Samples, starts: Places, real: _Samples, seeds: Places) -> Floats:
    """Each seed's precision and recall, as two rows."""
    (ours, reached), (theirs, truly_reached) = found.reached_from(starts), real.reached_from(seeds)
    near = KDTree(found.tree.data[ours]).sparse_distance_matrix(
        KDTree(real.tree.data[theirs]), MATCH_M, output_type="ndarray"
    )
    alignment = np.abs((found.directions[ours[near["i"]]] * real.directions[theirs[near["j"]]]).sum(1))
    near = near[alignment >= np.cos(np.radians(SAMPLE_DEGREES))]
    near = near[np.lexsort((near["v"], near["i"]))]
    # All the batch's seeds make one matching problem, each with its own copy of the samples.
    seed, pair = np.nonzero(reached[:, near["i"]] & truly_reached[:, near["j"]])
    rows = (np.cumsum(reached) - 1).reshape(reached.shape)[seed, near["i"][pair]]
    columns = (np.cumsum(truly_reached) - 1).reshape(truly_reached.shape)[seed, near["j"][pair]]
    seed_of_row = np.nonzero(reached)[0]

    # Nodes are the rows, the columns, a sink and a source. As a flow, since scipy's matching can take minutes on roads.
    row_count, column_count = len(seed_of_row), int(truly_reached.sum())
    sink = row_count + column_count
    heads = np.r_[row_count + columns, np.full(column_count, sink), :row_count].astype(np.int32)
    firsts = np.cumsum(np.r_[0, np.bincount(rows, minlength=row_count), np.ones(column_count, int), 0, row_count])

    def matches(copies: int) -> Indexes:
        capacities = np.where(heads == sink, copies, 1).astype(np.int32)
        flow = maximum_flow(csr_array((capacities, heads, firsts.astype(np.int32)), (sink + 2,) * 2), sink + 1, sink)
        return np.bincount(seed_of_row, flow.flow[[sink + 1]].toarray()[0, :row_count], len(reached))

    return np.array([matches(2) / np.maximum(reached.sum(1), 1), matches(1) / np.maximum(truly_reached.sum(1), 1)])
