"""Road probability as a cloud-optimised GeoTIFF."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import rasterio.shutil
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from roadweave.errors import OutputError
from roadweave.geo.grid import Window
from roadweave.imagery.files import OUTPUT_TAG, is_our_raster
from roadweave.network.probability import DECODED, ProbabilityRaster
from roadweave.network.scratch import UNOBSERVED
from roadweave.outputs import check_target
from roadweave.work import map_in_order, usable_cores

# GDAL would otherwise keep a twentieth of the machine's memory in blocks.
CACHE_BYTES = 2**27
BLOCK_PX = 512


def check_probability_target(path: Path, *, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Refuse a place that the raster cannot or must not be written to."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"{path} would be a GeoTIFF; end its name in .tif.")
    check_target(path, is_ours=is_our_raster, overwrite=overwrite, inputs=inputs)


def write_probability(raster: ProbabilityRaster, path: Path) -> None:
    """Create a float32 file from 0 to 1, with NaN where unobserved. A plain copy lies beside it meanwhile."""
    plain, threads = path.with_suffix(".plain"), usable_cores()
    options = {"compress": "deflate", "level": 1, "resampling": "average", "bigtiff": "if_safer", "sparse_ok": True}
    try:
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
            _write_plain(raster, plain)
            rasterio.shutil.copy(plain, path, "COG", num_threads=threads, **options)
            plain.unlink()
            # GDAL does not report every failed write, so the file is read back.
            with rasterio.open(path, num_threads=threads) as file:
                whole = all(
                    np.array_equal(np.isnan(file.read(1, window=window.ranges)), raster.read(window) == UNOBSERVED)
                    for window in raster.windows
                )
    except (RasterioError, CPLE_BaseError):
        whole = False
    if not whole:
        raise OSError("the disk may be full")


def _write_plain(raster: ProbabilityRaster, path: Path) -> None:
    def decoded(window: Window) -> NDArray[np.float32]:
        return np.asarray(cv2.LUT(raster.read(window), DECODED), np.float32)

    grid = raster.grid
    layout = {"tiled": True, "blockxsize": BLOCK_PX, "blockysize": BLOCK_PX, "sparse_ok": True, "bigtiff": "yes"}
    place = {"crs": grid.crs and grid.crs.to_wkt(), "transform": grid.transform, "nodata": np.nan}
    with rasterio.open(path, "w", "GTiff", grid.columns, grid.rows, 1, dtype="float32", **layout, **place) as file:
        file.update_tags(**{OUTPUT_TAG: "road probability"})
        file.set_band_description(1, "road probability")
        planes = map_in_order(decoded, raster.windows, workers=1, label="Writing probability")
        for window, plane in zip(raster.windows, planes, strict=True):
            file.write(plane, 1, window=window.ranges)
