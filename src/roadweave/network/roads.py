"""A network for measuring and matching: in metres, with one edge from each junction or end to the next."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from roadweave.geo.components import connected_labels, shortest_links
from roadweave.geo.crs import reproject
from roadweave.geo.grid import Points
from roadweave.network.road_network import RoadNetwork
from roadweave.network.sketch import Chains, Flags, Floats, Indexes, trace_chains, unit


class Places(NamedTuple):
    """Points on a network, each as an edge and a distance from its start."""

    edge: Indexes
    along_m: Floats

    def take(self, chosen: Indexes | Flags | slice) -> "Places":
        """Some of the points."""
        return Places(self.edge[chosen], self.along_m[chosen])

    @property
    def size(self) -> int:
        """The number of points."""
        return len(self.edge)


@dataclass(frozen=True)
class Roads:
    """Undirected edges that do not depend on how the lines were split."""

    chains: Chains

    @classmethod
    def of(cls, network: RoadNetwork, crs: CRS | None, area: shapely.Geometry | None) -> "Roads":
        """Project a network to a metric CRS, and clip it to an area in that CRS."""
        xy, edge = shapely.get_coordinates(network.edges.geometry.to_numpy(), return_index=True)
        xy = reproject(xy, network.crs, crs)
        node_ids, nodes = np.unique(network.edges[["u", "v"]].to_numpy(), return_inverse=True)
        vertex = len(node_ids) + np.arange(len(xy))
        vertex[np.diff(edge, prepend=-1) != 0], vertex[np.diff(edge, append=-1) != 0] = nodes.reshape(-1, 2).T
        points = np.zeros((len(node_ids) + len(xy), 2))
        points[vertex] = xy
        links = np.c_[vertex[:-1], vertex[1:]][edge[:-1] == edge[1:]]
        if area is not None:
            points, links = _clip(points, links, area)
        # Numbered by position, which settles where a ring starts.
        order = np.lexsort(points.T)
        points, links = points[order], np.argsort(order)[links]
        return cls(trace_chains(points, links, np.bincount(links.ravel(), minlength=len(points)) != 2))

    @property
    def length_m(self) -> Floats:
        """The length of each edge."""
        return self.chains.length_m

    @cached_property
    def ends(self) -> Indexes:
        """Each edge's two nodes, numbered from 0."""
        return np.unique(self.chains.ends, return_inverse=True)[1].reshape(-1, 2)

    @cached_property
    def degree(self) -> Indexes:
        """The number of edge ends at each node."""
        return np.bincount(self.ends.ravel())

    @cached_property
    def nodes(self) -> Places:
        """Each node as a place."""
        edge, side = np.divmod(np.unique(self.ends, return_index=True)[1], 2)
        return Places(edge, side * self.length_m[edge])

    @cached_property
    def part_of_edge(self) -> Indexes:
        """The connected part that each edge is in."""
        return connected_labels(self.ends, len(self.degree))[self.ends[:, 0]]

    def xy(self, places: Places) -> Points:
        """The coordinates of places."""
        return self.chains.point_along(2 * places.edge, np.maximum(places.along_m, 0))

    def directions(self, places: Places) -> Points:
        """The road's direction at places, over a metre each way."""
        behind, ahead = (self.xy(Places(places.edge, places.along_m + step_m)) for step_m in (-1, 1))
        return unit(ahead - behind)

    def courses(self, places: Places) -> Points:
        """The direction of the very segment that each place lies on."""
        chains = self.chains
        first, last = chains.end_entries[places.edge].T
        entry = np.searchsorted(chains.distance_m, chains.distance_m[first] + places.along_m).clip(first + 1, last)
        return unit(chains.points[entry] - chains.points[entry - 1])

    def nodes_and_between(self, pieces: Indexes) -> Places:
        """The nodes, and the points that divide each edge into its number of equal pieces."""
        edge, rank = ranks(np.maximum(pieces - 1, 0))
        between_m = (rank + 1) * self.length_m[edge] / pieces[edge]
        return Places(np.r_[self.nodes.edge, edge], np.r_[self.nodes.along_m, between_m])

    def middles(self, pieces: Indexes) -> Places:
        """The middles of each edge's equal pieces."""
        edge, rank = ranks(pieces)
        return Places(edge, (rank + 0.5) * self.length_m[edge] / pieces[edge])

    def pieces(self, about_m: float, *, at_most: bool = False) -> Indexes:
        """For each edge, the number of equal pieces of about, or at most, a length."""
        # The slack keeps an edge of exactly 100 m from getting a third piece by rounding error.
        share = self.length_m / about_m - 1e-6
        return np.asarray(np.ceil(share) if at_most else np.rint(share), int)

    def snap(
        self, xy: Points, radius_m: float, directions: Points | None = None, max_degrees: float = 90
    ) -> tuple[Flags, Places]:
        """Which points have a road within a radius, optionally of a like direction, and the nearest place on it."""
        chains, (entry, tree) = self.chains, self._segments
        boxes = shapely.box(*(xy - radius_m).T, *(xy + radius_m).T)
        point, segment = tree.query(boxes)
        start, stop = (chains.points[entry[segment] + step] for step in (0, 1))
        course = unit(stop - start)
        along_m = np.clip(((xy[point] - start) * course).sum(1), 0, np.hypot(*(stop - start).T))
        gap_m = np.hypot(*(start + course * along_m[:, None] - xy[point]).T)
        fits = gap_m <= radius_m
        if directions is not None:
            fits &= np.abs((course * directions[point]).sum(1)) >= np.cos(np.radians(max_degrees))
        order = np.flatnonzero(fits)[np.argsort(gap_m[fits], kind="stable")]
        snapped, first = np.unique(point[order], return_index=True)
        best = entry[segment[order[first]]]
        edge = chains.owner[best]
        from_start_m = chains.distance_m[best] - chains.distance_m[chains.offsets[edge]] + along_m[order[first]]
        return np.isin(np.arange(len(xy)), snapped), Places(edge, from_start_m)

    def path_lengths_m(self, sources: Places, targets: Places, limit_m: float = np.inf) -> Floats:
        """Shortest paths as (sources, targets). Only nodes are searched; the stretches at each end are added after."""
        starts, start_of = np.unique(self.ends[sources.edge], return_inverse=True)
        stops, stop_of = np.unique(self.ends[targets.edge], return_inverse=True)
        between_m = dijkstra(self._graph, indices=starts, limit=limit_m)[:, stops].astype(np.float32)
        to_stops_m = self._through_either_end(between_m, start_of, sources)
        lengths_m = self._through_either_end(np.ascontiguousarray(to_stops_m.T), stop_of, targets)
        target, source = np.nonzero(targets.edge[:, None] == sources.edge)
        np.minimum.at(lengths_m, (target, source), np.abs(targets.along_m[target] - sources.along_m[source]))
        return lengths_m.T

    def cheapest_arms(self, cost: Floats) -> tuple[Indexes, Indexes]:
        """For each ordered pair of neighbouring nodes, the arm of the cheapest edge between them, and the pair."""
        arms = np.argsort(cost.repeat(2), kind="stable")
        pairs = self.ends.ravel()[np.c_[arms, arms ^ 1]]
        first = np.unique(pairs @ (len(self.degree), 1), return_index=True)[1]
        return arms[first], pairs[first]

    def _through_either_end(self, from_nodes_m: Floats, rows: Indexes, places: Places) -> Floats:
        first, last = rows.reshape(-1, 2).T
        by_first, by_last = from_nodes_m[first], from_nodes_m[last]
        by_first += places.along_m.astype(np.float32)[:, None]
        by_last += (self.length_m[places.edge] - places.along_m).astype(np.float32)[:, None]
        return np.minimum(by_first, by_last, out=by_first)

    @cached_property
    def _graph(self) -> csr_array:
        return shortest_links(self.ends, self.length_m, len(self.degree))

    @cached_property
    def _segments(self) -> tuple[Indexes, shapely.STRtree]:
        """The entry of `chains.vertices` at which each straight segment starts, and an index of them."""
        chains = self.chains
        entry = np.flatnonzero(chains.owner[:-1] == chains.owner[1:])
        return entry, shapely.STRtree(shapely.linestrings(chains.points[entry[:, None] + (0, 1)]))


def ranks(counts: Indexes) -> tuple[Indexes, Indexes]:
    """For groups of these sizes, each member's group and its rank there."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def _clip(xy: Points, links: Indexes, area: shapely.Geometry) -> tuple[Points, Indexes]:
    """The parts of links inside an area; a cut end is a new vertex."""
    segments = shapely.linestrings(xy[links])
    shapely.prepare(area)
    inside = shapely.covers(area, segments)
    crossing = np.flatnonzero(~inside & shapely.intersects(area, segments))
    parts, owner = shapely.get_parts(shapely.intersection(segments[crossing], area), return_index=True)
    parts, whole = parts[shapely.length(parts) > 0], links[crossing[owner[shapely.length(parts) > 0]]]
    tips = shapely.get_coordinates(shapely.get_point(parts[:, None], [0, -1]).ravel()).reshape(-1, 2, 2)
    cut = len(xy) + np.arange(2 * len(parts)).reshape(-1, 2)
    for kept in whole.T:
        cut = np.where((tips == xy[kept, None]).all(2), kept[:, None], cut)
    return np.vstack([xy, tips.reshape(-1, 2)]), np.vstack([links[inside], cut])
