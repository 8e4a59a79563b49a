"""Road probability as a cloud-optimised GeoTIFF."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from roadweave.errors import OutputError
from roadweave.imagery.files import OUTPUT_TAG, is_our_raster
from roadweave.network.probability import DECODED, ProbabilityRaster
from roadweave.network.scratch import UNOBSERVED
from roadweave.outputs import check_target


def check_probability_target(path: Path, *, overwrite: bool, inputs: Iterable[Path]) -> None:
    """Refuse a place that the raster cannot or must not be written to."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"{path} would be a GeoTIFF; end its name in .tif.")
    check_target(path, is_ours=is_our_raster, overwrite=overwrite, inputs=inputs)


def write_probability(raster: ProbabilityRaster, path: Path) -> None:
    """Create a float32 file from 0 to 1, with NaN where unobserved. GDAL decodes the bytes as it copies."""
    grid, add = raster.grid, ElementTree.SubElement
    view = ElementTree.Element("VRTDataset", rasterXSize=str(grid.columns), rasterYSize=str(grid.rows))
    if grid.crs:
        add(view, "SRS").text = grid.crs.to_wkt()
    add(view, "GeoTransform").text = ",".join(map(str, grid.transform.to_gdal()))
    add(add(view, "Metadata"), "MDI", key=OUTPUT_TAG).text = "road probability"
    band = add(view, "VRTRasterBand", dataType="Float32", band="1")
    add(band, "Description").text, add(band, "NoDataValue").text = "road probability", "nan"
    source = add(band, "ComplexSource")
    add(source, "SourceFilename").text, add(source, "NODATA").text = str(raster.path), str(UNOBSERVED)
    add(source, "LUT").text = ",".join(f"{code}:{value}" for code, value in enumerate(DECODED[:UNOBSERVED]))
    options = {"compress": "deflate", "level": 1, "resampling": "average", "bigtiff": "if_safer", "sparse_ok": True}
    try:
        rasterio.shutil.copy(ElementTree.tostring(view, "unicode"), path, "COG", num_threads="all_cpus", **options)
        # GDAL does not report every failed write, so the file is read back.
        with rasterio.open(path, num_threads="all_cpus") as file:
            whole = all(
                np.array_equal(np.isnan(file.read(1, window=window.ranges)), raster.read(window) == UNOBSERVED)
                for window in raster.windows
            )
    except (RasterioError, CPLE_BaseError):
        whole = False
    if not whole:
        raise OSError("the disk may be full")
