"""Rasters that say where roads are: a training mask, or another tool's mask or probabilities."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.geo.grid import Window
from roadweave.imagery.bands import Bands, has_mask, true_alpha
from roadweave.imagery.files import RasterFile
from roadweave.imagery.layer import Layer, Patch
from roadweave.imagery.mosaic import Mosaic
from roadweave.imagery.placement import Placement
from roadweave.network.probability import Estimate, decode, encode

COARSEST_MASK_M = 10.0
# With more distinct values than this, a raster holds probabilities rather than classes.
MAX_CLASSES = 12
SCAN_PIXELS = 2**22


@dataclass(frozen=True)
class MaskCoding:
    """How values mean road: as one class, or as a share of a full-scale value."""

    road_value: float | None = None
    max_value: float = 1.0

    def probability(self, patch: Patch) -> NDArray[np.float32]:
        """From 0 to 1, by the brightest band."""
        values = np.maximum.reduce(list(np.moveaxis(patch.values, -1, 0))).astype(np.float32)
        if self.road_value is not None:
            return np.asarray(values == self.road_value, np.float32)
        return np.asarray(np.clip(values / self.max_value, 0, 1), np.float32)

    def read(self, mosaic: Mosaic, window: Window) -> Estimate:
        """Road probability and validity in a window."""

        def to_rgba(_: Layer, patch: Patch) -> NDArray[np.uint8]:
            codes = encode(self.probability(patch), patch.valid > 0)
            return np.asarray(cv2.cvtColor(codes, cv2.COLOR_GRAY2RGBA), np.uint8)

        picture = mosaic.compose(window, to_rgba)
        return Estimate(decode(picture[..., 0]), picture[..., 3] > 0)


def mask_layer(file: RasterFile, placement: Placement, *, categorical: bool = False) -> Layer:
    """A file as a mask. Palette indexes count, not their colours."""
    with file.open() as dataset:
        alpha = true_alpha(dataset, [1])
        indexes = tuple(index for index in dataset.indexes if index != alpha)
        if len(indexes) not in (1, 3):
            raise InputError(f"{file.name} has {len(indexes)} bands; save the road class alone, as one band.")
        nodata = dataset.nodata
        bands = Bands(indexes, "a mask", dataset.dtypes[0], None, has_mask(dataset), alpha, nodata)
    layer = Layer(file, placement, bands, categorical)
    # Masks often call their background nodata, so that it draws as transparent. It was still observed.
    if nodata == 0 or (nodata is not None and _has_one_positive_value(layer)):
        return replace(layer, bands=replace(bands, nodata_is_zero=True))
    return layer


def _has_one_positive_value(layer: Layer) -> bool:
    seen: set[float] = set()
    for values in (values for values in _scan(layer) if values.size):
        seen |= {float(values.min()), float(values.max())}
        if len(seen) > 1 or 0 in seen:
            return False
    return bool(seen)


def find_coding(layers: Sequence[Layer], *, fix: str = "save it with 0 for background and 255 for road") -> MaskCoding:
    """Tell 0/1, 0/255 and probabilities apart by reading every pixel; anything else is refused with the `fix`."""
    distinct: set[float] = set()
    lowest = highest = 0.0
    lit = observed = 0
    for values in (values for layer in layers for values in _scan(layer) if values.size):
        lowest, highest = min(lowest, float(values.min())), max(highest, float(values.max()))
        lit, observed = lit + int(np.count_nonzero(values)), observed + values.size
        if len(distinct) <= MAX_CLASSES:
            distinct.update(np.unique(values[values != 0])[: MAX_CLASSES + 1].tolist())
    name = layers[0].file.name
    if lowest >= 0 and len(distinct) <= 1 and (highest >= 1 or not highest):
        if observed > lit > 0.75 * observed:
            raise InputError(f"{name} marks {lit / observed:.0%} of the ground as road, so it may be inverted; {fix}.")
        return MaskCoding(max_value=highest or 1.0)
    if lowest > -0.2 and highest < 1.2:  # cubic resampling overshoots
        return MaskCoding()
    blurred_white = sum(value > 240 for value in distinct) > 1  # a mask saved as JPEG
    if lowest >= 0 and 127 < highest <= 255 and (len(distinct) > MAX_CLASSES or blurred_white):
        return MaskCoding(max_value=255)
    raise InputError(f"{name} has values from {lowest:g} to {highest:g}, neither a mask nor probabilities; {fix}.")


def _scan(layer: Layer) -> Iterator[NDArray[Any]]:
    """The observed values of a layer, in its own pixels, a strip at a time."""
    placement = layer.placement
    strip_rows = max(1, SCAN_PIXELS // placement.columns)
    for top in range(0, placement.rows, strip_rows):
        strip = Window(top, 0, min(top + strip_rows, placement.rows), placement.columns)
        values, valid = layer.read_cells(strip, (1, 1))
        yield np.maximum.reduce(list(np.moveaxis(values, -1, 0)))[valid > 0]
