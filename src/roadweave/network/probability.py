"""Road probability for a whole scene, kept on disk so that memory does not grow with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import rasterio
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.errors import RasterioError

from roadweave.errors import OutputError
from roadweave.geo.cells import CellIndex
from roadweave.geo.grid import Grid, Points, Window
from roadweave.work import map_in_order

# A byte holds the square root of the probability: the faint values under trees are the evidence for repair.
CERTAIN = 254
UNOBSERVED = 255
# The probability for each byte; NaN where unobserved.
DECODED = np.append(np.linspace(0, 1, CERTAIN + 1) ** 2, np.nan).astype(np.float32)
BLOCK_PX = 256
DEFAULT_WINDOW_PX = 1536

Codes = NDArray[np.uint8]
# A window's probability, and where it was observed.
Estimate = tuple[NDArray[np.float32], NDArray[np.bool_]]
Estimator = Callable[[Window], Estimate]


class Ground(Protocol):
    """A grid, and the part of it to map."""

    @property
    def grid(self) -> Grid:
        """The working grid."""

    @property
    def source_crs(self) -> CRS | None:
        """The CRS that results are given in."""

    def windows(self, size_px: int) -> list[Window]:
        """The windows that have ground to map."""

    def inside_area(self, window: Window) -> NDArray[np.bool_]:
        """Which pixels of a window the user asked for."""


def encode(probability: NDArray[np.float32], observed: NDArray[np.bool_]) -> Codes:
    """Probabilities as bytes."""
    codes = np.asarray(cv2.convertScaleAbs(np.sqrt(probability), alpha=CERTAIN), np.uint8)
    np.copyto(codes, UNOBSERVED, where=~observed)
    return codes


@dataclass(frozen=True)
class ProbabilityRaster:
    """A sparse scratch GeoTIFF of codes, and the windows that were written."""

    path: Path
    grid: Grid
    windows: Sequence[Window]

    @classmethod
    def estimate(
        cls, path: Path, ground: Ground, estimator: Estimator, *, window_px: int, workers: int
    ) -> "ProbabilityRaster":
        """Fill a raster from a function that gives a window's probability and where it was observed."""

        def codes(window: Window) -> Codes:
            probability, observed = estimator(window)
            return encode(probability, observed & ground.inside_area(window))

        raster = cls(path, ground.grid, ground.windows(window_px))
        raster.write(map_in_order(codes, raster.windows, workers=workers, label="Finding roads"))
        return raster

    def write(self, windows_codes: Iterable[Codes]) -> None:
        """Create the file from the codes of each window."""
        grid = self.grid
        layout = {"tiled": True, "blockxsize": BLOCK_PX, "blockysize": BLOCK_PX, "sparse_ok": True, "bigtiff": "yes"}
        place = {"crs": grid.crs and grid.crs.to_wkt(), "transform": grid.transform, "nodata": UNOBSERVED}
        last = None
        try:
            with rasterio.open(
                self.path, "w", "GTiff", grid.columns, grid.rows, 1, dtype="uint8", compress="zstd", zstd_level=1,
                **layout, **place,
            ) as file:  # fmt: skip
                for window, codes in zip(self.windows, windows_codes, strict=True):
                    file.write(codes, 1, window=window.ranges)
                    last = (window, codes) if codes.min() < UNOBSERVED else last
        except RasterioError as error:
            raise self._no_room() from error
        # A write that fails as the file closes is not reported, and would read as unobserved ground.
        if last and not np.array_equal(self.read(last[0]), last[1]):
            raise self._no_room()

    def read(self, window: Window) -> Codes:
        """A window's codes; it may reach beyond the grid."""
        codes = np.full(window.shape, UNOBSERVED, np.uint8)
        inside = window.clipped(self.grid.whole)
        if 0 not in inside.shape:
            try:
                with rasterio.open(self.path) as file:
                    codes[inside.within(window)] = file.read(1, window=inside.ranges)
            except RasterioError as error:
                raise self._no_room() from error
        return codes

    def estimate_in(self, window: Window) -> Estimate:
        """A window's probability, which is zero where it was not observed."""
        codes = self.read(window)
        return np.asarray(cv2.LUT(codes, np.nan_to_num(DECODED)), np.float32), codes != UNOBSERVED

    def sample(self, points: Points, workers: int) -> NDArray[np.float32]:
        """The probability at (column, row) positions; NaN where unobserved."""
        pixels = np.floor(points).astype(np.int64)
        groups = list(CellIndex(points, DEFAULT_WINDOW_PX).groups())

        def look_up(group: NDArray[np.int32]) -> Codes:
            window = Window.around(np.floor(points[group]) + 0.5)
            return self.read(window)[pixels[group, 1] - window.top, pixels[group, 0] - window.left]

        values = np.empty(len(points), np.float32)
        for group, codes in zip(groups, map_in_order(look_up, groups, workers=workers, label="Repairing"), strict=True):
            values[group] = DECODED[codes]
        return values

    def _no_room(self) -> OutputError:
        return OutputError(f"{self.path.parent} has no room for scratch data; free some space or set TMPDIR.")
