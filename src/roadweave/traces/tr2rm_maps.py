"""TR2RM's feature maps: density, speed spread and step distance, in three grey levels, smoothed."""

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.cells import CellIndex
from roadweave.geo.grid import Window
from roadweave.traces.fixes import Fixes

NONE, MAYBE, ROAD = 0, 128, 255
# A speed spread below the first is a road, and below the second perhaps one.
SPREADS_M_S = (0.5, 0.8)
# The paper drops faster fixes. The first would delete motorways, so both are kept to its presets.
DRIVING_M_S, WALKING_M_S = 20.0, 2.83
# The paper's H, which it leaves open. This is the least that keeps a line one pixel wide.
SMOOTHING_NEIGHBOURS = 6
NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.float64)


class Tr2rmMaps:
    """Draws any window of a grid, from cleaned fixes in metres from its corner."""

    def __init__(self, fixes: Fixes, pixel_size_m: float, max_speed_m_s: float = np.inf) -> None:
        fixes = fixes.take(~(_speeds_m_s(fixes) > max_speed_m_s))
        points = fixes.xy / pixel_size_m
        self._pixels, self._index = np.floor(points).astype(np.int32), CellIndex(points, 256)
        joined, self._speed_m_s = fixes.joined(), _speeds_m_s(fixes)
        apart_px = np.abs(np.diff(self._pixels, axis=0)).max(1)
        levels = np.pad(np.select([apart_px == 0, apart_px == 1], [ROAD, MAYBE], NONE) * joined, 1)
        self._distance_level = np.maximum(levels[:-1], levels[1:]).astype(np.uint8)

    def draw(self, window: Window) -> NDArray[np.uint8]:
        """Three maps, and a fourth band that is 255 everywhere."""
        context = window.grown(2)
        height, width = context.shape
        fixes = self._index.near(context)
        columns, rows = (self._pixels[fixes] - (context.left, context.top)).T
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        fixes, pixels = fixes[inside], (rows * width + columns)[inside]

        def total(values: NDArray[np.generic] | None) -> NDArray[np.float64]:
            return np.bincount(pixels, values, height * width).reshape(height, width).astype(float)

        count, speeds = total(None), self._speed_m_s[fixes]
        distance = np.zeros(height * width, np.uint8)
        np.maximum.at(distance, pixels, self._distance_level[fixes])
        maps = (
            np.select([count > 1, count == 1], [ROAD, MAYBE], NONE),
            _spread_levels(total(np.nan_to_num(speeds)) / np.maximum(total(np.isfinite(speeds)), 1)),
            distance.reshape(height, width),
        )
        bands = [*map(_smoothed, maps), np.full((height, width), 255)]
        return np.dstack(bands)[window.within(context)].astype(np.uint8)


def _speeds_m_s(fixes: Fixes) -> NDArray[np.float64]:
    """At each fix, since the one before."""
    step_s = np.diff(fixes.time_s)
    speed = np.divide(fixes.step_m(), step_s, out=np.full(len(step_s), np.nan), where=fixes.joined() & (step_s > 0))
    return np.r_[np.nan, speed][: len(fixes)]


def _around(plane: NDArray[np.generic]) -> NDArray[np.float64]:
    return np.asarray(cv2.filter2D(plane.astype(float), -1, NEIGHBOURS, borderType=cv2.BORDER_CONSTANT), float)


def _spread_levels(speed_m_s: NDArray[np.float64]) -> NDArray[np.int64]:
    """Equation 4: how far the speeds of a pixel's moving neighbours lie from its own."""
    moving = _around(speed_m_s > 0)
    squares = _around(speed_m_s**2) - 2 * speed_m_s * _around(speed_m_s) + moving * speed_m_s**2
    spread_m_s = np.sqrt(np.maximum(squares, 0) / np.maximum(moving, 1))
    levels = np.select([spread_m_s < limit for limit in SPREADS_M_S], [ROAD, MAYBE], NONE)
    return np.asarray(levels * (speed_m_s > 0) * (moving > 0))


def _smoothed(levels: NDArray[np.integer]) -> NDArray[np.integer]:
    marked = _around(levels > NONE)
    return np.where(
        levels > NONE, levels * (8 - marked <= SMOOTHING_NEIGHBOURS), MAYBE * (marked > SMOOTHING_NEIGHBOURS)
    )
