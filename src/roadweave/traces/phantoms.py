"""Lines that traces draw but that are no roads: the strays of a busy road, and the ways round a car park."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from roadweave.geo.components import connected_labels
from roadweave.network.roads import Roads
from roadweave.network.sketch import Flags, Floats

# A stray runs this near a road and the same way, for this share of its length, with this share of its trips or less.
STRAY_WITHIN_M = 60.0
STRAY_ALIGNMENT = 0.6
STRAY_LENGTH_SHARE = 0.6
STRAY_TRIP_SHARE = 0.1
# More strays than this would blur into the road, so a line that they all follow is real.
MAX_STRAY_TRIPS = 15
SAMPLE_M = 20.0
# In a yard, vehicles crawl: under this speed, and under this share of the fleet's own, which spares walkers' paths.
YARD_KPH = 14.0
YARD_SPEED_SHARE = 0.4
# A jammed street is as slow, so most passes must also lie this near their trip's start or end.
YARD_WITHIN_M = 400.0
YARD_PASS_SHARE = 0.7
# And a close is a single edge, where a yard has several.
YARD_EDGES = 3


def strays(roads: Roads, trips: Floats) -> Flags:
    """The edges that a few wandering receivers drew beside a far busier road."""
    places = roads.middles(np.maximum(roads.pieces(SAMPLE_M), 1))
    directions, own = roads.directions(places), trips[places.edge]
    pairs = KDTree(roads.xy(places)).query_pairs(STRAY_WITHIN_M, output_type="ndarray")
    pairs = pairs[np.abs(directions[pairs].prod(1).sum(1)) >= STRAY_ALIGNMENT]
    busiest = np.zeros(places.size)
    np.maximum.at(busiest, pairs, own[pairs[:, ::-1]])
    is_beside = np.maximum(own, 1) <= np.minimum(STRAY_TRIP_SHARE * busiest, MAX_STRAY_TRIPS)
    is_stray = np.bincount(places.edge, is_beside) >= STRAY_LENGTH_SHARE * np.bincount(places.edge)
    # A quiet road may have to run beside a busy one to join it.
    left = np.bincount(roads.ends[~is_stray].ravel(), minlength=len(roads.degree))
    return np.asarray(is_stray & (left[roads.ends] != 1).all(1))


def yards(passes: pd.DataFrame, roads: Roads) -> Flags:
    """The edges of car parks and depots."""
    travelled_m = (passes.forward_m + passes.backward_m).astype(float)
    by_trip = travelled_m.groupby(passes.trip)
    since_start_m = by_trip.cumsum()
    is_terminal = np.minimum(since_start_m - travelled_m, by_trip.transform("sum") - since_start_m) < YARD_WITHIN_M
    speed_kph, moving = passes.speed_m_s * 3.6, passes.speed_m_s.notna()
    if not moving.any():
        return np.zeros(len(roads.ends), bool)
    # By distance, since a yard gives many short passes.
    fleet_kph = np.quantile(speed_kph[moving], 0.75, weights=travelled_m[moving], method="inverted_cdf")
    crawling = is_terminal & (speed_kph < min(YARD_KPH, YARD_SPEED_SHARE * fleet_kph))
    slow_m, all_m = (np.bincount(passes.edge, travelled_m * flags, len(roads.ends)) for flags in (crawling, moving))
    is_slow = 3 * slow_m >= all_m
    yard = connected_labels(roads.ends[is_slow], len(roads.degree))[roads.ends[:, 0]]
    edges, slow_m, all_m = (np.bincount(yard, values * is_slow) for values in (slow_m > 0, slow_m, all_m))
    return np.asarray(is_slow & ((edges >= YARD_EDGES) & (slow_m > YARD_PASS_SHARE * all_m))[yard])
