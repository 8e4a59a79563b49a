"""Which steps along one network have a counterpart in another."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import shapely

from roadweave.geo.grid import Points
from roadweave.network.patches import Patches, neighbours
from roadweave.network.roads import Places, Roads
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Flags, Floats, Indexes, unit
from roadweave.work import map_in_order, usable_cores

STEP_M = 5.0
STEPS_AT_ONCE = 20_000
MAX_DEGREES = 30
# A line this near is surely the same road. Up to `WIDE` times the tolerance, it may be the far side of a wide one.
CLOSE_M = 4.0
WIDE = 5 / 3
# A patch without a counterpart counts if it is this long and gets this share of the tolerance away from every line;
# one that runs alongside a line must be longer.
MIN_LENGTH_M, MIN_CLEARANCE, MIN_ALONGSIDE_M = 15.0, 0.7, 100.0
# It then takes in the rest of its edge where that is a scrap, or the narrow part of a fork.
SCRAP_M, FORK_M = 12.0, 120.0
OFFSET_STEPS, OFFSET_ROUNDS = 20_000, 4


class Match(IntEnum):
    """How a step lies to the other network."""

    # A parallel line has no nearer counterpart than this step.
    firm = 0
    # It has one, but lies between the two, as the middle of a dual carriageway does.
    beside = 1
    # It lies on that one, and this is within the tolerance; or clear of it.
    twin = 2
    alongside = 3
    # A line on this very course ends short of this step.
    past_end = 4
    apart = 5


@dataclass(frozen=True)
class Side:
    """A network in metres, and steps along those of its edges that could meet the other."""

    ruler: Ruler
    roads: Roads
    starts: Places
    length_m: Floats
    xy: Points
    directions: Points

    @classmethod
    def of(cls, ruler: Ruler, edges: Indexes) -> "Side":
        """With steps along some edges."""
        starts, length_m = ruler.steps(edges, STEP_M)
        first, middle, last = (
            ruler.xy(Places(starts.edge, starts.along_m + share * length_m)) for share in (0, 0.5, 1)
        )
        return cls(
            ruler, Roads.of(ruler.network, ruler.network.crs, None), starts, length_m, middle, unit(last - first)
        )

    def feet(self, xy: Points, radius_m: float, directions: Points | None) -> Points:
        """The way from each point to the nearest line, of a like direction if given; NaN if there is none."""
        way = np.full(xy.shape, np.nan)
        if len(xy) and len(self.ruler.length_m):
            is_found, places = self.roads.snap(xy, radius_m, directions, MAX_DEGREES)
            way[is_found] = self.roads.xy(places) - xy[is_found]
        return way


def steady_offset_m(own: Side, other: Side, tolerance_m: float) -> Points:
    """The move that best lays one network on the other. Only the part across each road can be seen."""
    some, offset_m = slice(None, None, len(own.xy) // OFFSET_STEPS + 1), np.zeros(2)
    across = own.directions[some, ::-1] * (1, -1)
    for _ in range(OFFSET_ROUNDS):
        xy, directions = own.xy[some] + offset_m, own.directions[some]
        way = other.feet(xy, tolerance_m, directions)
        way, mirrored = (way * across).sum(1), xy - np.nan_to_num(way)
        opposite = ((mirrored + other.feet(mirrored, tolerance_m / 2, directions) - xy) * across).sum(1)
        # A line between two carriageways belongs in their middle.
        gap_m = np.where(way * opposite < -CLOSE_M, (way + opposite) / 2, way)
        seen, gap_m = across[np.isfinite(gap_m)], gap_m[np.isfinite(gap_m)]
        # The damping keeps a lone road from sliding along itself.
        damping = 1 + 0.02 * len(seen)
        offset_m += np.linalg.solve(seen.T @ seen + damping * np.eye(2), seen.T @ gap_m - damping * offset_m)
    return offset_m


def unmatched(own: Side, other: Side, offset_m: Points, tolerance_m: float) -> Flags:
    """The steps that the other network lacks, without slivers."""

    def classify(first: int) -> Indexes:
        some = slice(first, first + STEPS_AT_ONCE)
        xy, directions = own.xy[some], own.directions[some]
        way = other.feet(xy + offset_m, WIDE * tolerance_m, directions)
        gap_m = np.hypot(*way.T)
        along_m = np.abs((way * directions).sum(1))
        is_abreast = along_m <= 1.5 + 0.55 * gap_m
        rival_m, asked = gap_m.copy(), is_abreast & (gap_m > 2)
        rival_m[asked] = np.hypot(*own.feet((xy + way)[asked], WIDE * tolerance_m, directions[asked]).T)
        is_taken = rival_m < 0.8 * gap_m - 1.5
        kinds = {
            Match.past_end: ~is_abreast & (gap_m**2 - along_m**2 < CLOSE_M**2),
            Match.apart: ~is_abreast,
            Match.alongside: (rival_m < CLOSE_M) & (gap_m > tolerance_m),
            Match.twin: (rival_m < CLOSE_M) & is_taken,
            Match.beside: is_taken,
        }
        return np.select(list(kinds.values()), list(kinds), Match.firm)

    firsts = range(0, len(own.xy) + 1, STEPS_AT_ONCE)
    match = np.concatenate(list(map_in_order(classify, firsts, workers=usable_cores(), label="Matching")))
    is_lone, is_apart = match >= Match.alongside, match >= Match.past_end
    is_clear = is_apart.copy()
    is_clear[is_apart] = np.isnan(other.feet(own.xy[is_apart] + offset_m, MIN_CLEARANCE * tolerance_m, None)[:, 0])
    pairs = neighbours(own.starts.edge, own.ruler.ends)
    patches = Patches(is_lone, own.length_m, pairs)
    stands_out = (patches.total(own.length_m * is_apart) >= MIN_LENGTH_M) & (patches.total(is_clear) > 0)
    is_lone &= stands_out | (patches.total(own.length_m * ~is_apart) >= MIN_ALONGSIDE_M)
    # A twin that carries on where a line stops is a gap in a carriageway that the other network does draw.
    twins = Patches((match > Match.beside) & (match != Match.apart), own.length_m, pairs)
    is_lone |= twins.kind & (twins.total(match == Match.past_end) > 1) & (twins.length_m >= 2 * MIN_LENGTH_M)
    runs = Patches(is_lone, own.length_m, neighbours(own.starts.edge, None))
    is_fork = (runs.length_m <= FORK_M) & (runs.total(own.length_m * (match == Match.firm)) <= SCRAP_M)
    return np.asarray(is_lone | (is_fork & (runs.borders(is_lone) > 0)))


def edges_near(ruler: Ruler, xy: Points, margin_m: float) -> Indexes:
    """The edges whose bounds come near those of some points."""
    if not len(xy):
        return np.zeros(0, int)
    frame = shapely.box(*xy.min(0) - margin_m, *xy.max(0) + margin_m)
    return np.flatnonzero(shapely.intersects(shapely.envelope(ruler.network.edges.geometry.to_numpy()), frame))
