"""Average path length similarity, in SpaceNet's protocol and in Sat2Graph's. docs/score.md defines both."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from roadweave.network.roads import Places, Roads
from roadweave.network.sketch import Flags

CONTROL_SPACING_M = 50
SPACENET_MIN_DIVIDED_M = 37.5
SPACENET_SNAP_M = 4
SAT2GRAPH_SNAP_M = 10
SAT2GRAPH_MARGIN_M = 100
SAT2GRAPH_MIN_PATH_M = 100
# Control points that land this near each other have been snapped to one spot.
SAME_SPOT_M = 8
# Beyond this many pairs, paths start from a sample of the control points.
MAX_PAIRS = 50_000_000
PAIRS_PER_BATCH = 1_000_000


class Similarity(NamedTuple):
    """One direction of APLS; None if the protocol leaves no pair to judge."""

    value: float | None
    sampled: bool


def spacenet(source: Roads, target: Roads) -> Similarity:
    """How well `target` keeps the path lengths of `source`, over all connected pairs."""
    pieces = np.maximum(2, source.pieces(CONTROL_SPACING_M, at_most=True)) * (source.length_m >= SPACENET_MIN_DIVIDED_M)
    controls = source.nodes_and_between(pieces)
    matched, snapped = target.snap(source.xy(controls), SPACENET_SNAP_M)
    part = source.part_of_edge[controls.edge]
    lost_pairs = _pairs(np.bincount(part)) - _pairs(np.bincount(part[matched]))
    return _similarity(source, controls.take(matched), target, snapped, lost_pairs, min_path_m=0.01)


def sat2graph(source: Roads, target: Roads, tile: shapely.Geometry | None) -> Similarity:
    """The same, over pairs more than 100 m apart and every pair with an unmatched end, away from the tile's edge."""
    controls = source.nodes_and_between(source.pieces(CONTROL_SPACING_M))
    if tile is not None:
        controls = controls.take(shapely.contains_xy(tile.buffer(-SAT2GRAPH_MARGIN_M), source.xy(controls)))
    matched, snapped = target.snap(source.xy(controls), SAT2GRAPH_SNAP_M)
    alone = _one_to_one(source, controls.take(matched), target, snapped)
    kept = controls.take(matched).take(alone)
    lost_pairs = _pairs(np.array([controls.size])) - _pairs(np.array([kept.size]))
    return _similarity(source, kept, target, snapped.take(alone), lost_pairs, min_path_m=SAT2GRAPH_MIN_PATH_M)


def _pairs(group_sizes: np.ndarray) -> int:
    """The number of ordered pairs within groups."""
    return int((group_sizes * (group_sizes - 1)).sum())


def _one_to_one(source: Roads, controls: Places, target: Roads, snapped: Places) -> Flags:
    """Where snapping draws two control points together onto one spot, only the nearer keeps it."""
    here, there = source.xy(controls), target.xy(snapped)
    a, b = KDTree(there).query_pairs(SAME_SPOT_M, output_type="ndarray").T
    collapsed = np.hypot(*(there[a] - there[b]).T) < np.hypot(*(here[a] - here[b]).T) / 2
    gap_m = np.hypot(*(there - here).T)
    return ~np.isin(np.arange(len(here)), np.where(gap_m[a] > gap_m[b], a, b)[collapsed])


def _similarity(
    source: Roads, controls: Places, target: Roads, snapped: Places, lost_pairs: int, *, min_path_m: float
) -> Similarity:
    """One less the mean cost. Pairs with an unmatched end cost 1, and are all counted even if paths are sampled."""
    count = controls.size
    starts = np.random.default_rng(0).permutation(count)[: max(100, MAX_PAIRS // max(count, 1))]
    starts = starts[np.argsort(controls.edge[starts], kind="stable")]  # neighbours share their searches
    cost = pairs = 0.0
    batch_size = max(1, PAIRS_PER_BATCH // max(count, len(source.degree), len(target.degree), 1))
    for first in range(0, len(starts), batch_size):
        batch = starts[first : first + batch_size]
        own_m = source.path_lengths_m(controls.take(batch), controls).T
        other_m = target.path_lengths_m(snapped.take(batch), snapped).T
        judged = np.isfinite(own_m) & (own_m > min_path_m)
        own_m, other_m = own_m[judged], other_m[judged]
        cost += np.minimum(1, np.abs(own_m - other_m) / own_m).sum(dtype=float)
        pairs += len(own_m)
    scale = count / max(len(starts), 1)
    total = lost_pairs + scale * pairs
    return Similarity(float(1 - (lost_pairs + scale * cost) / total) if total else None, len(starts) < count)
