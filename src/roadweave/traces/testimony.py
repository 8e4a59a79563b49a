"""What trips say about a sketch: links to add, crossings to part, dead ends to leave out, and each edge's columns."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from roadweave.geo.cells import cell_corners, cell_keys
from roadweave.geo.components import connected_labels
from roadweave.geo.grid import Points
from roadweave.network import tidy
from roadweave.network.build import Described
from roadweave.network.repair import DrivenRepair, bridge_driven_gaps
from roadweave.network.roads import Roads
from roadweave.network.sketch import Chains, Flags, Floats, Indexes, Sketch, trace_chains, unit
from roadweave.traces import carriageways, overpasses, phantoms, privacy
from roadweave.traces.fixes import Fixes
from roadweave.traces.passes import count_through_trips, find_passes
from roadweave.traces.relative_maps import drawn_steps
from roadweave.traces.usage import edge_usage, turned

# Closer fixes add little but their noise.
MATCHED_SPACING_M = 25.0
# Links are judged by about so many fixes in a cell, or else a large fleet's strays would drive every one.
LINK_CELL_M, MAX_LINK_FIXES = 500.0, 1000
# Where imagery shows no road, a link needs a fix this near to it for each such length.
ON_LINK_M, UNSEEN_M_PER_FIX = 12.0, 80.0
# The imagery shows a link if it has road this near, along a stretch at least this long.
SEEN_WITHIN_M = 3.0
MIN_SEEN_M = 15.0
LINKS_PER_BATCH = 400_000
# The ground that traces observed is given as the cells that the roads pass through, since a finer outline
# would show where single vehicles went.
COVERAGE_CELL_M = 100.0


@dataclass
class Testimony:
    """The cleaned fixes on one grid, as a `Witness`."""

    fixes: Fixes
    workers: int
    keep_private: bool
    # Whether the imagery alone shows road at some points; None without imagery.
    shows_road: Callable[[Points], Flags] | None = None
    imagery_coverage: shapely.Geometry = field(default_factory=shapely.Polygon)
    repair: DrivenRepair = field(default_factory=DrivenRepair)
    tidying: tidy.Tidying = field(default_factory=tidy.Tidying)
    counts: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.fixes = Fixes.concat([batch.merged(MATCHED_SPACING_M) for batch in self.fixes.batches()])

    def link(self, sketch: Sketch, on_boundary: Flags) -> Sketch:
        """Add the links that trips drive. A jump between fixes minutes apart is no evidence."""
        fixes = self.fixes
        cell = pd.factorize(cell_keys(fixes.xy, LINK_CELL_M))[0]
        lots = np.random.default_rng(0).random(fixes.trip.max(initial=0) + 1)
        heard = lots[fixes.trip] * np.bincount(cell)[cell] < MAX_LINK_FIXES
        fixes = fixes.cut(~(drawn_steps(fixes) & heard[1:])).take(heard)
        del cell

        def count_trips(roads: Roads, toll_m: Floats) -> Indexes:
            trips = count_through_trips(roads, fixes, self.workers, toll_m)
            if self.shows_road is None:
                return trips
            # Sparse steps take any short cut that is offered, but leave no fix on it.
            needed = np.minimum(roads.length_m // UNSEEN_M_PER_FIX, trips) * (toll_m > 0)
            return np.asarray(trips * (_pieces_with_a_fix(roads, needed > 0, fixes.xy) >= needed))

        return bridge_driven_gaps(sketch, count_trips, on_boundary, self.repair)

    def describe(self, sketch: Sketch, on_boundary: Flags) -> Described:
        """Part the overpasses, leave out private dead ends, and fill the columns."""
        roads = Roads(sketch.chains)
        passes = find_passes(roads, self.fixes, self.workers)
        usage = edge_usage(passes, roads).join(carriageways.carriageway_offsets(passes, roads.length_m))
        usage["is_phantom"] = phantoms.strays(roads, usage.trips.to_numpy()) | phantoms.yards(passes, roads)
        seen = self._seen(sketch)
        usage["is_phantom"] &= ~_mostly(sketch.chains, sketch.link_m, seen)
        arms, is_bridge = overpasses.find_overpasses(passes, roads, usage.is_varied.to_numpy())
        self.counts["overpasses"] += len(arms)
        # From here on the chains change, so each link carries its row of the usage.
        usage, row = _both_ways(usage), 2 * sketch.chains.of_link + (sketch.chains.link_sense < 0)
        links = pd.DataFrame({"row": row, "seen": seen, "vehicles": privacy.count_vehicles(passes, sketch)})
        del passes, roads
        sketch, links["on_bridge"] = overpasses.separate(sketch, arms, is_bridge)
        # A link that trips drive is no longer a guess.
        sketch = replace(sketch, bridged=sketch.bridged & (links.vehicles == 0).to_numpy())
        on_boundary = np.r_[on_boundary, np.zeros(len(arms), bool)]
        is_phantom = usage.is_phantom.to_numpy()[row]
        on_boundary = on_boundary[np.bincount(sketch.links[~is_phantom].ravel(), minlength=len(sketch.xy)) > 0]
        sketch, links = _without(sketch, links, is_phantom)
        if not self.keep_private:
            dropped, count = privacy.private_dead_ends(
                sketch, links.vehicles.to_numpy(), links.seen.to_numpy(), on_boundary
            )
            self.counts["private"] += count
            sketch, links = _without(sketch, links, dropped)
        sketch, links = _without(sketch, links, self._scraps(sketch, links))
        sketch, links, usage = _with_carriageways(sketch, links, usage)
        beyond = sketch.xy[~shapely.intersects_xy(self.imagery_coverage, *sketch.xy.T)]
        coverage = shapely.union(self.imagery_coverage, _cells(beyond))
        return Described(sketch, coverage, links.on_bridge.to_numpy(), partial(self._columns, sketch, links, usage))

    def _scraps(self, sketch: Sketch, links: pd.DataFrame) -> Flags:
        """The links of the stubs and specks that leaving out roads has made."""
        chains = sketch.chains
        specks = (sketch.degree[chains.ends] == 1).all(1) & (chains.length_m < self.tidying.min_part_m)
        specks &= ~_mostly(chains, sketch.link_m, links.seen.to_numpy())
        return np.asarray((tidy.spurs(sketch, self.tidying.min_branch_m) | specks)[chains.of_link])

    def _seen(self, sketch: Sketch) -> Flags:
        if self.shows_road is None:
            return np.zeros(len(sketch.links), bool)
        batches = []
        for links in np.array_split(sketch.links, len(sketch.links) // LINKS_PER_BATCH + 1):
            ends = sketch.xy[links]
            across = unit(ends[:, 1] - ends[:, 0])[:, ::-1] * (SEEN_WITHIN_M, -SEEN_WITHIN_M)
            points = ends.mean(1) + np.arange(-1, 2)[:, None, None] * across
            batches.append(self.shows_road(points.reshape(-1, 2)).reshape(3, -1).any(0))
        seen = np.concatenate(batches)
        stretch = connected_labels(sketch.links[seen], len(sketch.xy))[sketch.links[:, 0]]
        return np.asarray(seen & (np.bincount(stretch, sketch.link_m * seen) >= MIN_SEEN_M)[stretch])

    def _columns(
        self, sketch: Sketch, links: pd.DataFrame, usage: pd.DataFrame, chains: Chains
    ) -> dict[str, ArrayLike]:
        usage, link_m = _of_chains(chains, links, usage), sketch.link_m
        is_driven = (usage.trips.to_numpy() > 0) | _mostly(chains, link_m, links.vehicles.to_numpy() > 0)
        is_driven |= self.shows_road is None
        is_seen = _mostly(chains, link_m, links.seen.to_numpy()) | ~is_driven
        has_steps = self.fixes.joined().any()
        return {
            "source": np.select([is_seen & is_driven, is_seen], ["both", "imagery"], "gps"),
            "trips": usage.trips.to_numpy() if has_steps else np.full(len(chains), np.nan),
            "speed_kph": usage.speed_kph.to_numpy(),
            "direction": usage.direction.to_numpy(),
            "bridge": np.where(_mostly(chains, link_m, links.on_bridge.to_numpy()), 1, np.nan),
        }


def _pieces_with_a_fix(roads: Roads, chosen: Flags, xy: Points) -> Indexes:
    """For the chosen edges, how many of their short pieces have a fix, leaving out those at each end."""
    places = roads.middles(roads.pieces(2 * ON_LINK_M) * chosen)
    places = places.take(np.minimum(places.along_m, roads.length_m[places.edge] - places.along_m) > 2 * ON_LINK_M)
    return np.bincount(
        places.edge, KDTree(xy, 32, balanced_tree=False).query(roads.xy(places))[0] < ON_LINK_M, len(chosen)
    )


def _without(sketch: Sketch, links: pd.DataFrame, dropped: Flags) -> tuple[Sketch, pd.DataFrame]:
    return sketch.keeping(~dropped), links[~dropped].reset_index(drop=True)


def _mostly(chains: Chains, link_m: Floats, flags: Flags) -> Flags:
    """The chains that have a flag along half their length."""
    return np.asarray(2 * np.bincount(chains.of_link, link_m * flags, len(chains)) >= chains.length_m)


def _both_ways(usage: pd.DataFrame) -> pd.DataFrame:
    """Row 2i is row i, and row 2i + 1 is the same as seen from the other end."""
    return turned(usage.iloc[np.arange(2 * len(usage)) // 2], np.tile([1, -1], len(usage)))


def _of_chains(chains: Chains, links: pd.DataFrame, usage: pd.DataFrame) -> pd.DataFrame:
    """A chain made of several that were matched apart takes the figures of its middle link by trips."""
    sizes, row = np.diff(chains.offsets) - 1, links.row.to_numpy()
    typical = np.lexsort((usage.trips.to_numpy()[row], chains.of_link))[np.cumsum(sizes) - sizes + sizes // 2]
    return usage.iloc[row[typical] ^ (chains.link_sense[typical] < 0)]


def _with_carriageways(
    sketch: Sketch, links: pd.DataFrame, usage: pd.DataFrame
) -> tuple[Sketch, pd.DataFrame, pd.DataFrame]:
    is_dual = usage.forward_right_m.notna().to_numpy()[links.row]
    if not is_dual.any():
        return sketch, links, usage
    chains = trace_chains(sketch.xy, sketch.links, sketch.stops_between(is_dual))
    flows = _of_chains(chains, links, usage)
    sketch, copied = carriageways.divide(sketch, chains, flows[["forward_right_m", "backward_right_m"]].to_numpy())
    forward, backward = (
        _both_ways(flows.assign(trips=flows[f"{way}_trips"], speed_kph=flows[f"{way}_speed_kph"], direction=sign))
        for way, sign in (("forward", 1.0), ("backward", -1.0))
    )
    row = np.r_[links.row, len(usage) + len(forward) + 2 * chains.of_link[copied] + (chains.link_sense[copied] < 0)]
    row[copied] = row[len(links) :] - len(forward)
    links = pd.concat([links, links.iloc[copied]], ignore_index=True).assign(row=row)
    return sketch, links, pd.concat([usage, forward, backward], ignore_index=True)


def _cells(xy: Points) -> shapely.Geometry:
    reach = 0.2 * COVERAGE_CELL_M * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    corners = cell_corners(pd.unique(cell_keys((xy[:, None] + reach).reshape(-1, 2), COVERAGE_CELL_M)), COVERAGE_CELL_M)
    return shapely.simplify(shapely.union_all(shapely.box(*corners.T, *(corners + COVERAGE_CELL_M).T)), 0)
