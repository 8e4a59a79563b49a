"""New roads, tied into the map."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadweave.geo.grid import Points
from roadweave.network.entrances import RoadFinder, Shapes
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Flags, Floats, Indexes

# A join this near a node of the map, or another join, is made there.
SAME_NODE_M = 6.0


def joined(known: RoadNetwork, found: RoadNetwork, offset_m: Points, tolerance_m: float, reach_m: float) -> RoadNetwork:
    """The map with the `new` edges of `found`; both are in metres.

    A new road joins where it met a matched road, or stops within the tolerance of one. Bridges gain no junction.
    """
    is_new = (found.edges.change == "new").to_numpy(bool)
    ends = Ruler.of(found).ends
    new_degree, old_degree = (
        np.bincount(ends[edges].ravel(), minlength=len(found.nodes)) for edges in (is_new, ~is_new)
    )
    is_loose = (found.nodes.kind == "dead_end").to_numpy(bool)
    tips = np.flatnonzero((new_degree > 0) & ((old_degree > 0) | is_loose))
    # For each node of `found`, its position and its id in the result.
    xy, ids = shapely.get_coordinates(found.nodes.geometry.to_numpy()), -1 - np.arange(len(found.nodes))
    move_m = np.zeros(len(xy))
    if len(tips) and len(known.edges):
        ruler = Ruler.of(known)
        points = gpd.GeoSeries(shapely.points(xy[tips] + offset_m), crs=found.crs)
        owner, at, gap_m = RoadFinder(ruler, scrap_margin_m=0).entrances(points, reach_m)
        along_m, length_m = at.along_m, ruler.length_m[at.edge]
        is_at_node = np.minimum(along_m, length_m - along_m) < SAME_NODE_M
        is_bridge = known.edges.bridge.fillna(False).to_numpy(bool)[at.edge]
        kept = ((gap_m[owner] <= tolerance_m) | ~is_loose[tips[owner]]) & (is_at_node | ~is_bridge)
        known, node_ids = _with_nodes(ruler, at.take(kept), is_at_node[kept])
        tips = tips[owner[kept]]
        targets = shapely.get_coordinates(known.nodes.set_index("id").geometry.loc[node_ids].to_numpy())
        move_m[tips], ids[tips] = np.hypot(*(targets - xy[tips]).T), node_ids
        xy[tips] = targets
    new, ends = found.edges[is_new], ends[is_new]
    lines = _rerouted(new.geometry.to_numpy(), xy[ends], move_m[ends])
    new = new.assign(u=ids[ends[:, 0]], v=ids[ends[:, 1]], geometry=gpd.GeoSeries(lines, new.index, found.crs))
    edges = pd.concat([known.edges, new[(new.u != new.v) | (new.length > 4 * SAME_NODE_M)]], ignore_index=True)
    columns = {name: edges[name] for name in edges.columns.drop(["id", "u", "v", "length_m", "geometry"])}
    network = RoadNetwork.from_joined_lines(
        edges.geometry.to_numpy(), edges[["u", "v"]].to_numpy(), found.crs, **columns
    )
    leaving = found.nodes.geometry[found.nodes.kind == "boundary"].to_wkb()
    nodes = network.nodes.assign(
        kind=network.nodes.kind.mask(network.nodes.geometry.to_wkb().isin(leaving), "boundary")
    )
    return replace(network, nodes=nodes, coverage=found.coverage)


def _with_nodes(ruler: Ruler, at: Places, is_at_node: Flags) -> tuple[RoadNetwork, Indexes]:
    """A network split at some places, and the id of the node at each."""
    edges, inner = ruler.network.edges, np.flatnonzero(~is_at_node)
    ids = np.where(2 * at.along_m < ruler.length_m[at.edge], edges.u.to_numpy()[at.edge], edges.v.to_numpy()[at.edge])
    inner = inner[np.lexsort((at.along_m[inner], at.edge[inner]))]
    is_first = np.diff(ruler.start_m[at.edge[inner]] + at.along_m[inner], prepend=-np.inf) > SAME_NODE_M
    cuts, every = at.take(inner[is_first]), np.arange(len(edges))
    edge, along_m = np.r_[every, cuts.edge], np.r_[0.0 * every, cuts.along_m]
    order = np.lexsort((along_m, edge))
    network = ruler.split(Places(edge[order], along_m[order]))
    ids[inner] = network.edges.u.to_numpy()[order >= len(every)][np.cumsum(is_first) - 1]
    return network, ids


def _rerouted(lines: Shapes, tips: Points, move_m: Floats) -> Shapes:
    """With new ends, as (lines, 2, 2). The vertices near an end that moved are dropped, or the line would hook back."""
    if not len(lines):
        return lines
    xy, owner = shapely.get_coordinates(lines, return_index=True)
    is_first, is_last = np.diff(owner, prepend=-1) != 0, np.diff(owner, append=-1) != 0
    from_start_m, from_end_m = (np.hypot(*(xy - xy[is_tip][owner]).T) for is_tip in (is_first, is_last))
    kept = is_first | is_last | ((from_start_m >= 1.5 * move_m[owner, 0]) & (from_end_m >= 1.5 * move_m[owner, 1]))
    xy[is_first], xy[is_last] = tips[:, 0], tips[:, 1]
    return np.asarray(shapely.linestrings(xy[kept], indices=owner[kept]))
