from dataclasses import replace

import numpy as np
import pytest
import shapely
from drawing import line
from hypothesis import given
from hypothesis import strategies as st

from roadweave.simulation.streets import Streets, street_grid
from roadweave.simulation.traffic import Fleet, random_fleet, simulate

FAULTLESS = {"lane_m": 0, "drift_m": 0, "jitter_m": 0, "canyons": 0, "astray": 0, "outliers": 0, "depots": 0}


@given(st.integers(0, 10**6))
def test_a_faultless_fleet_keeps_to_the_links_called_driven(seed):
    rng = np.random.default_rng(seed)
    streets = street_grid(600, rng)
    fixes, driven = simulate(streets, replace(random_fleet(1, rng), shift_m=(0, 0), **FAULTLESS), rng)
    roads = shapely.multilinestrings(streets.xy[streets.links[driven]])
    assert (shapely.distance(roads, shapely.points(fixes.xy[:300])) < 0.01).all()
    step_s = np.diff(fixes.time_s)[np.diff(fixes.trip) == 0]
    assert (step_s >= 1 - 1e-9).all()


def test_drift_has_its_size_its_memory_and_the_shift():
    fleet = Fleet(trips=400, interval_s=1, drift_s=30, shift_m=(0, 7), **FAULTLESS | {"drift_m": 4})
    fixes, _ = simulate(Streets.from_lines([line((0, 0), (3000, 0))]), fleet, np.random.default_rng(0))
    error_m = fixes.xy[:, 1]
    assert (error_m.mean(), error_m.std()) == pytest.approx((7, 4), abs=0.6)
    assert np.corrcoef(error_m[:-1], error_m[1:])[0, 1] > 0.95
    assert abs(np.corrcoef(error_m[:-90], error_m[90:])[0, 1]) < 0.1
