"""TR2RM's post-processing of a road mask: remove small areas, reconnect breakpoints, and restore the links' width."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from roadweave.geo.grid import Window
from roadweave.network.probability import Estimate, ProbabilityRaster

Mask = NDArray[np.bool_]

# Shi and Tomasi's response at the end of a line of ones is over three times this.
MIN_CORNER = 0.01
# A road's direction is taken over this much of its end.
TAIL_M = 10.0
EIGHT = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


@dataclass(frozen=True)
class Tr2rmRepair:
    """The paper sets r from 10 to 40 m by city, and gives no value for the other two."""

    # Its δ.
    min_area_m2: float = 200
    radius_m: float = 20
    # Of a link to the side of a road.
    max_length_m: float = 30

    def window(self, raster: ProbabilityRaster, threshold: float, window: Window) -> Estimate:
        """Probability that is 1 on the links and 0 on what was removed."""
        # Enough for a link, both its roads' widths, and the longest small area.
        context = window.grown(round((4 * self.radius_m + self.min_area_m2 / 2) / raster.grid.pixel_size_m))
        probability, observed, _ = raster.estimate_in(context)
        road = probability >= threshold
        repaired, core = self.mask(road, observed, raster.grid.pixel_size_m), window.within(context)
        return Estimate(np.where(repaired == road, probability, repaired)[core], observed[core])

    def mask(self, road: Mask, observed: Mask, pixel_size_m: float) -> Mask:
        """All four steps."""
        road = without_small_areas(road, self.min_area_m2 / pixel_size_m**2)
        skeleton = np.asarray(skeletonize(road, method="zhang"))
        ends, radius_px = breakpoints(skeleton), self.radius_m / pixel_size_m
        canvas = road.astype(np.uint8)
        for end in ends:
            target = _target(end, ends, skeleton, radius_px, self.max_length_m / pixel_size_m, TAIL_M / pixel_size_m)
            if (
                target is not None
                and observed[*np.linspace(end, target, 4 * round(radius_px)).round().astype(int).T].all()
            ):
                width_px = (
                    _width_px(end, road, skeleton, radius_px) + _width_px(target, road, skeleton, radius_px)
                ) / 2
                _grow(canvas, end, target, width_px)
        return (canvas > 0) & observed


def without_small_areas(road: Mask, min_area_px: float) -> Mask:
    """Less its small connected parts."""
    _, part, stats, _ = cv2.connectedComponentsWithStats(road.view(np.uint8))
    return np.asarray(road & (stats[:, cv2.CC_STAT_AREA] >= min_area_px)[np.asarray(part, int)])


def breakpoints(skeleton: Mask) -> NDArray[np.intp]:
    """As (row, column): the Shi-Tomasi corners whose 3 x 3 neighbourhood holds just one other pixel."""
    is_corner = cv2.cornerMinEigenVal(skeleton.astype(np.float32), 3) > MIN_CORNER
    neighbours = cv2.filter2D(skeleton.view(np.uint8), -1, EIGHT, borderType=cv2.BORDER_CONSTANT)
    return np.argwhere(skeleton & is_corner & (neighbours == 1))


def _target(
    end: NDArray[np.intp], ends: NDArray[np.intp], skeleton: Mask, radius_px: float, longest_px: float, tail_px: float
) -> NDArray[np.intp] | None:
    """Algorithm 1: in the circle ahead, the nearest other breakpoint, or else the nearest road, or else none."""
    heading = end - _connected(end, skeleton, tail_px).mean(0)
    centre = end + heading * radius_px / max(float(np.hypot(*heading)), 1e-9)
    around = _around(end, skeleton, 2 * radius_px)
    roads = np.argwhere(skeleton[around.within(Window(0, 0, *skeleton.shape))]) + around[:2]
    for points, limit_px in ((ends, np.inf), (roads, longest_px)):
        apart_px = np.hypot(*(points - end).T)
        apart_px[(np.hypot(*(points - centre).T) > radius_px) | (apart_px < 2)] = np.inf
        if len(points) and apart_px.min() < limit_px:
            return np.asarray(points[apart_px.argmin()])
    return None


def _around(pixel: NDArray[np.intp], mask: Mask, reach_px: float) -> Window:
    return Window(*pixel, *(pixel + 1)).grown(round(reach_px)).clipped(Window(0, 0, *mask.shape))


def _connected(pixel: NDArray[np.intp], mask: Mask, reach_px: float) -> NDArray[np.intp]:
    """The pixels of a mask that can be reached from one without leaving a square around it."""
    around = _around(pixel, mask, reach_px)
    _, part = cv2.connectedComponents(mask[around.within(Window(0, 0, *mask.shape))].astype(np.uint8))
    return np.asarray(np.argwhere(part == part[*(pixel - around[:2])]) + around[:2])


def _width_px(pixel: NDArray[np.intp], road: Mask, skeleton: Mask, reach_px: float) -> float:
    """The paper's V / T. It counts over a whole connected road; near the link, the result follows no window."""
    area = _connected(pixel, road, 2 * reach_px)
    return len(area) / int(skeleton[*area.T].sum())


def _grow(canvas: NDArray[np.uint8], start: NDArray[np.intp], end: NDArray[np.intp], width_px: float) -> None:
    """Mark the pixels within half a width of a line."""
    way = end - start
    around = Window.around(np.array([start, end])[:, ::-1] + 0.5).grown(round(width_px))
    around = around.clipped(Window(0, 0, *canvas.shape))
    offsets = np.moveaxis(np.indices(around.shape), 0, -1) + around[:2] - start
    beside = offsets - (offsets @ way / (way @ way)).clip(0, 1)[..., None] * way
    canvas[around.within(Window(0, 0, *canvas.shape))] |= max(width_px, 1.5) / 2 >= np.hypot(*beside.T).T
