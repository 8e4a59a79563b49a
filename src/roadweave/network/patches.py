"""Short steps along a network, and the connected patches that steps of one kind make."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.geo.components import connected_labels
from roadweave.network.sketch import Flags, Floats, Indexes


def neighbours(edge: Indexes, ends: Indexes | None) -> Indexes:
    """The pairs of steps that touch, each both ways round: along an edge, and at the edges' `ends` if given."""
    inner = np.flatnonzero(edge[:-1] == edge[1:])
    along = np.vstack([np.c_[inner, inner + 1], np.c_[inner + 1, inner]])
    if ends is None:
        return along
    tips = np.c_[np.flatnonzero(np.diff(edge, prepend=-1)), np.flatnonzero(np.diff(edge, append=-1))]
    at_nodes = pd.DataFrame({"node": ends[edge[tips[:, 0]]].ravel(), "step": tips.ravel()})
    return np.vstack([along, at_nodes.merge(at_nodes, on="node")[["step_x", "step_y"]].to_numpy(int)])


def run_starts(edge: Indexes, kind: NDArray[Any]) -> Flags:
    """Which steps begin an edge, or differ in kind from the one before."""
    return np.asarray((np.diff(edge, prepend=-1) != 0) | (kind != np.roll(kind, 1)))


class Patches:
    """Every array has a value for each step, which is that of its patch."""

    def __init__(self, kind: NDArray[Any], length_m: Floats, pairs: Indexes) -> None:
        self.kind = kind
        is_within = kind[pairs[:, 0]] == kind[pairs[:, 1]]
        self._patch, self._borders = connected_labels(pairs[is_within], len(kind)), pairs[~is_within]
        self.length_m = self.total(length_m)

    def total(self, values: NDArray[Any]) -> Floats:
        """The sum over each patch."""
        return np.bincount(self._patch, values).astype(float)[self._patch]

    def borders(self, flagged: Flags) -> Floats:
        """How many of some steps each patch meets."""
        own, other = self._borders.T
        return self.total(np.bincount(own, flagged[other], len(flagged)))
