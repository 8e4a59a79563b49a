"""Distances over a damaged network: before, at best and at worst."""

from enum import IntEnum

import numpy as np
from scipy.sparse.csgraph import dijkstra

from roadweave.disaster.stretches import Status
from roadweave.geo.components import connected_labels, shortest_links
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Floats, Indexes

Case = IntEnum("Case", ["before_m", "after_best_m", "after_worst_m"], start=0)
PASSABLE = {
    Case.before_m: [*Status],
    Case.after_best_m: [Status.open, Status.unknown],
    Case.after_worst_m: [Status.open],
}
# A point this near a node is at it, so that it can leave by any road there.
AT_NODE_M = 0.05


class Routes:
    """A network with a vertex at each node, in their order, and at some more points. Every road is two-way."""

    def __init__(self, ruler: Ruler, status: Indexes, points: Places) -> None:
        node_count, every = len(ruler.network.nodes), np.arange(len(status))
        at_start, at_end = points.along_m < AT_NODE_M, points.along_m > ruler.length_m[points.edge] - AT_NODE_M
        is_inner = ~at_start & ~at_end
        axis_m = ruler.start_m[points.edge] + points.along_m
        inner_m, first, inner = np.unique(axis_m[is_inner].round(3), return_index=True, return_inverse=True)
        # Each point's vertex.
        self.vertex = ruler.ends[points.edge, at_end.astype(int)]
        self.vertex[is_inner] = node_count + inner
        self.size = node_count + len(inner_m)
        edge = np.r_[every, points.edge[is_inner][first], every]
        stop_m = np.r_[ruler.start_m, inner_m, ruler.start_m + ruler.length_m]
        stop = np.r_[ruler.ends[:, 0], np.arange(node_count, self.size), ruler.ends[:, 1]]
        order = np.argsort(stop_m, kind="stable")
        steps = np.c_[order[:-1], order[1:]][edge[order[:-1]] == edge[order[1:]]]
        links, length_m = stop[steps], stop_m[steps[:, 1]] - stop_m[steps[:, 0]]
        usable = {case: np.isin(status[edge[steps[:, 0]]], PASSABLE[case]) for case in Case}
        self._links = {case: links[kept] for case, kept in usable.items()}
        self._graphs = {case: shortest_links(links[kept], length_m[kept], self.size) for case, kept in usable.items()}

    def distances_m(self, case: Case, sources: Indexes) -> Floats:
        """From the nearest of some vertices to each."""
        if not len(sources):
            return np.full(self.size, np.inf)
        return np.asarray(dijkstra(self._graphs[case], indices=np.unique(sources), min_only=True))

    def pieces(self, case: Case) -> Indexes:
        """The connected piece that each vertex is in."""
        return connected_labels(self._links[case], self.size)
