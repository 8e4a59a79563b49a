"""The roads that leave the scene, which stand in for hubs."""

from typing import NamedTuple

import numpy as np
import shapely

from roadweave.disaster.stretches import Reason
from roadweave.geo.components import connected_labels
from roadweave.network.entrances import RoadFinder
from roadweave.network.sketch import Indexes

# A road that ends this near the edge of the scene or the map leaves it.
EDGE_M = 25
UNOBSERVED = (Reason.outside_image.name, Reason.no_data.name)


class Exits(NamedTuple):
    """Rows of the nodes. A guessed exit is at the rim of a map that does not say whether the road goes on."""

    sure: Indexes
    guessed: Indexes


def find_exits(finder: RoadFinder) -> Exits:
    """The ends at the scene's edge; and, on the way to any beyond the observed ground, the last point in view."""
    ruler, network = finder.ruler, finder.ruler.network
    points, kind = finder.in_metres(network.nodes.geometry), network.nodes.kind.to_numpy()
    is_sure, is_guessed = kind == "boundary", np.zeros(len(kind), bool)
    if not is_sure.any():
        scene = shapely.get_parts(finder.in_metres(network.coverage))
        rims = shapely.multilinestrings(shapely.get_exterior_ring(scene[shapely.get_type_id(scene) == 3]))
        is_sure = (kind == "dead_end") & shapely.dwithin(rims, points, EDGE_M)
        xy = shapely.get_coordinates(points)
        is_guessed = (np.minimum(xy - finder.vertices_m.min(0), finder.vertices_m.max(0) - xy) <= EDGE_M).any(1)
        is_guessed &= (kind == "dead_end") | ~(is_guessed & (kind == "dead_end")).any()
    is_unobserved = network.edges.reason.isin(UNOBSERVED).to_numpy()
    beyond = connected_labels(ruler.ends[is_unobserved], len(kind))
    is_beyond, is_in_view = (
        np.isin(np.arange(len(kind)), ruler.ends[edges]) for edges in (is_unobserved, ~is_unobserved)
    )
    is_sure |= is_beyond & is_in_view & np.isin(beyond, beyond[is_sure | is_guessed])
    return Exits(np.flatnonzero(is_sure), np.flatnonzero(is_guessed & ~is_sure.any()))
