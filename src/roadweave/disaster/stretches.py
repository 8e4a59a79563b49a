"""Reasons, the statuses that they imply, and a network split where the status changes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyproj import CRS

from roadweave.network.patches import run_starts
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Floats, Indexes

Status = IntEnum("Status", ["open", "cut", "unknown"], start=0)


class Reason(IntEnum):
    """Why a stretch has its status; docs/damage.md explains each."""

    road_seen = 0
    outside_hazard = 1
    water = 2
    debris = 3
    inside_hazard = 4
    cloud = 5
    shadow = 6
    canopy = 7
    not_seen = 8
    possible_damage = 9
    outside_image = 10
    bridge = 11
    no_data = 12


STATUS_OF = np.full(len(Reason), Status.unknown)
STATUS_OF[[Reason.road_seen, Reason.outside_hazard]] = Status.open
STATUS_OF[[Reason.water, Reason.debris, Reason.inside_hazard]] = Status.cut


class Stretches(NamedTuple):
    """Pieces that cover some edges whole, each edge's together and in order."""

    edge: Indexes
    start_m: Floats
    length_m: Floats
    reason: Indexes
    # NaN where the evidence has none.
    confidence: Floats

    @classmethod
    def concat(cls, parts: Sequence["Stretches"]) -> "Stretches":
        """Several edges' stretches, in the edges' order."""
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))

    def merged(self) -> "Stretches":
        """With neighbours of one status joined, under the reason that holds for most of their length."""
        is_start = run_starts(self.edge, STATUS_OF[self.reason])
        run, count, weight = np.cumsum(is_start) - 1, int(is_start.sum()), self.length_m + 1e-9
        by_reason = np.bincount(run * len(Reason) + self.reason, weight, count * len(Reason)).reshape(-1, len(Reason))
        confidence = np.bincount(run, weight * self.confidence, count) / by_reason.sum(1)
        length_m = np.bincount(run, self.length_m, count).astype(float)
        return Stretches(self.edge[is_start], self.start_m[is_start], length_m, by_reason.argmax(1), confidence)


class Survey(NamedTuple):
    """Evidence that has been checked: its roads' CRS, its files, what to record of it, and the long work."""

    crs: CRS | None
    paths: list[Path]
    provenance: dict[str, Any]
    run: Callable[[], tuple[Ruler, Stretches]]


def with_status(ruler: Ruler, stretches: Stretches) -> RoadNetwork:
    """The network, split where the status changes."""
    runs = stretches.merged()
    network = ruler.split(Places(runs.edge, runs.start_m))
    edges = network.edges.assign(
        status=np.array([status.name for status in Status])[STATUS_OF[runs.reason]],
        status_confidence=runs.confidence.round(3),
        reason=np.array([reason.name for reason in Reason])[runs.reason],
        repair_rank=None,
    )
    return replace(network, edges=edges[[*edges.columns.drop("geometry"), "geometry"]]).typed()
