"""Scores that ask only whether the other network is near: TR2RM's two correctnesses and RoadTracer's vertices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from shapely.ops import substring

from roadweave.geo.grid import Points
from roadweave.network.roads import Roads
from roadweave.network.sketch import Flags, Floats, Indexes

BUFFER_M = 10
# Lengths within the buffer are added up in pieces of at most this.
PIECE_M = 2
# RoadTracer's step: 20 pixels of 0.6 m.
VERTEX_SPACING_M = 12


def _near(points: Points, others: Points) -> Flags:
    return np.isfinite(KDTree(others, balanced_tree=False).query(points, distance_upper_bound=BUFFER_M, workers=-1)[0])


class Cover(NamedTuple):
    """A network in short pieces, and which of them lie within the buffer of another."""

    roads: Roads
    edge: Indexes
    middle_m: Floats
    length_m: Floats
    near: Flags

    @classmethod
    def of(cls, roads: Roads, other: Roads) -> "Cover":
        """Judge each piece by its middle."""
        pieces = roads.pieces(PIECE_M, at_most=True)
        middles = roads.middles(pieces)
        others = other.xy(other.nodes_and_between(other.pieces(PIECE_M, at_most=True)))
        return cls(
            roads, *middles, roads.length_m[middles.edge] / pieces[middles.edge], _near(roads.xy(middles), others)
        )

    @property
    def share(self) -> float:
        """The share of the length that is near."""
        return float(np.average(self.near, weights=self.length_m)) if len(self.near) else 0.0

    def stretches(self, *, near: bool) -> NDArray[np.object_]:
        """The runs of near, or of far, pieces as lines."""
        opens = (np.diff(self.edge, prepend=-1) != 0) | (self.near != np.roll(self.near, 1))
        first, last = (
            np.flatnonzero(opens & (self.near == near)),
            np.flatnonzero(np.roll(opens, -1) & (self.near == near)),
        )
        start_m, stop_m = self.middle_m[first] - self.length_m[first] / 2, self.middle_m[last] + self.length_m[last] / 2
        lines = self.roads.chains.lines()[self.edge[first]]
        return np.array([substring(*run) for run in zip(lines, start_m.clip(0), stop_m, strict=True)], object)


def junction_share(roads: Roads, other: Roads) -> float | None:
    """The share of junctions with one of equal degree nearby in the other network; None if neither has any."""
    degrees = roads.degree[roads.degree > 2]
    if not len(degrees):
        return 0.0 if (other.degree > 2).any() else None
    here, there = roads.xy(roads.nodes), other.xy(other.nodes)
    found = sum(
        _near(here[roads.degree == degree], there[other.degree == degree]).sum() for degree in np.unique(degrees)
    )
    return float(found / len(degrees))


def vertex_share(roads: Roads, other: Roads) -> float:
    """The share of vertices, a RoadTracer step apart, with one of the other network's nearby."""
    here, there = (one.xy(one.nodes_and_between(one.pieces(VERTEX_SPACING_M, at_most=True))) for one in (roads, other))
    return float(_near(here, there).mean()) if len(here) else 0.0
