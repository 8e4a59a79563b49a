"""Plain lines, which join where they share a vertex or where an end lies on another line."""

import logging

import geopandas as gpd
import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from roadweave.geo.components import connected_labels
from roadweave.geo.crs import metric_crs, reproject
from roadweave.geo.grid import Points
from roadweave.geo.vectors import require_on_earth
from roadweave.maps.tags import tags_of
from roadweave.maps.ways import Ways
from roadweave.network.sketch import Indexes

log = logging.getLogger(__name__)

# Degrees rounded to six decimals move a point by up to 8 cm.
TOUCH_M = 0.1


def ways_of(table: gpd.GeoDataFrame, name: str) -> Ways:
    """The lines of a table, whatever else it holds."""
    require_on_earth(table.geometry, name)
    members, row = shapely.get_parts(table.geometry.to_numpy(), return_index=True)
    parts, member = shapely.get_parts(members, return_index=True)  # a collection may hold multi-lines
    is_line = shapely.get_dimensions(parts) == 1
    if unused := len(table) - len(np.unique(row[member][is_line])):
        log.warning("%s: %d of %d features hold no valid line and are left out.", name, unused, len(table))
    xy, part = shapely.get_coordinates(parts[is_line], return_index=True)
    # Sorted, so that vertices are numbered alike however the lines are split or ordered.
    places, vertex = np.unique(xy @ (1, 1j), return_inverse=True)
    xy = np.c_[places.real, places.imag]
    xy_m = reproject(xy, table.crs, metric_crs(xy, table.crs, name))
    spot = connected_labels(KDTree(xy_m).query_pairs(TOUCH_M, output_type="ndarray"), len(xy))
    vertex = np.unique(spot, return_index=True)[1][spot][vertex]
    within = (part[:-1] == part[1:]) & (vertex[:-1] != vertex[1:])
    segments = np.c_[vertex[:-1], vertex[1:]][within]
    ends = np.unique(vertex[(np.diff(part, prepend=-1) != 0) | (np.diff(part, append=-1) != 0)])
    source = np.arange(len(segments))
    for _ in range(2):  # the first cuts can show where one line runs along another
        segments, piece_of = _split_where_touched(xy_m, segments, ends)
        source = source[piece_of]
    return Ways(xy, table.crs, segments, row[member][is_line][part[1:][within]][source], tags_of(table))


def _split_where_touched(xy_m: Points, segments: Indexes, ends: Indexes) -> tuple[Indexes, Indexes]:
    """Segments cut where an end touches them or another runs along them, and the segment that each piece came from."""
    lines, points = shapely.linestrings(xy_m[segments]), shapely.points(xy_m)
    tip, touched = shapely.STRtree(lines).query(points, "dwithin", TOUCH_M)
    touches = csr_array((np.ones(len(tip), bool), (tip, touched)), shape=(len(xy_m), len(segments)))
    overlapping, overlapped = (touches[segments[:, 0]] * touches[segments[:, 1]]).nonzero()
    at_end = np.isin(tip, ends)
    tip, touched = np.r_[tip[at_end], segments[overlapping].ravel()], np.r_[touched[at_end], overlapped.repeat(2)]
    foreign = (segments[touched] != tip[:, None]).all(1)
    tip, touched = tip[foreign], touched[foreign]
    every = np.arange(len(segments))
    source, vertex = np.r_[every, touched, every], np.r_[segments[:, 0], tip, segments[:, 1]]
    along_m = np.r_[
        np.full(len(every), -1), shapely.line_locate_point(lines[touched], points[tip]), np.full(len(every), np.inf)
    ]
    order = np.lexsort((along_m, source))
    source, vertex = source[order], vertex[order]
    within = source[:-1] == source[1:]
    return np.c_[vertex[:-1], vertex[1:]][within], source[1:][within]
