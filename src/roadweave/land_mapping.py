"""`landuse`: imagery, zones and travel demand in, a map of land use and cover out."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rasterio

import roadweave
from roadweave.errors import InputError, OutputError, require_between, require_choice
from roadweave.formats.cog import check_raster_target
from roadweave.imagery.files import RasterSource
from roadweave.land import storage
from roadweave.land.choice import METHODS, choose
from roadweave.land.demand.reading import find_demand, read_demand
from roadweave.land.image import Image, open_image
from roadweave.land.labels import TableSource, read_cover_labels, read_zone_labels
from roadweave.land.legend import NO_CLASS, USUAL_USES, Legend
from roadweave.land.mapping import map_image, with_votes
from roadweave.land.methods import Baseline, Markov
from roadweave.land.patches import survey
from roadweave.land.result import LandUse
from roadweave.land.shapes import LayerSource, PlacedShapes
from roadweave.land.testing import Test
from roadweave.land.uses import classify_zones
from roadweave.land.zone_table import demand_table, zone_table
from roadweave.land.zones import Zones, read_zones
from roadweave.outputs import StrPath, staged
from roadweave.traces.files import TraceSource
from roadweave.work import limited_to

log = logging.getLogger(__name__)

# Holds two rows of a Sentinel-2 tile's JPEG 2000 blocks, which are slow to decode.
CACHE_BYTES = 2**29


def landuse(
    images: RasterSource,
    output: StrPath | None = None,
    *,
    zones: LayerSource,
    demand: TraceSource,
    cover_labels: LayerSource,
    zone_labels: "TableSource | None" = None,
    method: str = "auto",
    probability: StrPath | None = None,
    test_zone_labels: "TableSource | None" = None,
    test_cover_labels: "LayerSource | None" = None,
    timezone: str | None = None,
    weekend: Sequence[str] = ("sat", "sun"),
    columns: Mapping[str, str | int | None] | None = None,
    gps_crs: str | None = None,
    zone_column: str | None = None,
    red: int | None = None,
    nir: int | None = None,
    crs: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> LandUse:
    """Map cover from a multispectral image, and the use of urban ground from each zone's hourly trips.

    Args:
        images: One multispectral image, or a file for each band, at any pixel size.
        output: Where to write the map, as `.tif`. The zones go beside it.
        zones: Polygons with an id.
        demand: Trips in any of several forms, or GPS traces: files, folders or data frames.
        cover_labels: Shapes whose `label` is `urban` or another cover, such as `vegetation` or `water`.
        zone_labels: Some zones' uses, as `zone_id` and `label`. Without them, the morning and evening balance decides.
        method: "pixelwise", "mrf", "spectral", "texture", "spectral-vote", "texture-vote", or "auto" for the best
            by cross-validation within the labels.
        probability: Also write each class's probability, as a GeoTIFF.
        test_zone_labels: Other zones' uses, to measure the result against.
        test_cover_labels: Other shapes of cover, for the same.
        timezone: The local zone, such as "America/New_York", for times that have a zone or are epochs.
        weekend: The days of the weekend.
        columns: The demand's columns by role, where their names do not tell.
        gps_crs: The CRS of the demand's coordinates, or "GCJ-02" or "BD-09".
        zone_column: The column of `zones` that holds their ids.
        red: The red band's number, from 1 through all files, where names and tags do not tell.
        nir: The same for near-infrared.
        crs: The CRS of rasters that have coordinates but no CRS.
        workers: The number of threads; by default, every usable core.
        overwrite: Replace outputs that hold more than roadweave's own work.
    """
    require_choice("--method", method, ("auto", *METHODS))
    require_between("--workers", workers, 1, 4096)
    with limited_to(workers), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), ExitStack() as drafts:
        image, files = open_image(images, crs, red, nir), find_demand(demand)
        named = [zones, cover_labels, zone_labels, test_zone_labels, test_cover_labels]
        paths = [Path(one) for one in named if isinstance(one, str | os.PathLike)]
        inputs = paths + [part for one in image.files for part in one.file.parts]
        inputs += [file for file in files if isinstance(file, Path)]
        _check_targets(output, probability, inputs, overwrite)
        areas, grid = read_zones(zones, zone_column), image.placement.grid
        placed, cover = _placed(areas, image), read_cover_labels(cover_labels, image.placement)
        taught, tested = (
            None if one is None else read_zone_labels(one, areas) for one in (zone_labels, test_zone_labels)
        )
        legend = Legend.of(taught.uses.values() if taught else USUAL_USES, cover.shapes)
        labelled = taught.classes(legend, len(areas)) if taught else np.full(len(areas) + 1, NO_CLASS, np.int8)
        test_cover = None if test_cover_labels is None else read_cover_labels(test_cover_labels, image.placement)
        test = Test.of(tested, test_cover, labelled, legend)
        trips = read_demand(files, areas, named=columns or {}, crs=gps_crs, timezone=timezone, weekend=weekend)
        uses = classify_zones(trips, areas, labelled, legend, taught.name if taught else None)

        surveyed = survey(image, placed, cover, labelled, legend)
        ground, (name, fitted, scores) = surveyed.ground, choose(method, surveyed, uses, legend)
        del surveyed
        log.info("Average accuracy by cross-validation: %s.", ", ".join(f"{one} {scores[one]:.3f}" for one in scores))
        if method == "auto" and scores[name] < max(scores.values()):
            log.info("No baseline leads by its standard error, so %s is used.", name)
        if isinstance(fitted, Baseline) and name.endswith("-vote"):
            fitted = with_votes(fitted, ground, len(areas))
        with ExitStack() as writing:
            put = None
            if probability is not None:
                draft = drafts.enter_context(staged(Path(probability)))
                put = writing.enter_context(storage.writing_probabilities(draft, grid, legend, CACHE_BYTES))
            mapped = map_image(fitted, ground, legend, len(areas), put)

        table = zone_table(areas, trips, None if isinstance(fitted, Baseline) else uses, mapped, legend, grid.crs)
        provenance = {
            "release": roadweave.__version__,
            "command": "landuse",
            "inputs": [*(one.file.name for one in image.files), *(path.name for path in paths)],
            # Trace files are often named after a vehicle or a moment, so only their number is recorded.
            "demand": {"files": len(files)},
            "method": name,
            "cross_validation": {one: round(score, 4) for one, score in scores.items()},
            "field_weights": fitted.weights.round(4).tolist() if isinstance(fitted, Markov) else None,
            "uses_from": "labels" if taught else "morning and evening balance",
        }
        result = LandUse(
            legend.coded(mapped.classes),
            grid,
            dict(sorted((code, name) for name, code in legend.codes.items())),
            table,
            demand_table(areas, trips),
            provenance,
            test.of_zones(table.use),
            test.of_pixels(mapped.classes, ground, cover),
            inputs,
        )
        if output is not None:
            result.write(output, overwrite=overwrite)
    return result


def _check_targets(output: StrPath | None, probability: StrPath | None, inputs: list[Path], overwrite: bool) -> None:
    if output is not None:
        storage.check_targets(Path(output), overwrite=overwrite, inputs=inputs)
    if probability is not None:
        check_raster_target(Path(probability), overwrite=overwrite, inputs=inputs, is_ours=storage.are_probabilities)
        if output is not None and Path(output).resolve() == Path(probability).resolve():
            raise OutputError(f"{output} cannot hold both the map and --probability; choose another name for one.")


def _placed(zones: Zones, image: Image) -> PlacedShapes:
    placed = PlacedShapes(zones.shapes, np.arange(len(zones)), image.placement)
    missing = ~np.isin(np.arange(len(zones)), placed.values)
    if missing.all():
        raise InputError(f"{zones.name} has no zone on {image.name}; check both CRSs, and that they show one place.")
    if missing.any():
        log.warning("%s miss the image; they are classed in the table, but not mapped.", zones.listed(missing))
    return placed
