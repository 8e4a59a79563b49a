"""Which new roads matter most."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from roadweave.geo.cells import CellIndex
from roadweave.geo.components import connected_labels, shortest_links
from roadweave.geo.grid import Points, Window
from roadweave.network.road_network import RoadNetwork
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Floats, Indexes

# Routes are followed this far, so a longer detour, or none at all, counts as this long.
MAX_ROUTE_M = 3000
# Each of a road's joins is paired with so many others.
PARTNERS = 6
PAIRS_AT_ONCE = 256


def ranked(network: RoadNetwork) -> RoadNetwork:
    """With `rank` and `detour_saved_m` on the new edges of a network in metres.

    A new road is the new edges that meet away from the map. It scores its length plus the longest detour that it
    saves between two of its joins, times its mean confidence.
    """
    edges, ends, count = network.edges, Ruler.of(network).ends, len(network.nodes)
    is_new, length_m = (edges.change == "new").to_numpy(bool), edges.length_m.to_numpy()
    is_join = np.isin(ends[is_new], ends[~is_new])
    own_ends = np.where(is_join, count + np.arange(is_join.size).reshape(-1, 2), ends[is_new])
    road = np.unique(connected_labels(own_ends, count + is_join.size)[own_ends[:, 0]], return_inverse=True)[1]
    joins = np.unique(np.c_[road.repeat(2), ends[is_new].ravel()][is_join.ravel()], axis=0)
    pairs = np.vstack([np.c_[joins[:-step], joins[step:]] for step in range(1, PARTNERS + 1)])
    pairs, xy = pairs[pairs[:, 0] == pairs[:, 2]], shapely.get_coordinates(network.nodes.geometry.to_numpy())
    by_map_m, by_new_m = (
        _routes_m(shortest_links(ends[kept], length_m[kept], count), xy, pairs[:, 1::2]) for kept in (~is_new, is_new)
    )
    road_m = np.bincount(road, length_m[is_new])
    saved_m = np.zeros(len(road_m))
    np.maximum.at(saved_m, pairs[:, 0], by_map_m - by_new_m)
    confidence = np.bincount(road, (edges.confidence.fillna(1) * length_m)[is_new]) / np.maximum(road_m, 1e-9)
    rank = np.argsort(np.argsort(-(road_m + saved_m) * confidence, kind="stable")) + 1
    columns = pd.DataFrame({"rank": rank[road], "detour_saved_m": saved_m[road].round(1)}, edges.index[is_new])
    return replace(network, edges=edges.join(columns)[[*edges.columns.drop("geometry"), *columns, "geometry"]])


def _routes_m(graph: csr_array, xy: Points, pairs: Indexes) -> Floats:
    """Between pairs of nodes. Each is searched in its own neighbourhood, so that time does not grow with the map."""
    lengths_m, nodes = np.empty(len(pairs)), CellIndex(xy, MAX_ROUTE_M)
    for group in CellIndex(xy[pairs[:, 0]], MAX_ROUTE_M).groups():
        near = np.union1d(nodes.near(Window.around(xy[pairs[group, 0]]).grown(MAX_ROUTE_M)), pairs[group])
        part = graph[near][:, near]
        for some in np.array_split(group, len(group) // PAIRS_AT_ONCE + 1):
            first, second = np.searchsorted(near, pairs[some]).T
            sources, row = np.unique(first, return_inverse=True)
            lengths_m[some] = dijkstra(part, indices=sources, limit=MAX_ROUTE_M)[row, second]
    return np.minimum(lengths_m, MAX_ROUTE_M)
