"""Crossings where many trips go straight on and none turns: one road passes over the other."""

from dataclasses import replace

import numpy as np
import pandas as pd

from roadweave.geo.grid import Points
from roadweave.network.roads import Roads
from roadweave.network.sketch import Flags, Indexes, Sketch

# Each road needs this many trips across, and turns may be this share of the quieter road's, as slips of the matching.
MIN_CROSSINGS = 20
MAX_TURN_SHARE = 0.02
# Fixed routes never turn either. They show an overpass only if neither road ever gives way: both flows are this
# quick, and all but the slowest tenth of trips keep this share of the usual speed.
FREE_FLOW_M_S = 8.0
FREE_FLOW_SHARE = 0.6
# The bridge is the road whose fixes lie this much higher, in steps no longer than this.
MIN_CLEARANCE_M = 3.0
MAX_ELEVATION_STEP_M = 120.0
HALF_SPAN_M = 15.0


def find_overpasses(passes: pd.DataFrame, roads: Roads, is_varied: Flags) -> tuple[Indexes, Flags]:
    """For each overpass, the two arms of one of its roads, and whether elevations show that road to be the upper."""
    at = roads.ends.ravel()
    arms = np.flatnonzero(roads.degree[at] == 4)
    course = roads.chains.point_along(arms, HALF_SPAN_M) - roads.chains.point_along(arms, 0)
    # In order round the node, so that a road goes on by the next arm but one.
    arms = arms[np.lexsort((np.arctan2(*course.T), at[arms]))]
    slot = np.full(len(at), -1)
    slot[arms] = np.arange(len(arms))
    leaving, entering = (
        slot[2 * passes.edge + (passes[end] > roads.length_m[passes.edge] / 2)] for end in ("to_m", "from_m")
    )
    leaving = np.roll(leaving, 1)
    moves = passes.follows.to_numpy() & (entering >= 0) & (leaving // 4 == entering // 4) & (leaving != entering)
    straight, count = moves & ((leaving - entering) % 2 == 0), len(arms) // 4
    turns = np.bincount(entering[moves & ~straight] // 4, minlength=count)
    across = passes.loc[straight, ["entry_m_s", "entry_step_m", "entry_elevation_m"]]
    road = entering[straight] // 4 * 2 + entering[straight] % 2

    def of_both_roads(figures: pd.Series) -> Points:
        return np.asarray(figures.reindex(range(2 * count)).to_numpy(float)).reshape(-1, 2)

    speeds = across.entry_m_s.groupby(road)
    crossings, usual, slow = map(of_both_roads, (speeds.size(), speeds.median(), speeds.quantile(0.1)))
    flows_freely = ((usual >= FREE_FLOW_M_S) & (slow >= FREE_FLOW_SHARE * usual)).all(1)
    telling = flows_freely | is_varied[arms // 2].reshape(-1, 4).all(1)
    found = telling & (crossings.min(1) >= MIN_CROSSINGS) & (turns <= MAX_TURN_SHARE * crossings.min(1))
    heights = across.entry_elevation_m.where(across.entry_step_m <= MAX_ELEVATION_STEP_M).groupby(road)
    rise_m = np.diff(of_both_roads(heights.median()))[:, 0]
    is_known = np.abs(rise_m) > np.maximum(MIN_CLEARANCE_M, 4 * np.hypot(*of_both_roads(heights.sem()).T))
    upper = arms.reshape(-1, 2, 2)[np.arange(count), :, (rise_m > 0).astype(int)]
    return upper[found], is_known[found]


def separate(sketch: Sketch, arms: Indexes, is_bridge: Flags) -> tuple[Sketch, Flags]:
    """Give each pair of arms a vertex of its own. Also flags the links that are known to be on a bridge."""
    chains = sketch.chains
    arrivals = chains.arrivals[(chains.end_entries - np.arange(len(chains))[:, None] - (0, 1)).ravel()[arms]]
    halves = arrivals ^ (1 - arms % 2)
    ends = sketch.links.ravel().copy()
    old, neighbours = ends[halves[:, 0]], ends[halves ^ 1]
    ends[halves] = len(sketch.xy) + np.arange(len(arms))[:, None]
    near = np.zeros(len(sketch.xy), bool)
    bridge_arms = arms[is_bridge].ravel()
    near[chains.near_starts(bridge_arms, np.full(len(bridge_arms), HALF_SPAN_M))[0]] = True
    on_bridge = near[sketch.links].any(1) & np.isin(chains.of_link, bridge_arms // 2)
    # Off the old vertex, since other tools join lines wherever they share one.
    xy = 0.4 * sketch.xy[neighbours[:, 0]] + 0.6 * sketch.xy[old]
    return replace(sketch.with_copies(old, xy), links=ends.reshape(-1, 2)), on_bridge
