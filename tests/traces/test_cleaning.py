import re
from collections import Counter

import numpy as np
import pytest
from drawing import line
from driving import drive, in_metres
from hypothesis import given
from hypothesis import strategies as st

from roadweave.traces.cleaning import clean
from roadweave.traces.fixes import Fixes


def cleaned(xy, time_s):
    counts = Counter()
    return clean(Fixes.of(np.array(xy, float), np.array(time_s, float), np.zeros(len(xy))), counts), {
        reason: count for reason, count in counts.items() if count and "steps" not in reason
    }


def eastwards(*metres):
    return [(x, 0) for x in metres]


@pytest.mark.parametrize("interval_s", [1, 5, 30, 120])
@pytest.mark.parametrize("speed_m_s", [0.9, 1.4, 8, 45], ids=["stroll", "walk", "town", "motorway"])
def test_steady_travel_loses_nothing(speed_m_s, interval_s):
    route = line((0, 0), (speed_m_s * 900, 0), (speed_m_s * 900, speed_m_s * 900))
    fixes = in_metres(drive([route], repeat=5, speed_m_s=speed_m_s, interval_s=interval_s, error_m=5))
    kept = clean(fixes, Counter())
    assert (len(kept), len(set(kept.trip))) == (len(fixes), 5)


def test_rows_are_sorted_and_repeats_dropped():
    fixes, counts = cleaned(eastwards(200, 0, 100, 100), [20, 0, 10, 10])
    assert (fixes.xy[:, 0].tolist(), counts) == ([0, 100, 200], {"repeated": 1})


def test_wild_fixes_go_and_their_trip_stays_whole():
    xy = eastwards(*range(0, 1200, 100))
    xy[0], xy[4], xy[8] = (9000, 9000), (400, 5000), (800, 600)
    fixes, counts = cleaned(xy, range(0, 120, 10))
    assert counts == {"impossibly fast": 2, "outliers": 1}
    assert (fixes.xy[:, 1].tolist(), set(fixes.trip)) == ([0] * 9, {0})


def test_a_turn_at_a_dead_end_is_no_outlier():
    assert cleaned(eastwards(0, 300, 600, 900, 600, 300, 0), range(0, 210, 30))[1] == {}


def test_gaps_and_jumps_cut_trips():
    fixes, counts = cleaned(eastwards(0, 100, 200, 300, 400, 9000, 9100), [0, 10, 20, 900, 910, 920, 930])
    assert (fixes.trip.tolist(), counts) == ([0, 0, 0, 1, 1, 2, 2], {"at long gaps": 1, "at impossible speeds": 1})


@pytest.mark.parametrize(("wait_s", "trips", "left"), [(100, 1, 2), (1800, 2, 0)])
def test_a_red_light_keeps_the_trip_and_parking_ends_it(wait_s, trips, left):
    waiting = np.random.default_rng(0).normal((500, 0), 3, (wait_s // 10 + 1, 2))
    xy = [*eastwards(*range(0, 500, 100)), *waiting, *eastwards(*range(600, 1100, 100))]
    fixes, counts = cleaned(xy, 10 * np.arange(len(xy)))
    assert (len(set(fixes.trip)), len(fixes), counts["standing still"]) == (trips, 10 + left, len(waiting) - left)


def test_fixes_without_times_are_no_stop():
    assert cleaned(eastwards(*range(0, 300, 10)), [np.nan] * 30)[1] == {}


def test_laps_of_a_block_are_no_stop():
    lap = line(*[(0, 0), (150, 0), (150, 150), (0, 150)] * 12)
    fixes = in_metres(drive([lap], interval_s=5))
    assert len(clean(fixes, Counter())) == len(fixes)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 600), st.integers(0, 900)), max_size=40), st.randoms())
def test_every_fix_is_kept_or_counted_and_every_step_is_possible(rows, random):
    rows = list({row[:2]: row for row in rows}.values())
    results = []
    for _ in range(2):
        random.shuffle(rows)
        trip, time_s, x = np.array(rows, float).reshape(-1, 3).T
        fixes = clean(Fixes.of(np.c_[x, x], time_s, trip), counts := Counter())
        results.append(np.c_[fixes.trip, fixes.time_s, fixes.xy].tolist())
    assert results[0] == results[1]
    assert len(fixes) + sum(count for reason, count in counts.items() if not re.search("^at |steps", reason)) == len(
        rows
    )
    within = np.diff(fixes.trip) == 0
    assert (np.hypot(*np.diff(fixes.xy, axis=0).T) <= 30 + 70 * np.diff(fixes.time_s))[within].all()
