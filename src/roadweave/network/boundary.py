"""Roads that leave the observed ground."""

from dataclasses import replace

import numpy as np
import shapely

from roadweave.geo.grid import Points
from roadweave.network.sketch import Flags, Sketch, dead_ends

# Thinning stops half a road's width short of the edge, and the model fades a little before that.
REACH_M = 12.0
# An end this near the edge is on it, whichever way it points.
TOUCH_M = 3.0


class Boundary:
    """The edge of the observed ground, in the sketch's metres."""

    def __init__(self, coverage: shapely.Geometry, pixel_size_m: float) -> None:
        corners, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(coverage)), return_index=True)
        sides = np.stack([corners[:-1], corners[1:]], axis=1)[ring[:-1] == ring[1:]]
        self._sides = shapely.STRtree(shapely.linestrings(sides))
        self._touch_m = max(TOUCH_M, 1.5 * pixel_size_m)
        self._inset_m = pixel_size_m / 2

    def ends_on(self, sketch: Sketch) -> Flags:
        """For each vertex, whether it is the end of a road at the edge."""
        ends = np.flatnonzero(sketch.degree == 1)
        flags = np.zeros(len(sketch.xy), bool)
        flags[ends[self._sides.query(shapely.points(sketch.xy[ends]), "dwithin", self._touch_m)[0]]] = True
        return flags

    def extend_ends(self, sketch: Sketch) -> Sketch:
        """Carry the roads that stop just short of the edge on to it."""
        ends, headings = dead_ends(sketch)
        ahead_m = self._distance_ahead_m(sketch.xy[ends], headings)
        near = np.isfinite(ahead_m)
        xy = sketch.xy.copy()
        xy[ends[near]] += headings[near] * np.maximum(ahead_m[near, None] - self._inset_m, 0)
        return replace(sketch, xy=xy)

    def _distance_ahead_m(self, starts: Points, headings: Points) -> Points:
        rays = shapely.linestrings(np.stack([starts, starts + REACH_M * headings], axis=1))
        ray, side = self._sides.query(rays, "intersects")
        hits = shapely.intersection(rays[ray], self._sides.geometries[side])
        ahead_m = np.full(len(starts), np.inf)
        np.fmin.at(ahead_m, ray, shapely.distance(shapely.points(starts[ray]), hits))
        return ahead_m
