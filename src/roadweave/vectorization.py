"""`vectorize`: another tool's mask or probabilities in, a routable road network out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pyproj import CRS

from roadweave.errors import InputError, require_between
from roadweave.geo.area import Area, AreaSource, read_area
from roadweave.imagery.files import RasterSource, open_rasters
from roadweave.imagery.layer import Layer
from roadweave.imagery.masks import COARSEST_MASK_M, MaskCoding, find_coding, mask_layer
from roadweave.imagery.mosaic import Mosaic, lay_out
from roadweave.imagery.placement import place
from roadweave.network.build import Settings
from roadweave.network.probability import ProbabilityRaster
from roadweave.network.road_network import RoadNetwork
from roadweave.network.scratch import DEFAULT_WINDOW_PX
from roadweave.network.tidy import Tidying
from roadweave.outputs import StrPath
from roadweave.pipeline import Job, Rasters, names_of, paths_of, versions_of
from roadweave.work import limited_to

# Finer masks are averaged down by a whole factor, to about this. Others keep their pixels, and so their thin lines.
FINEST_WORKING_M = 0.5
CODING_FIX = "name the road class with --road-value, or the value of certain road with --max-value"


def vectorize(
    mask: RasterSource,
    output: StrPath | None = None,
    *,
    threshold: float = 0.5,
    repair: str = "default",
    area: "AreaSource | None" = None,
    pixel_size_m: float | None = None,
    crs: str | None = None,
    road_value: float | None = None,
    max_value: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    window_px: int = DEFAULT_WINDOW_PX,
    overwrite: bool = False,
) -> RoadNetwork:
    """Turn a road mask or probability raster, with pixels of up to 10 m, into a network.

    Masks of 0 and one other value, and probabilities from 0 to 1 or to 255, need no option.

    Args:
        mask: A file, a folder, a GeoTIFF's URL or an open rasterio dataset, or several.
        output: Where to write the network: `.gpkg`, `.geojson` or `.parquet`.
        threshold: The probability from which a pixel is road.
        repair: "default" closes gaps by evidence, "tr2rm" as that paper does, and "none" not at all.
        area: Polygons that limit the ground to map.
        pixel_size_m: The ground size of a pixel, where the georeference is missing or wrong.
        crs: The CRS of files that have coordinates but no CRS.
        road_value: The road class, in a raster of several classes.
        max_value: The value that means certain road, such as 100 for percentages.
        workers: The number of threads; by default, every usable core.
        scheduler: The address of a dask.distributed scheduler, whose workers then read the raster.
        window_px: The side of the windows that the raster is cut into.
        overwrite: Replace an output that holds more than roadweave's own work.
    """
    require_between("--threshold", threshold, 0.001, 0.999)
    require_between("--workers", workers, 1, 1024)
    require_between("--max-value", max_value, 1e-6, 1e12)
    if road_value is not None and max_value is not None:
        raise InputError("--road-value and --max-value are two ways to read a raster; give only one.")
    job = Job(output, None, None if area is None else read_area(area), repair, scheduler, window_px, overwrite)
    layers = [
        mask_layer(
            file,
            place(file, pixel_size_m=pixel_size_m, crs=crs, coarsest_m=COARSEST_MASK_M),
            categorical=road_value is not None,
        )
        for file in open_rasters(mask)
    ]
    mosaics = _lay_out(layers, job.area)
    job.check_outputs(mosaics, paths_of(mosaics))
    stated = road_value is not None or max_value is not None
    coding = MaskCoding(road_value, max_value or 1) if stated else find_coding(layers, fix=CODING_FIX)
    options = {"threshold": threshold, "pixel_size_m": pixel_size_m, "crs": crs, **vars(coding)}
    with limited_to(workers):
        return _run(job, mosaics, coding, threshold, options)


def trace_mask(layer: Layer, coding: MaskCoding) -> RoadNetwork:
    """A mask's own roads, with no gap closed."""
    job = Job(None, None, None, "none", None, DEFAULT_WINDOW_PX, overwrite=False)
    return _run(job, _lay_out([layer], None), coding, 0.5, {})


def _lay_out(layers: Sequence[Layer], area: Area | None) -> list[Mosaic]:
    finest_m = min(min(layer.placement.pixel_sizes_m) for layer in layers)
    return lay_out(layers, finest_m * max(1, int(FINEST_WORKING_M / finest_m + 0.05)), area)


def _run(
    job: Job, mosaics: Sequence[Mosaic], coding: MaskCoding, threshold: float, options: dict[str, Any]
) -> RoadNetwork:
    # Another tool's faint roads are not ours to judge: whatever passes the threshold stays.
    settings = Settings(
        threshold, tidying=Tidying(min_dangling_probability=0, min_fragment_probability=0, min_part_m=20)
    )

    def map_mask(mosaic: Mosaic, rasters: Rasters, crs: CRS | None) -> tuple[RoadNetwork, ProbabilityRaster]:
        raster = rasters.estimate("mask", partial(coding.read, mosaic))
        return job.build(rasters, raster, settings, crs)

    provenance = {"command": "vectorize", "inputs": names_of(mosaics), "options": options}
    return job.run(mosaics, [partial(map_mask, mosaic) for mosaic in mosaics], provenance, versions_of(mosaics))
