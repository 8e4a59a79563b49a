"""The default feature maps: fixes, sure steps and all steps, each beside the traffic around it.

Dividing by the local level makes them independent of the fleet's size, and lets a city's centre and its
outskirts share one model. A model is tied to every number here; changing one makes a new feature version.
"""

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.geo.cells import CellIndex, cell_keys
from roadweave.geo.grid import Points, Window
from roadweave.traces.fixes import Fixes, lengths
from roadweave.work import map_in_order, usable_cores

Plane = NDArray[np.float32]
Flags = NDArray[np.bool_]

FIX_SPACING_M = 15.0
# A step is drawn if it is this short, or else no longer than these. The straight jump of any other says nothing.
ALWAYS_DRAWN_M = 60.0
MAX_DRAWN_M = 800.0
MAX_DRAWN_S = 75.0
MAX_DRAWN_UNTIMED_M = 300.0
# A step is half sure if the road is likely to stray this far from it.
HALF_SURE_M = 6.0
# Of the steps of one length, place and direction, about this many are drawn, with the weight of them all.
STEPS_PER_KIND = 10
SAMPLE_PX = 1.5
STEPS_PER_BATCH = 20_000
# The local level is a Gaussian mean over coarse cells.
LEVEL_CELL_PX = 8
LEVEL_SIGMA_CELLS = 3.0
HALO_PX = 96
# For fixes and for steps: the blur in pixels, and the ratios to the local level that are coded as faint and as 255.
FIX_CODING = (1.2, 0.15, 400.0)
STEP_CODING = (1.0, 0.1, 30.0)
# Positions along a step are whole numbers of this part of a pixel, so that every window rounds them alike.
FRACTION_BITS = 16


def drawn_steps(fixes: Fixes) -> NDArray[np.bool_]:
    """The steps short enough to say where the road runs."""
    step_m, step_s = fixes.step_m(), np.diff(fixes.time_s)
    brief = np.where(np.isnan(step_s), step_m <= MAX_DRAWN_UNTIMED_M, (step_s <= MAX_DRAWN_S) & (step_m <= MAX_DRAWN_M))
    return np.asarray(fixes.joined() & (step_m > 0) & (brief | (step_m <= ALWAYS_DRAWN_M)))


