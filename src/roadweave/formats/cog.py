"""Cloud-optimised GeoTIFFs, written a window at a time."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import DatasetWriter

from roadweave.errors import OutputError
from roadweave.geo.grid import Grid, Window
from roadweave.imagery.files import is_our_raster
from roadweave.outputs import check_target
from roadweave.work import usable_cores

# GDAL would otherwise keep a twentieth of the machine's memory in blocks.
CACHE_BYTES = 2**27
BLOCK_PX = 512

# Takes a window and its (bands, rows, columns) values.
Put = Callable[[Window, NDArray[Any]], None]


def check_raster_target(
    path: Path, *, overwrite: bool, inputs: Iterable[Path], is_ours: Callable[[Path], bool] = is_our_raster
) -> None:
    """Refuse a place that a raster cannot or must not be written to."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"{path} would be a GeoTIFF; end its name in .tif.")
    check_target(path, is_ours=is_ours, overwrite=overwrite, inputs=inputs)


@contextmanager
def writing_cog(
    path: Path, grid: Grid, band_names: list[str], *, are_classes: bool, cache_bytes: int = CACHE_BYTES
) -> Iterator[tuple[DatasetWriter, Put]]:
    """Create bytes with 0 for no data, or else float32 with NaN. A plain copy lies beside the file meanwhile."""
    plain, threads, checksums = path.with_suffix(".plain"), usable_cores(), dict[Window, int]()
    dtype, nodata, resampling = ("uint8", 0, "mode") if are_classes else ("float32", np.nan, "average")
    layout = {"tiled": True, "blockxsize": BLOCK_PX, "blockysize": BLOCK_PX, "sparse_ok": True, "bigtiff": "yes"}
    place = {"crs": grid.crs and grid.crs.to_wkt(), "transform": grid.transform, "nodata": nodata, "dtype": dtype}
    place["count"] = len(band_names)
    options = {"compress": "deflate", "level": 1, "resampling": resampling, "bigtiff": "if_safer", "sparse_ok": True}

    def put(window: Window, planes: NDArray[Any]) -> None:
        file.write(planes, window=window.ranges)
        checksums[window] = _checksum(planes)

    try:
        with rasterio.Env(GDAL_CACHEMAX=cache_bytes):
            with rasterio.open(plain, "w", "GTiff", grid.columns, grid.rows, **layout, **place) as file:
                file.descriptions = band_names
                yield file, put
            rasterio.shutil.copy(plain, path, "COG", num_threads=threads, **options)
            plain.unlink()
            # GDAL does not report every failed write, so the file is read back.
            with rasterio.open(path, num_threads=threads) as file:
                whole = all(_checksum(file.read(window=one.ranges)) == sum_ for one, sum_ in checksums.items())
    except (RasterioError, CPLE_BaseError):
        whole = False
    if not whole:
        raise OSError("the disk may be full")


def _checksum(planes: NDArray[Any]) -> int:
    """Of where there are values, which is what a lost block changes."""
    return zlib.crc32(np.packbits(planes != 0 if planes.dtype == np.uint8 else np.isnan(planes)).data)
