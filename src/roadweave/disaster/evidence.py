"""What the two models see at points on the roads, a block of ground at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from pyproj import CRS
from scipy.ndimage import map_coordinates

from roadweave.disaster.pair import Pair
from roadweave.geo.cells import CellIndex, cell_corners
from roadweave.geo.crs import to_grid_px
from roadweave.geo.grid import Points, Window
from roadweave.imagery.alignment import shift_between, shift_onto_roads
from roadweave.inference.channels import IMAGERY_VALID, STRIDE_PX
from roadweave.inference.covers import COVER_STRIDE_PX, Cover
from roadweave.inference.runtime import Segmenter
from roadweave.inference.tiling import WindowPredictor
from roadweave.network.sketch import Indexes
from roadweave.work import map_in_order

# Each block is aligned on its own, since relief moves the ground by different amounts across a scene.
BLOCK_PX = 1024
MAX_SHIFT_PX = 48
MAX_MAP_SHIFT_PX = 16
# A block that cannot be aligned takes the median shift of so many of the nearest that could.
NEIGHBOURS = 5
# A road counts as seen if it is this near the line.
ROAD_NEAR_PX = 4


class Evidence(NamedTuple):
    """For each point, the probability of road afterwards, and of each `Cover`. NaN where nothing was observed."""

    road: NDArray[np.float32]
    cover: NDArray[np.float32]

    @classmethod
    def none(cls, count: int) -> "Evidence":
        """Of unobserved points."""
        return cls(np.full(count, np.nan, np.float32), np.full((count, len(Cover)), np.nan, np.float32))


class Block(NamedTuple):
    """A window of a pair, and the points in it: their numbers, and their (column, row) positions."""

    pair: Pair
    window: Window
    numbers: Indexes
    points: Points


class Finding(NamedTuple):
    """The move that lays a block of the earlier picture on the later, and what is then seen."""

    shift_px: Points
    evidence: Evidence


def blocks_of(pairs: Sequence[Pair], xy: Points, crs: CRS | None) -> list[Block]:
    """The blocks of the later imagery that hold any of these points."""
    blocks = []
    for pair in pairs:
        grid = pair.grid
        with np.errstate(invalid="ignore"):  # far points do not project
            points = to_grid_px(xy, crs, grid)
        size = np.array([grid.columns, grid.rows])
        near = np.flatnonzero(grid.whole.grown(MAX_SHIFT_PX).holds(points))
        # Equal blocks, so that none is a sliver too thin to align.
        side = np.ceil(size / np.maximum(np.rint(size / BLOCK_PX), 1) / STRIDE_PX) * STRIDE_PX
        index = CellIndex(np.clip(points[near], 0, size - 1) / side, 1)
        for group, corner in zip(index.groups(), cell_corners(index.keys, 1), strict=True):
            window = Window.around(np.array([corner, corner + 1]) * side).clipped(grid.whole)
            if pair.after.for_roads.mosaic.wanted.intersects(window.box):
                blocks.append(Block(pair, window, near[group], points[near[group]]))
    return blocks


@dataclass(frozen=True)
class Inspector:
    """Runs both models. With `fits_map`, the lines are not the earlier picture's own, so are first laid on it."""

    roads: WindowPredictor
    change: Segmenter
    change_halo_px: int
    fits_map: bool

    def inspect(self, blocks: Sequence[Block], count: int, workers: int) -> tuple[Evidence, Points]:
        """The evidence at all `count` points, and the shift in metres of each block that could be aligned."""
        findings = list(map_in_order(self._aligned, blocks, workers=workers, label="Comparing the images"))
        found = [(block, finding) for block, finding in zip(blocks, findings, strict=True) if finding]
        centres = np.reshape([block.window[:2] for block, _ in found], (-1, 2))
        shifts_px = np.reshape([finding.shift_px for _, finding in found], (-1, 2))

        def by_neighbours(block: Block) -> Finding:
            alike = np.flatnonzero([other.pair is block.pair for other, _ in found])
            nearest = alike[np.argsort(np.hypot(*(centres[alike] - block.window[:2]).T))[:NEIGHBOURS]]
            return self._look(
                block, *self._pictures(block), np.median(shifts_px[nearest], 0) if len(nearest) else np.zeros(2)
            )

        left = [block for block, finding in zip(blocks, findings, strict=True) if not finding]
        evidence = Evidence.none(count)
        later = map_in_order(by_neighbours, left, workers=workers, label="Comparing the rest")
        for block, (_, seen) in (*found, *zip(left, later, strict=True)):
            evidence.road[block.numbers], evidence.cover[block.numbers] = seen
        return evidence, shifts_px * np.reshape([block.pair.grid.pixel_size_m for block, _ in found], (-1, 1))

    def _context(self, block: Block) -> Window:
        return block.window.grown(self.change_halo_px + STRIDE_PX).clipped(block.pair.grid.whole)

    def _pictures(self, block: Block) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """The earlier one has a margin to shift in."""
        pair, context = block.pair, self._context(block)
        return pair.before.for_change.read(context.grown(MAX_SHIFT_PX)), pair.after.for_change.read(context)

    def _aligned(self, block: Block) -> Finding | None:
        before, after = self._pictures(block)
        if min(after.shape[:2]) < MAX_SHIFT_PX:
            return None
        unshifted = before[MAX_SHIFT_PX:-MAX_SHIFT_PX, MAX_SHIFT_PX:-MAX_SHIFT_PX]
        shift_px = shift_between(unshifted, after, MAX_SHIFT_PX)
        return None if shift_px is None else self._look(block, before, after, shift_px)

    def _look(self, block: Block, before: NDArray[np.uint8], after: NDArray[np.uint8], shift_px: Points) -> Finding:
        context, (rows, columns) = self._context(block), after.shape[:2]
        points = block.points + shift_px + (self._map_shift_px(block) if self.fits_map else 0)
        left, top = (MAX_SHIFT_PX - np.rint(shift_px)).astype(int)
        covers = self.change.outputs(after, before[top : top + rows, left : left + columns])[0]
        local = (points - (context.left, context.top))[:, ::-1].T
        cover = [map_coordinates(plane, local / COVER_STRIDE_PX - 0.5, order=1, mode="nearest") for plane in covers]
        window = Window.around(points).grown(ROAD_NEAR_PX).clipped(context)
        if 0 in window.shape:
            return Finding(shift_px, Evidence.none(len(points)))
        window = window._replace(top=window.top - window.top % STRIDE_PX, left=window.left - window.left % STRIDE_PX)
        probability = self.roads.imagery(block.pair.after.for_roads, window).probability
        near = cv2.dilate(probability, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * ROAD_NEAR_PX + 1,) * 2))
        road = _values_at(near, points, window)
        is_observed = _values_at(after[..., IMAGERY_VALID], points, context) > 0
        is_observed &= _values_at(block.pair.after.for_roads.mosaic.inside_area(context), points, context) > 0
        unobserved = np.where(is_observed, np.float32(0), np.float32(np.nan))
        return Finding(shift_px, Evidence(road + unobserved, np.column_stack(cover) + unobserved[:, None]))

    def _map_shift_px(self, block: Block) -> Points:
        """Fitted to the earlier picture: in the later, a flooded road would slide onto a dry one beside it."""
        window = block.window
        if min(window.shape) < MAX_MAP_SHIFT_PX:
            return np.zeros(2)
        probability = self.roads.imagery(block.pair.before.for_roads, window).probability
        shift_px = shift_onto_roads(block.points - (window.left, window.top), probability, MAX_MAP_SHIFT_PX)
        return np.zeros(2) if shift_px is None else shift_px


def _values_at(plane: NDArray[np.generic], points: Points, window: Window) -> NDArray[np.float32]:
    """Zero outside the window."""
    columns, rows = np.floor(points - (window.left, window.top)).astype(int).T
    is_inside = window.holds(points)
    return np.asarray(plane[rows * is_inside, columns * is_inside] * is_inside, np.float32)
