"""A raster of measurements, such as flood depths, looked up in its own cells."""

from dataclasses import dataclass

import numpy as np
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.cells import CellIndex
from roadweave.geo.grid import Points, Window
from roadweave.imagery.bands import Bands, has_mask, true_alpha
from roadweave.imagery.files import RasterFile
from roadweave.imagery.layer import Layer
from roadweave.imagery.placement import stated_placement
from roadweave.network.sketch import Flags, Floats

BLOCK_PX = 512
# No depth lies outside this range, in any unit; files that do not declare their nodata use such values for it.
PLAUSIBLE = (-998, 1e9)


@dataclass(frozen=True)
class DepthRaster:
    """One band, with the scale and offset that its file declares."""

    layer: Layer
    scale: float
    offset: float

    @classmethod
    def open(cls, file: RasterFile, crs: str | None) -> "DepthRaster":
        """`crs` serves a file that has none."""
        placement = stated_placement(file, crs)
        if not placement.anchored:
            raise InputError(f"{file.name} has no georeference; export it from your GIS as a GeoTIFF.")
        with file.open() as dataset:
            alpha = true_alpha(dataset, [1])
            if dataset.count - bool(alpha) != 1:
                raise InputError(f"{file.name} has {dataset.count} bands; save the depths alone, as one band.")
            bands = Bands((1,), "depths", dataset.dtypes[0], None, has_mask(dataset), alpha, dataset.nodata)
            return cls(Layer(file, placement, bands), dataset.scales[0], dataset.offsets[0])

    def at(self, xy: Points, crs: CRS | None) -> tuple[Floats, Flags]:
        """The values at some points, with NaN for none; and which points are within the raster."""
        placement, values = self.layer.placement, np.full(len(xy), np.nan)
        with np.errstate(invalid="ignore"):  # far points do not project
            cells = np.floor(placement.to_pixels(xy, crs))
        is_within = Window(0, 0, placement.rows, placement.columns).holds(cells)
        within = np.flatnonzero(is_within)
        for group in CellIndex(cells[within], BLOCK_PX).groups():
            window = Window.around(cells[within[group]] + 0.5)
            block, valid = self.layer.read_cells(window, (1, 1))
            columns, rows = (cells[within[group]] - (window.left, window.top)).astype(int).T
            found = block[rows, columns, 0].astype(float)
            is_known = (valid[rows, columns] > 0) & (found > PLAUSIBLE[0]) & (found < PLAUSIBLE[1])
            values[within[group]] = np.where(is_known, found * self.scale + self.offset, np.nan)
        return values, is_within
