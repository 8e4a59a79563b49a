"""Leaving out the dead ends that only one vehicle drove, since they may lead to that person's door."""

import numpy as np
import pandas as pd

from roadweave.geo.components import connected_labels
from roadweave.network.sketch import Flags, Indexes, Sketch, trace_chains

# A fix that is in no matched step shows its vehicle on this much road each way.
LONE_FIX_M = 25.0
# A shorter dead end is only the tip of a road, which the last vehicle always has to itself.
MIN_COUNTED_M = 20.0


def count_vehicles(passes: pd.DataFrame, sketch: Sketch) -> Indexes:
    """The number of vehicles on each link."""
    chains = sketch.chains
    reach = passes.groupby(["edge", "vehicle"], sort=False).agg(low_m=("low_m", "min"), high_m=("high_m", "max"))
    edge, margin_m = reach.index.get_level_values("edge"), np.where(reach.low_m == reach.high_m, LONE_FIX_M, 0)
    inner = np.flatnonzero(chains.owner[:-1] == chains.owner[1:])
    middles_m = (chains.distance_m[inner] + chains.distance_m[inner + 1]) / 2
    start_m, length_m = chains.distance_m[chains.offsets[edge]], chains.length_m[edge]
    firsts, lasts = (
        np.bincount(np.searchsorted(middles_m, start_m + np.clip(along_m, 0, length_m)), minlength=len(inner) + 1)
        for along_m in (reach.low_m.to_numpy() - margin_m, reach.high_m.to_numpy() + margin_m)
    )
    vehicles = np.empty(len(inner), np.int32)
    vehicles[chains.arrivals // 2] = np.cumsum(firsts - lasts)[:-1]
    return vehicles


def private_dead_ends(sketch: Sketch, vehicles: Indexes, seen: Flags, on_boundary: Flags) -> tuple[Flags, int]:
    """The links to leave out, of those that the imagery has not `seen`; and how many dead ends they make."""
    is_private = ~seen & (vehicles < 2)
    # A link that repair guessed does not make a through road of someone's drive.
    guessed = is_private & sketch.bridged & (vehicles == 0)
    dropped = _leading_nowhere(sketch, is_private & ~guessed, ~is_private, on_boundary)
    dropped |= _leading_nowhere(sketch, is_private & ~dropped, ~is_private, on_boundary)
    dead_end = connected_labels(sketch.links[dropped], len(sketch.xy))[sketch.links[dropped, 0]]
    return dropped, int((np.bincount(dead_end, (sketch.link_m * vehicles)[dropped]) >= MIN_COUNTED_M).sum())


def _leading_nowhere(sketch: Sketch, chosen: Flags, is_public: Flags, on_boundary: Flags) -> Flags:
    """The chosen links that are on no way between public ones."""
    count, links = len(sketch.xy), sketch.links[chosen]
    is_anchor = on_boundary | (np.bincount(sketch.links[is_public].ravel(), minlength=count) > 0)
    chains = trace_chains(sketch.xy, links, is_anchor | (np.bincount(links.ravel(), minlength=count) != 2))
    kept = np.ones(len(chains), bool)
    while True:
        degree = np.bincount(chains.ends[kept].ravel(), minlength=count) + 2 * is_anchor
        tips = kept & (degree[chains.ends] == 1).any(1)
        if not tips.any():
            break
        kept &= ~tips
    part = connected_labels(links, count)
    # A loop that hangs from the rest by one place is as much a dead end as a drive is.
    kept &= (np.bincount(part, is_anchor) != 1)[part[chains.ends[:, 0]]]
    nowhere = np.zeros(len(chosen), bool)
    nowhere[chosen] = ~kept[chains.of_link]
    return nowhere
