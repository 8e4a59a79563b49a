"""Roads that leave the observed ground."""

from dataclasses import replace

import numpy as np
import shapely

from roadweave.geo.grid import Points
from roadweave.network.sketch import Flags, Sketch, unit

# The model fades this far before the edge, and thinning stops half a road's width before that.
FADE_M = 8.0
# An end this near the edge is on it, whichever way it points.
TOUCH_M = 3.0


class Boundary:
    """The edge of the observed ground, in the sketch's metres."""

    def __init__(self, coverage: shapely.Geometry, pixel_size_m: float) -> None:
        corners, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(coverage)), return_index=True)
        sides = np.stack([corners[:-1], corners[1:]], axis=1)[ring[:-1] == ring[1:]]
        self.coverage = coverage
        self._sides = shapely.STRtree(shapely.linestrings(sides))
        self._touch_m = max(TOUCH_M, 1.5 * pixel_size_m)
        self._inset_m = pixel_size_m / 2

    def ends_on(self, sketch: Sketch) -> Flags:
        """For each vertex, whether it is the end of a road at the edge."""
        ends = np.flatnonzero(sketch.degree == 1)
        flags = np.zeros(len(sketch.xy), bool)
        flags[ends[self._sides.query(shapely.points(sketch.xy[ends]), "dwithin", self._touch_m)[0]]] = True
        return flags

    def finish_ends(self, sketch: Sketch) -> Sketch:
        """Straighten each road's tip, which thinning curls into a corner, and carry it on to a nearby edge."""
        chains = sketch.chains
        tips = chains.ends.ravel()
        arms = np.flatnonzero(sketch.degree[tips] == 1)
        radius_m = chains.mean(sketch.radius_m)[arms // 2]
        curl_m = np.minimum(2 * radius_m, chains.length_m[arms // 2] / 3)
        anchors = chains.point_along(arms, curl_m)
        headings = unit(anchors - chains.point_along(arms, 2.5 * curl_m))
        own_m = (headings * (sketch.xy[tips[arms]] - anchors)).sum(1)
        edge_m = self._distance_ahead_m(anchors, headings * (own_m + FADE_M + radius_m)[:, None])
        reach_m = np.maximum(np.where(np.isfinite(edge_m), edge_m - self._inset_m, own_m), self._inset_m / 10)
        curled, end, along_m = chains.near_starts(arms, curl_m)
        xy = sketch.xy.copy()
        xy[curled] = anchors[end] + headings[end] * (reach_m[end] * (1 - along_m / curl_m[end]))[:, None]
        return replace(sketch, xy=xy)

    def _distance_ahead_m(self, starts: Points, reaches: Points) -> Points:
        rays = shapely.linestrings(np.stack([starts, starts + reaches], axis=1))
        ray, side = self._sides.query(rays, "intersects")
        hits = shapely.intersection(rays[ray], self._sides.geometries[side])
        ahead_m = np.full(len(starts), np.inf)
        np.fmin.at(ahead_m, ray, shapely.distance(shapely.points(starts[ray]), hits))
        return ahead_m
