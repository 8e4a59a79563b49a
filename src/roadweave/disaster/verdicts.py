"""From the evidence at each step along the roads to its reason and confidence."""

from dataclasses import dataclass

import numpy as np

from roadweave.disaster.evidence import Evidence
from roadweave.disaster.stretches import STATUS_OF, Reason, Status, Stretches
from roadweave.inference.covers import Cover
from roadweave.network.patches import Patches, neighbours
from roadweave.network.roads import Places
from roadweave.network.sketch import Flags, Floats, Indexes

STEP_M = 3.0
BLOCKING = {Cover.water: Reason.water, Cover.debris: Reason.debris}
HIDING = {Cover.cloud: Reason.cloud, Cover.shadow: Reason.shadow, Cover.canopy: Reason.canopy}
# These may be a tree or a lorry, if they are short and lie between open stretches.
PASSING = (Reason.canopy, Reason.shadow, Reason.not_seen)


@dataclass(frozen=True)
class Thresholds:
    """Probabilities, and lengths of connected road; set on the ten pairs that docs/damage.md names."""

    road: float = 0.3
    # Of water or debris. They are low since a cut road that is called open is the worst error.
    doubt: float = 0.1
    cut: float = 0.25
    hidden: float = 0.5
    min_cut_m: float = 8.0
    min_open_beside_cut_m: float = 45.0
    max_gap_in_open_m: float = 15.0
    max_gap_in_cut_m: float = 30.0


def judge(starts: Places, length_m: Floats, ends: Indexes, evidence: Evidence, limits: Thresholds) -> Stretches:
    """A stretch for each step. `ends` has each edge's two nodes."""
    road, cover = np.nan_to_num(evidence.road), np.nan_to_num(evidence.cover)
    blocking, hiding = cover[:, list(BLOCKING)], cover[:, list(HIDING)]
    blocked, hidden = blocking.sum(1), hiding.sum(1)
    rules: list[tuple[Flags, Reason | Indexes]] = [
        (np.isnan(evidence.road), Reason.outside_image),
        (blocked > limits.cut, _likeliest(blocking, BLOCKING)),
        (blocked > limits.doubt, Reason.possible_damage),
        (hidden > limits.hidden, _likeliest(hiding, HIDING)),
        (road > limits.road, Reason.road_seen),
    ]
    reason = np.select([rule for rule, _ in rules], [why for _, why in rules], Reason.not_seen)
    reason = _tidied(reason, length_m, neighbours(starts.edge, ends), limits)
    clear = road * cover[:, Cover.nothing]
    confidence = np.choose(STATUS_OF[reason], [clear, blocked, 1 - np.maximum(clear, blocked)])
    return Stretches(*starts, length_m, reason, np.clip(confidence, 0, 1))


def _likeliest(chances: Floats, reasons: dict[Cover, Reason]) -> Indexes:
    return np.array(list(reasons.values()))[chances.argmax(1)]


def _tidied(reason: Indexes, length_m: Floats, pairs: Indexes, limits: Thresholds) -> Indexes:
    """Specks take their surroundings' status. No evidence of damage is ever overruled by `open`."""
    patches, by_open, by_cut = _patches(reason, length_m, pairs)
    is_passing = (patches.total(~np.isin(reason, PASSING)) == 0) & (patches.length_m <= limits.max_gap_in_open_m)
    reason = np.where(is_passing & (by_open > 0) & (by_cut == 0), Reason.road_seen, reason)

    patches, *_ = _patches(reason, length_m, pairs)
    is_speck = (patches.kind == Status.cut) & (patches.length_m < limits.min_cut_m)
    is_islet = (patches.kind == Status.open) & (patches.length_m < limits.min_open_beside_cut_m)
    is_islet &= patches.borders(np.isin(reason, [*BLOCKING.values(), Reason.possible_damage])) > 0
    reason = np.where(is_speck | is_islet, Reason.possible_damage, reason)

    patches, by_open, by_cut = _patches(reason, length_m, pairs)
    is_gap = (patches.kind == Status.unknown) & (patches.length_m <= limits.max_gap_in_cut_m)
    is_in_view = patches.total(np.isin(reason, [Reason.outside_image, Reason.cloud])) == 0
    cause = np.where(2 * patches.borders(reason == Reason.debris) > by_cut, Reason.debris, Reason.water)
    return np.where(is_gap & is_in_view & (by_open == 0) & (by_cut > 1), cause, reason)


def _patches(reason: Indexes, length_m: Floats, pairs: Indexes) -> tuple[Patches, Floats, Floats]:
    """Of one status each; and how often each meets open road, and cut road."""
    patches = Patches(STATUS_OF[reason], length_m, pairs)
    return patches, patches.borders(patches.kind == Status.open), patches.borders(patches.kind == Status.cut)
