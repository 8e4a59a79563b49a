"""The steady offset between traces and the roads in imagery."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.cells import CellIndex, cell_corners
from roadweave.geo.grid import Points, Window
from roadweave.geo.peaks import between_cells
from roadweave.network.probability import DECODED, ProbabilityRaster

Plane = NDArray[np.float32]

# GCJ-02 and BD-09 move a trace by up to about this much.
SEARCH_M = 1400
CELL_PX = 2
BLOCK_PX = 1024
MAX_BLOCKS = 6
# Fewer cells with a fix cannot show an offset.
MIN_CELLS = 50
# An offset of NEAR_M costs this share of the fit, which keeps traces from sliding along a straight road.
NEAR_M = 25
NEAR_COST = 0.1
# Any traces fit some road somewhere by chance, and a straight line fits any straight road. An offset beyond NEAR_M
# needs this many cells, this far from one line; and this fit, which is so many times any other and any near one.
FAR_MIN_CELLS, FAR_MIN_BREADTH_M = 200, 30
FAR_MIN_FIT, OVER_OTHERS, OVER_NEAR = 0.12, 1.1, 1.8
NEAR_MIN_FIT = 0.05


@dataclass(frozen=True)
class Offset:
    """The move, right and down on the grid, that lays traces on the imagery's roads."""

    shift_m: Points

    @property
    def size_m(self) -> float:
        """Its length."""
        return float(np.hypot(*self.shift_m))

    def __str__(self) -> str:
        right_m, down_m = self.shift_m
        return (
            f"{abs(right_m):.1f} m {'west' if right_m > 0 else 'east'} and "
            f"{abs(down_m):.1f} m {'north' if down_m > 0 else 'south'}"
        )


def measure_offset(xy: Points, imagery: ProbabilityRaster) -> Offset | None:
    """Cross-correlate the fixes with the imagery's road probability; None if they share too little road to tell."""
    pixel_size_m = imagery.grid.pixel_size_m
    cell_m, points = CELL_PX * pixel_size_m, xy / pixel_size_m
    reach = round(SEARCH_M / cell_m)
    index = CellIndex(points, BLOCK_PX)
    groups, corners = list(index.groups()), cell_corners(index.keys, BLOCK_PX).astype(int).tolist()
    blocks = [Window(top, left, top + BLOCK_PX, left + BLOCK_PX) for left, top in corners]
    worth = [
        len(group) * np.prod(block.clipped(imagery.grid.whole).shape)
        for group, block in zip(groups, blocks, strict=True)
    ]
    fit, cells = np.zeros((2 * reach + 1,) * 2, np.float32), 0
    for number in np.argsort(np.negative(worth), kind="stable")[: min(MAX_BLOCKS, np.count_nonzero(worth))]:
        block, fixes = blocks[number], np.zeros((BLOCK_PX // CELL_PX,) * 2, np.float32)
        columns, rows = ((points[groups[number]] - (block.left, block.top)) // CELL_PX).astype(int).T
        np.add.at(fixes, (rows, columns), 1)
        # The root keeps one busy road from outvoting all the others.
        np.sqrt(fixes, out=fixes)
        roads = _road_contrast(imagery, block.grown(reach * CELL_PX))
        fit += cv2.matchTemplate(roads, fixes, cv2.TM_CCORR)
        cells += int(fixes[roads[reach:-reach, reach:-reach] != 0].sum())
    if cells < MIN_CELLS:
        return None
    fit = np.asarray(cv2.GaussianBlur(fit / cells, (0, 0), 0.7))
    shifts_m = (np.moveaxis(np.indices(fit.shape)[::-1], 0, -1) - reach) * cell_m
    size_m = np.hypot(shifts_m[..., 0], shifts_m[..., 1])
    peak = np.unravel_index(fit.argmax(), fit.shape)
    rival = fit[np.hypot(*np.moveaxis(shifts_m - shifts_m[peak], -1, 0)) > NEAR_M].max()
    breadth_m = np.sqrt(abs(np.linalg.eigvalsh(np.cov(xy[:: len(xy) // 5000 + 1].T))[0]))
    least = max(FAR_MIN_FIT, OVER_OTHERS * rival, OVER_NEAR * fit[size_m <= NEAR_M / 2].max())
    if not (cells >= FAR_MIN_CELLS and breadth_m >= FAR_MIN_BREADTH_M and fit[peak] > least):
        fit *= np.maximum(1 - NEAR_COST * (size_m / NEAR_M) ** 2, 0)
        peak = np.unravel_index(np.where(size_m <= NEAR_M, fit, -1).argmax(), fit.shape)
        # A best fit at the rim is the flank of some other road.
        if fit[peak] < NEAR_MIN_FIT or size_m[peak] > NEAR_M - 2 * cell_m:
            return None
    return Offset(shifts_m[peak] + cell_m * between_cells(np.pad(fit, 1, "edge")[peak[0] :, peak[1] :][:3, :3]))


def _road_contrast(imagery: ProbabilityRaster, window: Window) -> Plane:
    """Probability less its local mean, so that a town does not attract traces merely by being full of roads."""
    probability = cv2.resize(
        cv2.LUT(imagery.read(window), DECODED), None, fx=1 / CELL_PX, fy=1 / CELL_PX, interpolation=cv2.INTER_AREA
    )
    observed, roads = np.isfinite(probability), np.nan_to_num(probability)
    return np.asarray((roads - cv2.blur(roads, (51, 51)) - 1e-6) * observed, np.float32)
