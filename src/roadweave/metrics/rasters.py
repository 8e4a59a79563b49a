"""A pair to score in which one side, or both, is a mask."""

from typing import Any

from roadweave.errors import InputError
from roadweave.geo.area import Area
from roadweave.imagery.files import RasterFile
from roadweave.imagery.masks import COARSEST_MASK_M, find_coding, mask_layer
from roadweave.imagery.placement import Placement, place
from roadweave.maps.reading import read_map
from roadweave.metrics.folders import is_raster
from roadweave.metrics.pixels import score_pixels
from roadweave.metrics.results import PixelFigures
from roadweave.network.road_network import RoadNetwork
from roadweave.vectorization import trace_mask


def read_with_rasters(
    predicted: Any, truth: Any, area: Area | None, pixel_size_m: float | None
) -> tuple[tuple[RoadNetwork, RoadNetwork] | None, PixelFigures | None]:
    """Both sides as networks, where their scale is known, and the pixel metrics, where both are masks."""
    files = [RasterFile(source) if is_raster(source) else None for source in (predicted, truth)]
    masks = [file for file in files if file]
    has_crs = [_has_crs(file) for file in masks]
    unscaled = len(masks) == 2 and not any(has_crs) and pixel_size_m is None

    def placed(file: RasterFile) -> Placement:
        return place(
            file, pixel_size_m=1 if unscaled else pixel_size_m, crs=None, coarsest_m=COARSEST_MASK_M, trust_file=True
        )

    if len(masks) == 2 and not all(has_crs):
        placements = [_shared_placement(masks, placed(masks[has_crs[1]]))] * 2
    else:
        placements = [placed(file) for file in masks]
    layers = [mask_layer(file, placement) for file, placement in zip(masks, placements, strict=True)]
    codings = [find_coding([layer]) for layer in layers]
    pixels = score_pixels((layers[0], layers[1]), (codings[0], codings[1]), area) if len(layers) == 2 else None
    if unscaled:
        return None, pixels
    traced = iter(trace_mask(layer, coding) for layer, coding in zip(layers, codings, strict=True))
    first, second = (
        next(traced) if file else read_map(source) for file, source in zip(files, (predicted, truth), strict=True)
    )
    return (first, second), pixels


def _has_crs(file: RasterFile) -> bool:
    with file.open() as dataset:
        return bool(dataset.crs or dataset.gcps[1] or file.crs_file)


def _shared_placement(masks: list[RasterFile], placement: Placement) -> Placement:
    """A mask with no georeference lies on the other, pixel for pixel."""
    for file in masks:
        with file.open() as dataset:
            if dataset.shape != (placement.rows, placement.columns):
                raise InputError(
                    f"{masks[0].name} and {masks[1].name} differ in size; georeference both, or resize one."
                )
    return placement
