"""From the evidence at each step along the roads to its reason and confidence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.disaster.evidence import Evidence
from roadweave.disaster.stretches import STATUS_OF, Reason, Status, Stretches
from roadweave.geo.components import connected_labels
from roadweave.inference.covers import Cover
from roadweave.network.roads import Places
from roadweave.network.sketch import Flags, Floats, Indexes

STEP_M = 3.0
BLOCKING = {Cover.water: Reason.water, Cover.debris: Reason.debris}
HIDING = {Cover.cloud: Reason.cloud, Cover.shadow: Reason.shadow, Cover.canopy: Reason.canopy}
# These may be a tree or a lorry, if they are short and lie between open stretches.
PASSING = (Reason.canopy, Reason.shadow, Reason.not_seen)


@dataclass(frozen=True)
class Thresholds:
    """Probabilities, and lengths of connected road."""

    road: float = 0.3
    # Of water or debris: enough for doubt, for a cut, and for a cut although something like a road is seen.
    doubt: float = 0.3
    cut: float = 0.5
    cut_over_road: float = 0.7
    hidden: float = 0.5
    min_cut_m: float = 8.0
    min_open_beside_cut_m: float = 15.0
    max_gap_in_open_m: float = 15.0
    max_gap_in_cut_m: float = 30.0


def judge(starts: Places, length_m: Floats, ends: Indexes, evidence: Evidence, limits: Thresholds) -> Stretches:
    """A stretch for each step. `ends` has each edge's two nodes."""
    road, cover = np.nan_to_num(evidence.road), np.nan_to_num(evidence.cover)
    blocking, hiding = cover[:, list(BLOCKING)], cover[:, list(HIDING)]
    blocked, hidden, is_road = blocking.sum(1), hiding.sum(1), road > limits.road
    rules: list[tuple[Flags, Reason | Indexes]] = [
        (np.isnan(evidence.road), Reason.outside_image),
        (blocked > np.where(is_road, limits.cut_over_road, limits.cut), _likeliest(blocking, BLOCKING)),
        (blocked > limits.doubt, Reason.possible_damage),
        (hidden > limits.hidden, _likeliest(hiding, HIDING)),
        (is_road, Reason.road_seen),
    ]
    reason = np.select([rule for rule, _ in rules], [why for _, why in rules], Reason.not_seen)
    reason = _tidied(reason, length_m, _neighbours(starts.edge, ends), limits)
    clear = road * cover[:, Cover.nothing]
    confidence = np.choose(STATUS_OF[reason], [clear, blocked, 1 - np.maximum(clear, blocked)])
    return Stretches(*starts, length_m, reason, np.clip(confidence, 0, 1))


def _likeliest(chances: Floats, reasons: dict[Cover, Reason]) -> Indexes:
    return np.array(list(reasons.values()))[chances.argmax(1)]


def _neighbours(edge: Indexes, ends: Indexes) -> Indexes:
    """The pairs of steps that touch, along an edge or at a node, each both ways round."""
    inner = np.flatnonzero(edge[:-1] == edge[1:])
    tips = np.c_[np.flatnonzero(np.diff(edge, prepend=-1)), np.flatnonzero(np.diff(edge, append=-1))]
    at_nodes = pd.DataFrame({"node": ends.ravel(), "step": tips.ravel()})
    meeting = at_nodes.merge(at_nodes, on="node")[["step_x", "step_y"]].to_numpy(int)
    return np.vstack([np.c_[inner, inner + 1], np.c_[inner + 1, inner], meeting])


class _Patches:
    """Connected runs of one status. Every array has a value for each step, which is that of its patch."""

    def __init__(self, reason: Indexes, length_m: Floats, pairs: Indexes) -> None:
        self.status = STATUS_OF[reason]
        is_within = self.status[pairs[:, 0]] == self.status[pairs[:, 1]]
        self._patch, self._borders = connected_labels(pairs[is_within], len(reason)), pairs[~is_within]
        self.length_m = self.total(length_m)

    def total(self, values: NDArray[Any]) -> Floats:
        """The sum over each patch."""
        return np.bincount(self._patch, values).astype(float)[self._patch]

    def borders(self, flagged: Flags) -> Floats:
        """How many of some steps each patch meets."""
        own, other = self._borders.T
        return self.total(np.bincount(own, flagged[other], len(flagged)))


def _tidied(reason: Indexes, length_m: Floats, pairs: Indexes, limits: Thresholds) -> Indexes:
    """Specks take their surroundings' status. No evidence of damage is ever overruled by `open`."""
    patches = _Patches(reason, length_m, pairs)
    is_speck = (patches.status == Status.cut) & (patches.length_m < limits.min_cut_m)
    is_islet = (patches.status == Status.open) & (patches.length_m < limits.min_open_beside_cut_m)
    is_islet &= patches.borders(np.isin(reason, [*BLOCKING.values(), Reason.possible_damage])) > 0
    reason = np.where(is_speck | is_islet, Reason.possible_damage, reason)

    patches = _Patches(reason, length_m, pairs)
    is_gap, by_open, by_cut = (
        patches.status == Status.unknown,
        *(patches.borders(patches.status == one) for one in (Status.open, Status.cut)),
    )
    is_passing = patches.total(~np.isin(reason, PASSING)) == 0
    opens = is_gap & is_passing & (by_open > 0) & (by_cut == 0) & (patches.length_m <= limits.max_gap_in_open_m)
    is_in_view = patches.total(np.isin(reason, [Reason.outside_image, Reason.cloud])) == 0
    closes = is_gap & is_in_view & (by_open == 0) & (by_cut > 1) & (patches.length_m <= limits.max_gap_in_cut_m)
    cause = np.where(2 * patches.borders(reason == Reason.debris) > by_cut, Reason.debris, Reason.water)
    return np.select([opens, closes], [Reason.road_seen, cause], reason)
