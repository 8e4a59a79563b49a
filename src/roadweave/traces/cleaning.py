"""From raw fixes in metres to trips that move plausibly, with a count for each reason."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from roadweave.traces.fixes import NO_ID, Fixes, lengths

Flags = NDArray[np.bool_]

# 250 km/h. A step may be longer by the slack, since a receiver's error counts for much within a second.
MAX_SPEED_M_S = 70.0
SLACK_M = 30.0
# A spike leaves the track by this much, this many times as fast as the steps around it, and comes straight back.
MIN_SPIKE_M = 40.0
SPIKE_RATIO = 4.0
# A stop stays within so many metres for so many seconds. Someone who strolls leaves each circle.
# The widest circle would also hold laps of a block, so there the steps must be slower than so many metres a second.
STOPS = ((20.0, 60.0, np.inf), (60.0, 300.0, np.inf), (120.0, 900.0, 1.0))
# A longer stop ends the trip; a shorter one is a traffic light, and shows where the road is.
MAX_PAUSE_S = 180.0
# A trip before or after a long stop must span this much, or it is the fringe of that stop.
MIN_OUTING_M = 150.0
MAX_GAP_S = 150.0
MAX_UNTIMED_STEP_M = 1000.0
# The reasons that cut a trip in two; the others drop fixes.
CUTS = ("at long gaps", "at impossible speeds", "at long stops")
# Counted before any is dropped, to tell a few faults from rows that are not one vehicle's way.
STEPS, IMPOSSIBLE_STEPS = "steps", "impossible steps"


def clean(fixes: Fixes, counts: Counter[str]) -> Fixes:
    """Sort, drop and cut, adding to `counts`. Fixes without times keep their order."""

    def cut(fixes: Fixes, steps: Flags, reason: str) -> Fixes:
        counts[reason] += int((steps & fixes.joined()).sum())
        return fixes.cut(steps)

    fixes = in_order(fixes)
    fixes = fixes.without(_repeated(fixes), "repeated", counts)
    counts.update({STEPS: int(fixes.joined().sum()), IMPOSSIBLE_STEPS: int(_too_fast(fixes).sum())})
    fixes = fixes.without(_unreachable(fixes), "impossibly fast", counts)
    fixes = fixes.without(_spikes(fixes), "outliers", counts)
    step_s = np.diff(fixes.time_s)
    gaps = np.where(np.isnan(step_s), fixes.step_m() > MAX_UNTIMED_STEP_M, step_s > MAX_GAP_S)
    fixes = cut(fixes, gaps, "at long gaps")
    fixes = replace(fixes, vehicle=np.where(fixes.vehicle == NO_ID, NO_ID - fixes.trip, fixes.vehicle))
    fixes = cut(fixes, _too_fast(fixes), "at impossible speeds")
    standing, departures = _stops(fixes)
    has_parked = np.isin(fixes.trip, fixes.trip[departures])
    fixes = cut(fixes, departures[:-1], "at long stops").without(standing, "standing still", counts)
    fixes = fixes.without(has_parked[~standing] & (_extent_m(fixes) < MIN_OUTING_M), "standing still", counts)
    return fixes.cut(~fixes.joined())


def _too_fast(fixes: Fixes) -> Flags:
    return fixes.joined() & (fixes.step_m() > SLACK_M + MAX_SPEED_M_S * np.diff(fixes.time_s))


def in_order(fixes: Fixes) -> Fixes:
    """By trip, and then by time."""
    if (np.diff(fixes.trip) >= 0).all() and not (fixes.joined() & (np.diff(fixes.time_s) < 0)).any():
        return fixes
    return fixes.take(np.lexsort((fixes.time_s, fixes.trip)))


def _repeated(fixes: Fixes) -> Flags:
    step_s = np.diff(fixes.time_s)
    return np.r_[False, fixes.joined() & ~(step_s > 0) & (fixes.step_m() == 0)][: len(fixes)]


def _unreachable(fixes: Fixes) -> Flags:
    """Fixes with an impossible step on both sides, or on the only side of a trip's end whose neighbour is sound."""
    fast, loose = (np.pad(steps, 2) for steps in (_too_fast(fixes), ~fixes.joined()))
    loose[[0, 1, -2, -1]] = True
    earlier, before, after, later = (fast[shift:][: len(fixes)] for shift in range(4))
    first, last = loose[1:][: len(fixes)], loose[2:][: len(fixes)]
    return (before & after) | (first & after & ~later) | (last & before & ~earlier)


