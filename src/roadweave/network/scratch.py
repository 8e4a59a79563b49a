"""A byte for each pixel of a scene, kept on disk so that memory does not grow with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.errors import RasterioError

from roadweave.errors import OutputError
from roadweave.geo.cells import CellIndex
from roadweave.geo.grid import Grid, Points, Window
from roadweave.work import map_in_order

UNOBSERVED = 255
BLOCK_PX = 256
DEFAULT_WINDOW_PX = 1536

Codes = NDArray[np.uint8]


@dataclass(frozen=True)
class ScratchRaster:
    """A sparse GeoTIFF. What was not written reads as `UNOBSERVED`."""

    path: Path
    grid: Grid
    windows: Sequence[Window]

    @contextmanager
    def writing(self) -> Iterator[Callable[[Window, Codes], None]]:
        """Create the file, and give the function that writes a window of it."""
        grid = self.grid
        layout = {"tiled": True, "blockxsize": BLOCK_PX, "blockysize": BLOCK_PX, "sparse_ok": True, "bigtiff": "yes"}
        place = {"crs": grid.crs and grid.crs.to_wkt(), "transform": grid.transform, "nodata": UNOBSERVED}
        last: tuple[Window, Codes] | None = None

        def write(window: Window, codes: Codes) -> None:
            nonlocal last
            file.write(codes, 1, window=window.ranges)
            last = (window, codes) if codes.min() < UNOBSERVED else last

        try:
            with rasterio.open(
                self.path, "w", "GTiff", grid.columns, grid.rows, 1, dtype="uint8", compress="zstd", zstd_level=1,
                **layout, **place,
            ) as file:  # fmt: skip
                yield write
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

    def codes_at(self, points: Points, workers: int) -> Codes:
        """The codes at (column, row) positions."""
        pixels = np.floor(points).astype(np.int64)
        groups = list(CellIndex(points, DEFAULT_WINDOW_PX).groups())

        def look_up(group: NDArray[np.int32]) -> Codes:
            window = Window.around(np.floor(points[group]) + 0.5)
            return self.read(window)[pixels[group, 1] - window.top, pixels[group, 0] - window.left]

        codes = np.empty(len(points), np.uint8)
        for group, found in zip(groups, map_in_order(look_up, groups, workers=workers, label="Sampling"), strict=True):
            codes[group] = found
        return codes

    def _no_room(self) -> OutputError:
        return OutputError(f"{self.path.parent} has no room for scratch data; free some space or set TMPDIR.")
