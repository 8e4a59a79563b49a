"""The shift between two pictures of one place, whatever their colours, or between a map and a picture."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Points, Window
from roadweave.geo.peaks import between_cells

Plane = NDArray[np.float32]

CELL_PX = 2
# An edge of this contrast, in the logarithm of brightness, counts half as much as the strongest.
HALF_CONTRAST = 0.25
# A match stands this many standard deviations above the other shifts, and this many times as high as any other peak.
MIN_SCORE = 5.0
OVER_RIVALS = 1.25
PEAK_RADIUS_CELLS = 4
# Lines are moved only to where the mean probability under them is this high. The longest move costs a share of that.
MIN_ROAD_FIT = 0.35
RIM_COST = 0.15


def _outlines(rgba: NDArray[np.uint8]) -> Plane:
    """Each cell's edge as a vector at twice its angle, which stays the same when dark and light change places."""
    small = _in_cells(rgba)
    grey = cv2.log(np.add(cv2.cvtColor(small, cv2.COLOR_RGBA2GRAY), 20, dtype=np.float32))
    right, down = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    is_inside = cv2.erode(small[..., 3], np.ones((3, 3), np.uint8)) == 255
    weight = is_inside / (right**2 + down**2 + (4 * HALF_CONTRAST) ** 2)
    field = cv2.merge([(right**2 - down**2) * weight, 2 * right * down * weight])
    # Less the local mean, or furrows and rows of houses would match at any shift.
    return np.asarray((field - cv2.blur(field, (7, 7))) * is_inside[..., None], np.float32)


def shift_between(before: NDArray[np.uint8], after: NDArray[np.uint8], reach_px: int) -> Points | None:
    """The move, right and down in pixels, that lays one picture on the other; None if no move stands out."""
    fit = _correlation(_outlines(before), _outlines(after), reach_px)
    fit -= np.median(fit)
    others = fit[_distances_from(np.unravel_index(fit.argmax(), fit.shape), fit) > PEAK_RADIUS_CELLS]
    return _peak_px(fit) if fit.max() > max(MIN_SCORE * others.std(), OVER_RIVALS * others.max()) else None


def shift_onto_roads(points: Points, probability: Plane, reach_px: int) -> Points | None:
    """The move that lays (column, row) positions on a picture's roads; None if none lays most of them there."""
    roads = _in_cells(probability)
    columns, rows = (points[Window(0, 0, *roads.shape).holds(points / CELL_PX)] // CELL_PX).astype(int).T
    lines = np.zeros_like(roads)
    np.add.at(lines, (rows, columns), 1 / max(len(rows), 1))
    fit = np.asarray(cv2.GaussianBlur(_correlation(lines, roads, reach_px), (0, 0), 1), np.float32)
    # A straight road fits itself at any shift along it.
    fit *= 1 - RIM_COST * (_distances_from([len(fit) // 2] * 2, fit) / (len(fit) // 2)) ** 2
    return _peak_px(fit) if fit.max() > MIN_ROAD_FIT else None


def _in_cells(picture: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(cv2.resize(picture, None, fx=1 / CELL_PX, fy=1 / CELL_PX, interpolation=cv2.INTER_AREA))


def _correlation(moving: Plane, fixed: Plane, reach_px: int) -> Plane:
    reach = reach_px // CELL_PX
    wider = cv2.copyMakeBorder(fixed, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
    return np.asarray(cv2.matchTemplate(wider, moving, cv2.TM_CCORR), np.float32)


def _distances_from(cell: Sequence[Any], fit: Plane) -> NDArray[np.float64]:
    rows, columns = np.indices(fit.shape)
    return np.asarray(np.hypot(rows - cell[0], columns - cell[1]))


def _peak_px(fit: Plane) -> Points | None:
    """A best fit at the rim is the flank of something further off."""
    row, column = map(int, np.unravel_index(fit.argmax(), fit.shape))
    if {row, column} & {0, len(fit) - 1}:
        return None
    fraction = between_cells(fit[row - 1 : row + 2, column - 1 : column + 2])
    return np.asarray(CELL_PX * (np.array([column, row]) - len(fit) // 2 + fraction))
