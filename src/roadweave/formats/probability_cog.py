"""Road probability as a cloud-optimised GeoTIFF."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.formats.cog import writing_cog
from roadweave.geo.grid import Window
from roadweave.imagery.files import OUTPUT_TAG
from roadweave.network.probability import DECODED, ProbabilityRaster
from roadweave.work import map_in_order


def write_probability(raster: ProbabilityRaster, path: Path) -> None:
    """Create a float32 file from 0 to 1, with NaN where unobserved."""

    def decoded(window: Window) -> NDArray[np.float32]:
        return np.asarray(cv2.LUT(raster.read(window), DECODED), np.float32)

    with writing_cog(path, raster.grid, ["road probability"], are_classes=False) as (file, put):
        file.update_tags(**{OUTPUT_TAG: "road probability"})
        planes = map_in_order(decoded, raster.windows, workers=1, label="Writing probability")
        for window, plane in zip(raster.windows, planes, strict=True):
            put(window, plane[None])
