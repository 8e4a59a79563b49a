"""What passes tell about each edge: its trips, its speed, and whether it is one-way."""

import numpy as np
import pandas as pd

from roadweave.network.roads import Roads
from roadweave.network.sketch import Flags, Floats

# A pass counts if it covers half the edge, or this much of it.
ENOUGH_M = 40.0
MIN_SPEED_PASSES = 3
# One-way: this many trips, of which no more than this share go against the rest, as slips of the matching do.
MIN_ONEWAY_TRIPS = 6
MAX_WRONG_WAY_SHARE = 0.06
# Two-way: this many trips, and this share, go the rarer way.
MIN_TWO_WAY_TRIPS = 2
MIN_TWO_WAY_SHARE = 0.2
# Trips that have more of their edges in common than this are one route, which says nothing of the street's rules.
MAX_SHARED_ROUTE = 0.7
COMPARED_TRIPS = 32
HASHES = 24


def edge_usage(passes: pd.DataFrame, roads: Roads) -> pd.DataFrame:
    """For each edge: `trips`, `speed_kph`, `is_varied`, and `direction`: 1 or -1 if one-way, 0 if two-way, or NaN."""
    count = len(roads.length_m)
    enough_m = np.minimum(ENOUGH_M, roads.length_m / 2)[passes.edge]
    counted = (passes.high_m - passes.low_m >= enough_m).to_numpy()

    def trips(chosen: Flags) -> pd.DataFrame:
        return passes.loc[chosen, ["edge", "trip"]].drop_duplicates()

    def per_edge(visits: pd.DataFrame) -> Floats:
        return np.bincount(visits.edge, minlength=count)  # type: ignore[return-value]

    forward, backward = (
        per_edge(trips(counted & passes.is_sure & (passes[way] >= enough_m))) for way in ("forward_m", "backward_m")
    )
    visits = trips(counted)
    is_varied = _shared_route(visits, count) <= MAX_SHARED_ROUTE
    rarer, both = np.minimum(forward, backward), forward + backward
    one_way = is_varied & (both >= MIN_ONEWAY_TRIPS) & (rarer <= MAX_WRONG_WAY_SHARE * both)
    two_way = (rarer >= MIN_TWO_WAY_TRIPS) & (rarer >= MIN_TWO_WAY_SHARE * both)
    speeds = passes.speed_m_s[counted].groupby(passes.edge[counted]).agg(["median", "count"]).reindex(range(count))
    return pd.DataFrame(
        {
            "trips": per_edge(visits),
            "speed_kph": (speeds["median"].astype(float) * 3.6).where(speeds["count"] >= MIN_SPEED_PASSES).round(1),
            "is_varied": is_varied,
            "direction": np.select([one_way, two_way], [np.sign(forward - backward), 0], np.nan),
        }
    )


def _shared_route(visits: pd.DataFrame, edge_count: int) -> Floats:
    """For each edge, the mean share of the shorter route that two of its trips have in common; 1 if it has no two.

    Routes are compared by MinHash, so the cost does not grow with their length or with the square of their number.
    """
    edge, trip = visits.edge.to_numpy(), pd.factorize(visits.trip)[0]
    firsts = np.flatnonzero(np.diff(trip, prepend=-1))
    rng = np.random.default_rng(0)
    signatures = np.column_stack(
        [np.minimum.reduceat(hashed[edge], firsts) for hashed in rng.random((HASHES, edge_count), np.float32)]
    )
    # Each trip is compared with the next in a shuffled order.
    order = np.argsort(edge + rng.random(len(firsts))[trip])
    edge, trip = edge[order], trip[order]
    rank = np.arange(len(edge)) - np.searchsorted(edge, edge)
    at = np.flatnonzero((rank > 0) & (rank <= COMPARED_TRIPS))
    jaccard = (signatures[trip[at]] == signatures[trip[at - 1]]).mean(1)
    sizes = np.bincount(trip)[np.c_[trip[at], trip[at - 1]]]
    shared = np.minimum(1, jaccard * sizes.sum(1) / (1 + jaccard) / sizes.min(1))
    pairs = np.bincount(edge[at], minlength=edge_count)
    return np.where(pairs > 0, np.bincount(edge[at], shared, edge_count) / np.maximum(pairs, 1), 1)