def _spikes(fixes: Fixes) -> Flags:
    spikes = np.zeros(len(fixes), bool)
    step_m, joined = fixes.step_m(), fixes.joined()
    out_m = np.minimum(step_m[:-1], step_m[1:])
    at = np.flatnonzero((out_m[1:-1] > MIN_SPIKE_M) & joined[:-3] & joined[1:-2] & joined[2:-1] & joined[3:]) + 2
    pace = step_m / np.maximum(np.nan_to_num(np.diff(fixes.time_s), nan=1), 0.1)
    at = at[np.minimum(pace[at - 1], pace[at]) > SPIKE_RATIO * np.maximum(pace[at - 2], pace[at + 1])]
    spikes[at[2 * lengths(fixes.xy[at + 1] - fixes.xy[at - 1]) < out_m[at - 1]]] = True
    return spikes


def _extent_m(fixes: Fixes) -> NDArray[np.float64]:
    """For each fix, the diagonal of the box around its trip."""
    firsts = np.flatnonzero(np.diff(fixes.trip, prepend=-1))
    sides_m = np.maximum.reduceat(fixes.xy, firsts) - np.minimum.reduceat(fixes.xy, firsts)
    return lengths(sides_m).repeat(np.diff(firsts, append=len(fixes)))


def _stops(fixes: Fixes) -> tuple[Flags, Flags]:
    """The fixes to drop, and the last fix of each long stop. A short stop keeps its first and last fix."""
    count, joined = len(fixes), fixes.joined()
    # One rising clock for all trips, so that one search finds the fix some seconds later.
    apart_s = 2 * (STOPS[-1][1] + MAX_GAP_S)
    clock_s = np.r_[0, np.cumsum(np.nan_to_num(np.where(joined, np.diff(fixes.time_s), np.nan), nan=apart_s))][:count]
    step_m, step_s = fixes.step_m(), np.maximum(np.diff(clock_s), 1)
    travelled_m = np.r_[0, np.cumsum(step_m)]
    changes = np.zeros(count + 1, np.int32)
    for radius_m, duration_s, pace_m_s in STOPS:
        is_slow = step_m <= pace_m_s * step_s
        firsts = lasts = np.flatnonzero(joined & is_slow & (step_m < radius_m))
        for share in (1.0, 0.6, 0.3):  # the fixes on the way tell a stop from a lap of the block
            others = np.minimum(np.searchsorted(clock_s, clock_s[firsts] + share * duration_s), count - 1)
            near = lengths(fixes.xy.take(others, axis=0) - fixes.xy.take(firsts, axis=0)) < radius_m
            near &= (clock_s[others] - clock_s[firsts] >= share * duration_s) & (
                clock_s[others] - clock_s[firsts] <= duration_s + MAX_GAP_S
            )
            firsts, lasts = firsts[near], (others if share == 1 else lasts)[near]
        slow = travelled_m[lasts] - travelled_m[firsts] < pace_m_s * duration_s
        slow &= is_slow[lasts - 1]
        changes[firsts[slow]] += 1
        np.subtract.at(changes, lasts[slow], 1)
    still_steps = np.cumsum(changes[:count]) > 0
    firsts, lasts = np.flatnonzero(np.diff(still_steps, prepend=False)).reshape(-1, 2).T
    standing = still_steps.copy()
    # A trip that never leaves its stop is a parked vehicle, however briefly it logged.
    alone = ~np.r_[False, joined][firsts] & ~np.r_[joined, False][lasts]
    is_long = alone | (clock_s[lasts] - clock_s[firsts] > MAX_PAUSE_S)
    standing[firsts], standing[lasts] = is_long, is_long
    departures = np.zeros(count, bool)
    departures[lasts[is_long]] = True
    return standing, departures
