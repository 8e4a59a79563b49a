"""Positions along a network's edges, in ground metres whatever its CRS."""

from dataclasses import dataclass, replace
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadweave.geo.crs import ground_distance_m, reproject
from roadweave.geo.grid import Points
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Places, ranks
from roadweave.network.sketch import Floats, Indexes

# Edges are laid end to end on one axis, this far apart.
GAP_M = 1.0


@dataclass(frozen=True)
class Ruler:
    """A network's vertices, each with its edge's row and its position on the axis."""

    network: RoadNetwork
    vertices: Points
    owner: Indexes
    axis_m: Floats
    # For each edge.
    start_m: Floats
    length_m: Floats

    @classmethod
    def of(cls, network: RoadNetwork) -> "Ruler":
        """Measure a network."""
        xy, owner = shapely.get_coordinates(network.edges.geometry.to_numpy(), return_index=True)
        if (np.abs(np.diff(xy[:, 0]))[owner[:-1] == owner[1:]] > 180).any():  # perhaps across the antimeridian
            xy = reproject(xy, network.crs, network.crs, near_x=xy[0, 0])
        steps_m = np.where(owner[:-1] == owner[1:], ground_distance_m(xy[:-1], xy[1:], network.crs), GAP_M)
        axis_m = np.r_[0, np.cumsum(steps_m)][: len(xy)]
        start_m, end_m = axis_m[np.diff(owner, prepend=-1) != 0], axis_m[np.diff(owner, append=-1) != 0]
        return cls(network, xy, owner, axis_m, start_m, end_m - start_m)

    @cached_property
    def ends(self) -> Indexes:
        """Each edge's `u` and `v`, as rows of the nodes."""
        network = self.network
        return pd.Index(network.nodes.id).get_indexer(network.edges[["u", "v"]].to_numpy().ravel()).reshape(-1, 2)

    def at_nodes(self, rows: Indexes) -> Places:
        """Some nodes as places."""
        arm = np.zeros(len(self.network.nodes), int)
        arm[self.ends.ravel()] = np.arange(self.ends.size)
        edge, side = np.divmod(arm[rows], 2)
        return Places(edge, side * self.length_m[edge])

    @property
    def segments(self) -> Indexes:
        """The vertex at which each straight segment starts."""
        return np.flatnonzero(self.owner[:-1] == self.owner[1:])

    def on_segments(self, first: Indexes, share: Floats) -> Places:
        """The places at a share of the way along some segments."""
        axis_m = self.axis_m[first] * (1 - share) + self.axis_m[first + 1] * share
        return Places(self.owner[first], axis_m - self.start_m[self.owner[first]])

    def xy(self, places: Places) -> Points:
        """Coordinates in the network's CRS."""
        axis_m = self.start_m[places.edge] + np.clip(places.along_m, 0, self.length_m[places.edge])
        if not places.size:
            return np.zeros((0, 2))
        return np.column_stack([np.interp(axis_m, self.axis_m, axis) for axis in self.vertices.T])

    def steps(self, edges: Indexes, at_most_m: float) -> tuple[Places, Floats]:
        """The starts and lengths of equal steps along some edges."""
        counts = np.maximum(np.ceil(self.length_m[edges] / at_most_m), 1).astype(int)
        which, rank = ranks(counts)
        step_m = (self.length_m[edges] / counts)[which]
        return Places(edges[which], rank * step_m), step_m

    def split(self, starts: Places) -> RoadNetwork:
        """An edge from each start to the next or to its edge's end, with that edge's columns.

        The starts are in order, and every edge has one at 0. Edges are numbered afresh; nodes keep their ids.
        """
        network, (edge, start_m) = self.network, starts
        is_first, is_last = np.diff(edge, prepend=-1) != 0, np.diff(edge, append=-1) != 0
        end_m = np.where(is_last, self.length_m[edge], np.roll(start_m, -1))
        low, high = self.start_m[edge] + start_m, self.start_m[edge] + end_m
        first_vertex, last_vertex = np.searchsorted(self.owner, edge), np.searchsorted(self.owner, edge, "right") - 1
        before = np.where(is_first, first_vertex, np.searchsorted(self.axis_m, low, "right") - 1)
        after = np.where(is_last, last_vertex, np.searchsorted(self.axis_m, high))
        piece, rank = ranks(after - before + 1)
        xy, tips = self.vertices[before[piece] + rank], self.xy(starts)
        xy[(rank == 0) & ~is_first[piece]] = tips[~is_first]
        xy[(np.diff(piece, append=-1) != 0) & ~is_last[piece]] = tips[~is_first]
        old = network.edges.iloc[edge].reset_index(drop=True)
        new_node = network.nodes.id.to_numpy().max(initial=0) + np.cumsum(~is_first)
        edges = old.assign(
            id=np.arange(len(old)) + 1,
            u=np.where(is_first, old.u, new_node),
            v=np.where(is_last, old.v, new_node + 1),
            length_m=(end_m - start_m).round(3),
            geometry=gpd.GeoSeries(shapely.linestrings(xy, indices=piece) if len(xy) else [], crs=network.crs),
        )
        return replace(network, edges=edges).keeping(edges.id > 0)