class RelativeMaps:
    """Draws any window of a grid, from cleaned fixes in metres from its corner."""

    def __init__(self, fixes: Fixes, pixel_size_m: float) -> None:
        outlines = map_in_order(_outline, fixes.batches(), workers=min(usable_cores(), 8), label="Preparing traces")
        xy, joined, drawn, kinds, lots = map(np.concatenate, zip(*outlines, strict=True))
        # Busy roads are thinned and quiet ones are not, so the work of drawing is bounded.
        kinds = pd.factorize(kinds)[0]
        weights = np.maximum(np.bincount(kinds) / STEPS_PER_KIND, 1).astype(np.float32)[kinds]
        kept = lots * weights < 1
        steps, weights = np.flatnonzero(drawn)[kept], weights[kept]
        batches = np.array_split(steps, len(steps) // STEPS_PER_BATCH + 1)
        sureness = np.concatenate([_sureness(xy, joined, batch) for batch in batches])
        self._weights = np.array([weights * sureness, weights], np.float32)
        self._points = np.divide(xy, pixel_size_m, out=xy)
        self._steps = steps.astype(np.int32)
        self._point_index = CellIndex(self._points, 256)
        self._step_index = CellIndex(np.add(*self._ends(np.s_[:])) / 2, 256)
        self._reach_px = int(MAX_DRAWN_M / 2 / pixel_size_m) + 1

    def draw(self, window: Window) -> NDArray[np.uint8]:
        """Three maps, and a fourth band that is 255 near any trace."""
        top, left, bottom, right = window.grown(HALO_PX)
        cell = LEVEL_CELL_PX
        context = Window(top - top % cell, left - left % cell, bottom + -bottom % cell, right + -right % cell)
        fixes, (sure, every) = self._count_fixes(context), self._count_steps(context)
        fix_level, step_level = _level(fixes), _level(every)
        core = window.within(context)
        maps = [_coded(fixes, fix_level, FIX_CODING, core)]
        maps += [_coded(steps, step_level, STEP_CODING, core) for steps in (sure, every)]
        near = (fix_level[core] + step_level[core] > 0) * np.uint8(255)
        return np.asarray(cv2.merge([*maps, near]), np.uint8)

    def _ends(self, steps: NDArray[np.int32] | slice) -> list[Points]:
        return [self._points.take(self._steps[steps] + end, axis=0) for end in (0, 1)]

    def _count_fixes(self, window: Window) -> Plane:
        pixels = np.floor(self._points.take(self._point_index.near(window), axis=0)).astype(np.int64)
        return _added_up(window, pixels[:, 0] - window.left, pixels[:, 1] - window.top, [np.float32(1)])[0]

    def _count_steps(self, window: Window) -> Plane:
        steps = self._step_index.near(window.grown(self._reach_px))
        low, high = (window.left, window.top), (window.right, window.bottom)
        starts, ends = self._ends(steps)
        steps = steps[((np.maximum(starts, ends) >= low) & (np.minimum(starts, ends) < high)).all(1)]
        planes = None
        for batch in np.array_split(steps, len(steps) // STEPS_PER_BATCH + 1):
            starts, ends = self._ends(batch)
            vectors = ends - starts
            length_px = lengths(vectors)
            counts = np.ceil(length_px / SAMPLE_PX).astype(np.int64)
            strides = np.rint(vectors / counts[:, None] * 2**FRACTION_BITS).astype(np.int64)
            origins = np.rint(starts * 2**FRACTION_BITS).astype(np.int64) - np.left_shift(low, FRACTION_BITS)
            origins += strides // 2 - (np.cumsum(counts) - counts)[:, None] * strides
            serial = np.arange(counts.sum(), dtype=np.int32)
            # The products overflow 32 bits, but their sums wrap back into range.
            columns, rows = (
                (origin.repeat(counts) + serial * stride.repeat(counts)) >> FRACTION_BITS
                for origin, stride in zip(origins.T.astype(np.int32), strides.T.astype(np.int32), strict=True)
            )
            weights = (self._weights[:, batch] * (length_px / counts).astype(np.float32)).repeat(counts, axis=1)
            planes = _added_up(window, columns, rows, list(weights), planes)
        assert planes is not None
        return planes


def _added_up(
    window: Window,
    columns: NDArray[np.signedinteger],
    rows: NDArray[np.signedinteger],
    weights: list[Plane | np.float32],
    planes: Plane | None = None,
) -> Plane:
    """A plane for each list of weights, with each weight added at its pixel."""
    height, width = window.shape
    planes = np.zeros((len(weights), height, width), np.float32) if planes is None else planes
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    pixels = ((rows * width + columns) * inside).astype(np.intp)
    for plane, weight in zip(planes, weights, strict=True):
        np.add.at(plane.ravel(), pixels, weight * inside)
    return planes


def _outline(fixes: Fixes) -> tuple[Points, Flags, Flags, NDArray[np.int64], Plane]:
    """The merged fixes, whether a step leaves each and whether it is drawn; and each drawn step's kind and lot."""
    fixes = fixes.merged(FIX_SPACING_M)
    joined, drawn = (np.r_[flags, False][: len(fixes)] for flags in (fixes.joined(), drawn_steps(fixes)))
    steps = np.flatnonzero(drawn)
    starts = fixes.xy.take(steps, axis=0)
    vectors = fixes.xy.take(steps + 1, axis=0) - starts
    length_m = lengths(vectors)
    size = np.maximum(np.frexp(length_m)[1], 5)
    octant = (vectors[:, 0] > 0) + 2 * (vectors[:, 1] > 0) + 4 * (np.abs(vectors[:, 0]) > np.abs(vectors[:, 1]))
    kinds = cell_keys(starts, np.ldexp(0.5, size)) * 128 + size * 8 + octant
    # The length's last digits serve as a random number that does not depend on the order of the rows.
    return fixes.xy, joined, drawn, kinds, np.modf(length_m * 7.3)[0].astype(np.float32)


def _sureness(xy: Points, joined: Flags, steps: NDArray[np.int64]) -> NDArray[np.float64]:
    """Near 1 for a step that is short, or in line with its neighbours; near 0 for one that may cut a corner."""

    def vector(at: NDArray[np.int64]) -> NDArray[np.complexfloating]:
        return (xy.take(at + 1, axis=0, mode="clip") - xy.take(at, axis=0, mode="clip")) @ (1, 1j)

    own = vector(steps)
    before, after = (
        np.where(joined[steps + shift], np.abs(np.angle(own * vector(steps + shift).conj())), 0.5) for shift in (-1, 1)
    )
    stray_m = np.abs(own) * (0.03 + 0.25 * np.sqrt(before * after))
    return np.asarray(1 / (1 + (stray_m / HALF_SURE_M) ** 2))


def _level(plane: Plane) -> Plane:
    coarse = cv2.resize(plane, None, fx=1 / LEVEL_CELL_PX, fy=1 / LEVEL_CELL_PX, interpolation=cv2.INTER_AREA)
    coarse = cv2.GaussianBlur(coarse, (19, 19), LEVEL_SIGMA_CELLS, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(cv2.resize(coarse, plane.shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)


def _coded(
    plane: Plane, level: Plane, coding: tuple[float, float, float], core: tuple[slice, slice]
) -> cv2.typing.MatLike:
    sigma_px, faint, full = coding
    ratio = cv2.divide(
        cv2.GaussianBlur(plane, (7, 7), sigma_px)[core], level[core] + np.float32(1e-12), scale=1 / faint
    )
    ratio += 1
    return cv2.convertScaleAbs(np.log(ratio, out=ratio), alpha=255 / np.log1p(full / faint))
