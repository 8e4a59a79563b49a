"""One file's pixels, resampled onto a window of the working grid."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.enums import Resampling

from roadweave.geo.grid import Grid, Points, Window, apply_affine
from roadweave.imagery.bands import Bands
from roadweave.imagery.files import RasterFile
from roadweave.imagery.placement import Placement

# Flat black or white counts as collar where a square this wide fits in it; a road is narrower.
COLLAR_PX = 33
# Compression and resampling smear a collar this far into the picture.
FRINGE_PX = 2
# Positions are projected exactly on a lattice this fine, fixed to the grid so that no window changes them.
LATTICE_PX = 64
# Resampling goes block by block, to bound its memory.
BLOCK_PX = 1024
OPENCV_TYPES = ("uint8", "uint16", "float32")


class Patch(NamedTuple):
    """Raw values as (rows, columns, bands), and 255 where they were observed."""

    window: Window
    values: NDArray[Any]
    valid: NDArray[np.uint8]


@dataclass(frozen=True)
class Layer:
    """A file with its place and bands settled."""

    file: RasterFile
    placement: Placement
    bands: Bands
    # Class numbers must not be averaged.
    categorical: bool = False
    # For a small file that is read again and again: all of it, by the size of cell.
    held: dict[tuple[int, int], tuple[NDArray[Any], NDArray[np.uint8]]] | None = field(default=None, compare=False)

    def in_memory(self) -> "Layer":
        """The same, decoded only once."""
        return replace(self, held={})

    def footprint_px(self, grid: Grid) -> Points:
        """The file's outline in a grid's pixel coordinates."""
        return apply_affine(~grid.transform, self.placement.outline(grid.crs)).round(4)

    def overlaps(self, grid: Grid, area: shapely.Geometry) -> bool:
        """Whether it covers any of an area in a grid's pixel coordinates."""
        with np.errstate(invalid="ignore"):  # a far file does not project
            outline = self.footprint_px(grid)
        return bool(
            np.isfinite(outline).all() and shapely.make_valid(shapely.Polygon(outline)).intersection(area).area > 1
        )

    def read(self, grid: Grid, window: Window) -> Iterator[Patch]:
        """The file as seen on a window, in as many patches as it takes."""
        offset = self._whole_pixel_offset(grid)
        if offset is None:
            yield from filter(None, (self._resampled(grid, block) for block in window.cut_by(BLOCK_PX)))
            return
        top, left = offset
        window = window.clipped(Window(top, left, top + self.placement.rows, left + self.placement.columns))
        if 0 not in window.shape:
            own = Window(window.top - top, window.left - left, window.bottom - top, window.right - left)
            yield Patch(window, *self.read_cells(own, (1, 1)))

    def _whole_pixel_offset(self, grid: Grid) -> tuple[int, int] | None:
        """Where the file starts on the grid, if its pixels are the grid's own."""
        placement = self.placement
        if placement.control_points or placement.crs != grid.crs:
            return None
        corners = np.array([[0, 0], [placement.columns, 0], [0, placement.rows]], float)
        shifts = apply_affine(~grid.transform @ placement.transform, corners) - corners
        left, top = np.rint(shifts[0]).astype(int).tolist()
        return (top, left) if np.abs(shifts - (left, top)).max() < 0.01 else None

    def _resampled(self, grid: Grid, window: Window) -> Patch | None:
        size = np.array([self.placement.columns, self.placement.rows])
        # GDAL averages whole cells of pixels, from overviews if there are any; less than a factor of two remains.
        ratio = grid.pixel_size_m / np.array(self.placement.pixel_sizes_m)
        cell = np.clip((ratio + 0.05).astype(int), 1, size)
        origin, (x, y) = self._positions(grid, window, cell)
        (first_x, first_y), (end_x, end_y) = (-0.5 - origin).tolist(), (size / cell - 0.5 - origin).tolist()
        inside = (x >= first_x) & (y >= first_y) & (x < end_x) & (y < end_y)
        if not inside.any():
            return None
        extremes = [cv2.minMaxLoc(axis, None if inside.all() else inside.view(np.uint8))[:2] for axis in (x, y)]
        columns, rows = (size // cell).tolist()
        cells = Window.around(np.transpose(extremes) + origin).grown(3).clipped(Window(0, 0, rows, columns))
        values, valid = self.read_cells(cells, (int(cell[1]), int(cell[0])))
        maps = np.add(x, float(origin[0] - cells.left), out=x), np.add(y, float(origin[1] - cells.top), out=y)
        method = cv2.INTER_CUBIC if (ratio / cell).max() < 1.3 else cv2.INTER_LINEAR
        values = cv2.remap(
            values, *maps, cv2.INTER_NEAREST if self.categorical else method, borderMode=cv2.BORDER_REPLICATE
        )
        if not valid.all():
            inside &= cv2.remap(valid, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) == 255
        return Patch(window, np.atleast_3d(values), inside * np.uint8(255))

    def _positions(self, grid: Grid, window: Window, cell: NDArray[np.int64]) -> tuple[Points, list[NDArray[Any]]]:
        """A nearby cell, and for each pixel of the window, the column and the row from there at which to sample."""
        (row_knot, down), (column_knot, across) = (np.divmod(np.arange(*span), LATTICE_PX) for span in window.ranges)
        knots = np.meshgrid(*(np.arange(knot[0], knot[-1] + 2) * LATTICE_PX + 0.5 for knot in (column_knot, row_knot)))
        ground = apply_affine(grid.transform, np.stack(knots, -1).reshape(-1, 2))
        exact = self.placement.to_pixels(ground, grid.crs) / cell - 0.5
        origin, column_knot = np.floor(np.nan_to_num(exact.min(0), posinf=0, neginf=0)), column_knot - column_knot[0]
        shares, positions = np.arange(LATTICE_PX, dtype=np.float32)[:, None] / LATTICE_PX, []
        for coarse, first in zip(exact.T.reshape(2, *knots[0].shape), origin, strict=True):
            wide = coarse[:, column_knot] + np.diff(coarse, axis=1)[:, column_knot] * (across / LATTICE_PX)
            # To a 64th of a cell, so that float32 is exact from here on wherever the window starts.
            wide = (np.rint(wide * 64) / 64 - first).astype(np.float32, order="C")[:, None]
            full = np.diff(wide, axis=0) * shares
            full += wide[:-1]
            positions.append(full.reshape(-1, len(across))[down[0] :][: len(down)])
        return origin, positions

    def read_cells(self, cells: Window, cell_px: tuple[int, int]) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """Values and validity for a window of the file, measured in cells of several pixels."""
        whole = Window(0, 0, self.placement.rows // cell_px[0], self.placement.columns // cell_px[1])
        if self.held is None:
            return self._decoded(cells, cell_px, whole)
        with self.file.lock:
            if cell_px not in self.held:
                self.held[cell_px] = self._decoded(whole, cell_px, whole)
        values, valid = self.held[cell_px]
        return values[cells.within(whole)], valid[cells.within(whole)]

    def _decoded(
        self, cells: Window, cell_px: tuple[int, int], whole: Window
    ) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        bands = self.bands
        wider = cells.grown(COLLAR_PX + FRINGE_PX if bands.collars else 0).clipped(whole)
        request = {
            "window": Window(*np.multiply(wider, cell_px * 2).tolist()).ranges,
            "resampling": Resampling.nearest if self.categorical else Resampling.average,
        }
        with self.file.open(for_pixels=True) as dataset:
            values = np.empty((*wider.shape, len(bands.indexes)), dataset.dtypes[bands.indexes[0] - 1])
            dataset.read(list(bands.indexes), out=np.moveaxis(values, -1, 0), **request)
            valid = np.ones(wider.shape, bool)
            if bands.masked:
                valid &= dataset.read_masks(1, out_shape=wider.shape, **request) > 127
            if bands.alpha:
                valid &= dataset.read(bands.alpha, out_shape=wider.shape, **request) > 127
        planes = np.moveaxis(values, -1, 0)
        present = np.ones(wider.shape, bool)
        if bands.nodata is not None:
            present &= np.logical_or.reduce([plane != bands.nodata for plane in planes])
        if values.dtype.kind == "f":
            present &= np.logical_and.reduce([np.isfinite(plane) for plane in planes])
        if bands.nodata_is_zero:
            values[~present] = 0
        else:
            valid &= present
        if bands.palette is not None:
            colours = bands.palette.take(planes[0], axis=0, mode="clip")
            values, valid = colours[..., :3].copy(), valid & (colours[..., 3] > 0)
        if values.dtype.name not in OPENCV_TYPES or values.dtype.kind == "f":
            values = np.where(valid[..., None], values, 0).astype(np.float32)
        for low, high in bands.collars:
            valid &= ~_collar(values, low, high)
        core = cells.within(wider)
        return values[core], valid[core] * np.uint8(255)


def _collar(values: NDArray[Any], low: float, high: float) -> NDArray[np.bool_]:
    """Broad flat regions in a range of values. Ground beyond the edge counts as flat, so a thin collar is found too."""
    flat = np.logical_and.reduce([(plane >= low) & (plane <= high) for plane in np.moveaxis(values, -1, 0)])
    padded = np.pad(flat.view(np.uint8), COLLAR_PX, constant_values=1)
    inner = (slice(COLLAR_PX, -COLLAR_PX),) * 2
    broad = cv2.morphologyEx(padded, cv2.MORPH_OPEN, np.ones((COLLAR_PX, COLLAR_PX), np.uint8))[inner]
    return np.asarray(cv2.dilate(broad, np.ones((2 * FRINGE_PX + 1,) * 2, np.uint8)), bool)
