"""Matched trips as a table of passes: one row each time that a trip goes along an edge."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from roadweave.network.roads import Roads
from roadweave.network.sketch import Floats, Indexes
from roadweave.traces.fixes import Fixes
from roadweave.traces.matching import Matcher, Pieces
from roadweave.work import map_in_order

# A fix near a junction may be laid on the wrong arm. A dip into an edge no deeper than this is such a slip.
SLIP_M = 20.0
# A step this direct can hardly have gone another way.
DIRECT_RATIO = 1.15


def find_passes(roads: Roads, fixes: Fixes, workers: int) -> pd.DataFrame:
    """Match trips, and give their passes in the order of travel.

    Columns: `edge`, `trip` and `vehicle`; `from_m`, `to_m`, `low_m` and `high_m` along the edge, and `aside_m` to its
    right; `forward_m` and `backward_m` travelled; `speed_m_s`; `entry_m_s`, `entry_step_m` and `entry_elevation_m`,
    of the step that began it; `is_sure`, if a fix lay on the edge or the way was direct; and `follows`, if it goes on
    from the row before.
    """
    return pd.concat(_batches(roads, fixes, workers, np.zeros(len(roads.length_m))), ignore_index=True)


def count_through_trips(roads: Roads, fixes: Fixes, workers: int, toll_m: Floats) -> Indexes:
    """The number of trips that go the whole length of each edge, when some edges have tolls."""
    trips = np.zeros(len(toll_m), int)
    for passes in _batches(roads, fixes, workers, toll_m):
        whole = passes[passes.high_m - passes.low_m > 0.9 * roads.length_m[passes.edge]]
        trips += np.bincount(whole[["edge", "trip"]].drop_duplicates().edge, minlength=len(trips))
    return trips


def _batches(roads: Roads, fixes: Fixes, workers: int, toll_m: Floats) -> Iterator[pd.DataFrame]:
    matcher = Matcher(roads, toll_m)

    def passes_of(batch: Fixes) -> pd.DataFrame:
        if not (len(batch) and len(roads.length_m)):
            return _passes(Pieces(*np.empty((2, 0), int), *np.empty((2, 0))), np.empty(0), batch, roads)
        return _passes(*matcher.match(batch), batch, roads)

    return map_in_order(passes_of, fixes.batches(), workers=min(workers, 4), label="Matching trips")


def _passes(pieces: Pieces, aside_m: Floats, fixes: Fixes, roads: Roads) -> pd.DataFrame:
    fix, edge, from_m, to_m = pieces
    moved_m = to_m - from_m
    way_m = np.bincount(fix, np.abs(moved_m), len(fixes))[fix]
    step_s, step_m = (np.r_[values, np.nan][fix] for values in (np.diff(fixes.time_s), fixes.step_m()))
    speed_m_s = np.divide(way_m, step_s, out=np.full(len(fix), np.nan), where=(step_s > 0) & (way_m > 0))
    follows = np.r_[False, (np.diff(fix) <= 1) & (fixes.trip[fix[1:]] == fixes.trip[fix[:-1]])][: len(fix)]
    follows[1:] &= (way_m[1:] > 0) & (way_m[:-1] > 0)
    first_of_step, last_of_step = np.diff(fix, prepend=-1) != 0, np.diff(fix, append=-1) != 0
    goes_on = follows & (edge == np.roll(edge, 1)) & (np.abs(from_m - np.roll(to_m, 1)) < 0.1)
    firsts = np.flatnonzero(~goes_on)
    lasts = np.r_[firsts[1:], len(fix)][: len(firsts)] - 1

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, firsts)

    # Near a junction, a fix may belong to another road.
    is_clear = first_of_step * (np.minimum(from_m, roads.length_m[edge] - from_m) > SLIP_M / 2) * 1.0
    clear_count = total(is_clear)
    timed_m = np.abs(moved_m) * np.isfinite(speed_m_s)
    time_s = total(np.nan_to_num(timed_m / speed_m_s))
    next_elevation_m = fixes.elevation_m.take(fix + 1, mode="clip")
    table = pd.DataFrame(
        {
            "edge": edge[firsts].astype(np.int32),
            "trip": fixes.trip[fix[firsts]],
            "vehicle": fixes.vehicle[fix[firsts]],
            "from_m": from_m[firsts],
            "to_m": to_m[lasts],
            "low_m": np.minimum.reduceat(np.minimum(from_m, to_m), firsts),
            "high_m": np.maximum.reduceat(np.maximum(from_m, to_m), firsts),
            "forward_m": total(np.maximum(moved_m, 0)),
            "backward_m": total(np.maximum(-moved_m, 0)),
            "speed_m_s": total(timed_m) / np.where(time_s > 0, time_s, np.nan),
            "aside_m": total(aside_m[fix] * is_clear) / np.where(clear_count > 0, clear_count, np.nan),
            "entry_m_s": speed_m_s[firsts],
            "entry_step_m": step_m[firsts],
            "entry_elevation_m": ((fixes.elevation_m[fix] + next_elevation_m) / 2)[firsts],
            "is_sure": np.logical_or.reduceat(first_of_step | last_of_step | (way_m < DIRECT_RATIO * step_m), firsts),
            "follows": follows[firsts],
        }
    )
    return _without_slips(table.astype(dict.fromkeys(table.select_dtypes(float), np.float32)), roads)


def _without_slips(passes: pd.DataFrame, roads: Roads) -> pd.DataFrame:
    """Less the shallow dips into an edge, at a trip's ends or between two other passes."""
    depth_m, follows = (passes.high_m - passes.low_m).to_numpy(), passes.follows.to_numpy()
    followed = np.roll(follows, -1)
    slip = (depth_m < np.minimum(SLIP_M, 0.9 * roads.length_m[passes.edge])) & (follows | followed)
    return passes.assign(follows=follows & ~np.roll(slip & ~follows, 1))[~slip]
