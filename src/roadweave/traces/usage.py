"""What passes tell about each edge: its trips, its speed, and whether it is one-way."""

import numpy as np
import pandas as pd

from roadweave.network.roads import Roads
from roadweave.network.sketch import Floats, Indexes

# A pass counts if it covers half the edge, or this much of it.
ENOUGH_M = 40.0
MIN_SPEED_PASSES = 3
# One-way: this many trips, of which no more than this share go against the rest, as slips of the matching do.
# If a two-way street's split of traffic is Beta(2, 2), six trips all agree one time in six, and ten one in thirteen.
MIN_ONEWAY_TRIPS = 10
MAX_WRONG_WAY_SHARE = 0.03
# Two-way: this many trips, and this share, go the rarer way.
MIN_TWO_WAY_TRIPS = 2
MIN_TWO_WAY_SHARE = 0.2
# Trips that have more of their edges in common than this are one route, which says nothing of the street's rules.
MAX_SHARED_ROUTE = 0.7
COMPARED_TRIPS = 32
HASHES = 24


def edge_usage(passes: pd.DataFrame, roads: Roads) -> pd.DataFrame:
    """A row for each edge.

    Columns: `trips` and `speed_kph`, also with `forward_` and `backward_` before them; `is_varied`, if its trips
    follow several routes; and `direction`: 1 or -1 if one-way, 0 if two-way, or NaN.
    """
    count = len(roads.length_m)
    enough_m = np.minimum(ENOUGH_M, roads.length_m / 2)[passes.edge]
    counted = passes.high_m - passes.low_m >= enough_m
    flows = {"": counted} | {f"{way}_": counted & (passes[f"{way}_m"] >= enough_m) for way in ("forward", "backward")}

    def visits(chosen: pd.Series) -> pd.DataFrame:
        return passes.loc[chosen, ["edge", "trip"]].drop_duplicates()

    usage = pd.DataFrame({"is_varied": _shared_route(visits(counted), count) <= MAX_SHARED_ROUTE})
    for prefix, chosen in flows.items():
        speeds = (passes.speed_m_s[chosen].astype(float) * 3.6).groupby(passes.edge[chosen]).agg(["median", "count"])
        usage[f"{prefix}trips"] = np.bincount(visits(chosen).edge, minlength=count)
        usage[f"{prefix}speed_kph"] = speeds["median"].where(speeds["count"] >= MIN_SPEED_PASSES).round(1)
    forward, backward = (
        np.bincount(visits(flows[way] & passes.is_sure).edge, minlength=count) for way in ("forward_", "backward_")
    )
    rarer, both = np.minimum(forward, backward), forward + backward
    one_way = usage.is_varied & (both >= MIN_ONEWAY_TRIPS) & (rarer <= MAX_WRONG_WAY_SHARE * both)
    two_way = (rarer >= MIN_TWO_WAY_TRIPS) & (rarer >= MIN_TWO_WAY_SHARE * both)
    return usage.assign(direction=np.select([one_way, two_way], [np.sign(forward - backward), 0], np.nan))


def turned(usage: pd.DataFrame, sense: Indexes) -> pd.DataFrame:
    """Rows of usage as seen along other lines, which run the same way (1) or the other way (-1)."""
    usage = usage.reset_index(drop=True)
    names = {name: name.replace("forward_", "backward_") for name in usage if name.startswith("forward_")}
    swapped = usage.rename(columns=names | {backward: forward for forward, backward in names.items()})
    return usage.where(pd.Series(sense > 0), swapped, axis=0).assign(direction=usage.direction * sense)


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
