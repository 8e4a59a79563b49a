"""Where points and polygons meet the roads."""

from functools import cached_property
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from roadweave.geo.components import connected_labels
from roadweave.geo.crs import metric_crs, reproject
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Floats, Indexes

Shapes = NDArray[np.object_]

# A scrap of road this short, joined to nothing, gives way to a real one that is at most so much further off.
SCRAP_M = 200
SCRAP_MARGIN_M = 50


class Entrances(NamedTuple):
    """Points on the roads, each with the place that it serves; and each place's distance from the nearest road."""

    owner: Indexes
    at: Places
    # Infinite for a place that has no position.
    gap_m: Floats


class RoadFinder:
    """A network's straight segments in metres."""

    def __init__(self, ruler: Ruler, scrap_margin_m: float = SCRAP_MARGIN_M) -> None:
        self._scrap_margin_m = scrap_margin_m
        self.ruler, self._first = ruler, ruler.segments
        self.crs = metric_crs(ruler.vertices, ruler.network.crs, "The road network")
        self.vertices_m = reproject(ruler.vertices, ruler.network.crs, self.crs)
        self._lines = shapely.linestrings(self.vertices_m[self._first[:, None] + (0, 1)])
        self._tree = shapely.STRtree(self._lines)

    def in_metres(self, shapes: gpd.GeoSeries) -> Shapes:
        """None for a shape that is too far away to project."""
        moved = shapely.transform(shapes.to_numpy(), lambda xy: reproject(xy, shapes.crs, self.crs))
        xy, owner = shapely.get_coordinates(moved, return_index=True)
        moved[owner[~np.isfinite(xy).all(1)]] = None
        return np.asarray(shapely.make_valid(moved))

    def entrances(self, shapes: gpd.GeoSeries, reach_m: float) -> Entrances:
        """A polygon is entered by every road that touches it; anything else at the nearest road within reach."""
        moved, gap_m = self.in_metres(shapes), np.full(len(shapes), np.inf)
        is_area = shapely.area(moved) > 0
        area, crossed = self._tree.query(moved[is_area], "intersects")
        area = np.flatnonzero(is_area)[area]
        shapely.prepare(moved[is_area])
        is_whole = shapely.contains_properly(moved[area], self._lines[crossed])
        inside = self._lines[crossed]
        inside[~is_whole] = shapely.intersection(inside[~is_whole], moved[area[~is_whole]])
        tips, tip_of = shapely.get_coordinates(inside, return_index=True)
        gap_m[area] = 0
        moved[area] = None
        near, segment = self._nearest(moved)
        ways = shapely.shortest_line(self._lines[segment], moved[near])
        gap_m[near] = shapely.length(ways)
        owner, segment = np.r_[area[tip_of], near], np.r_[crossed[tip_of], segment]
        points = np.r_[shapely.points(tips), shapely.get_point(ways, 0)]
        share = np.nan_to_num(shapely.line_locate_point(self._lines[segment], points, normalized=True))
        kept = gap_m[owner] <= reach_m
        return Entrances(owner[kept], self.ruler.on_segments(self._first[segment[kept]], share[kept]), gap_m)

    def _nearest(self, shapes: Shapes) -> tuple[Indexes, Indexes]:
        (near, segment), gap_m = self._tree.query_nearest(shapes, return_distance=True, all_matches=False)
        on_scrap, real = np.flatnonzero(self._is_scrap[segment]), np.flatnonzero(~self._is_scrap)
        if len(on_scrap) and len(real):
            tree = shapely.STRtree(self._lines[real])
            (_, other), further_m = tree.query_nearest(shapes[near[on_scrap]], return_distance=True, all_matches=False)
            segment[on_scrap] = np.where(
                further_m < gap_m[on_scrap] + self._scrap_margin_m, real[other], segment[on_scrap]
            )
        return near, segment

    @cached_property
    def _is_scrap(self) -> NDArray[np.bool_]:
        ruler = self.ruler
        part = connected_labels(ruler.ends, len(ruler.network.nodes))[ruler.ends[:, 0]]
        return np.asarray(np.bincount(part, ruler.length_m)[part] < SCRAP_M)[ruler.owner[self._first]]
