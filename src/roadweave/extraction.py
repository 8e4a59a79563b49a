"""`extract`: imagery, GPS traces or both in, a routable road network out."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from pyproj import CRS

from roadweave.errors import InputError, require_between, require_choice
from roadweave.geo.area import AreaSource, read_area
from roadweave.imagery.files import RasterSource
from roadweave.imagery.scene import Scene, open_scenes
from roadweave.inference.model import Manifest, Model
from roadweave.inference.runtime import QUALITIES, choose_precision, loaded
from roadweave.inference.settings import graph_settings
from roadweave.inference.tiling import WindowPredictor
from roadweave.network.probability import Ground, ProbabilityRaster
from roadweave.network.road_network import RoadNetwork
from roadweave.network.scratch import DEFAULT_WINDOW_PX
from roadweave.outputs import StrPath
from roadweave.pipeline import MAX_WINDOWS_AT_ONCE, Job, Rasters, names_of, paths_of, versions_of
from roadweave.work import limited_to, usable_cores

if TYPE_CHECKING:
    from roadweave.traces.files import TraceSource

log = logging.getLogger(__name__)


def extract(
    imagery: "RasterSource | None" = None,
    output: StrPath | None = None,
    *,
    gps: "TraceSource | None" = None,
    columns: Mapping[str, str | int | None] | None = None,
    gps_crs: str | None = None,
    max_shift_m: float = 25,
    keep_private: bool = False,
    model: StrPath | Model = "default",
    quality: str = "fast",
    repair: str = "default",
    area: "AreaSource | None" = None,
    pixel_size_m: float | None = None,
    bands: Sequence[int] | None = None,
    crs: str | None = None,
    probability: StrPath | None = None,
    precision: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    window_px: int = DEFAULT_WINDOW_PX,
    overwrite: bool = False,
) -> RoadNetwork:
    """Find the roads in overhead imagery with pixels of up to 2.5 m, in GPS traces, or in both.

    Roads that cross are joined, unless trips show that one passes over the other. A run with an `output` that was
    stopped goes on from the windows that it finished.

    Args:
        imagery: A file, a folder, a GeoTIFF's URL or an open rasterio dataset, or several. They become one network.
        output: Where to write the network: `.gpkg`, `.geojson` or `.parquet`.
        gps: Traces: a file, a folder or a data frame, or several. With imagery, only its ground is mapped.
        columns: The traces' columns, by name or by number from 1, where their names do not tell, such as
            `{"vehicle": 1, "time": 2, "latlon": 3}`.
        gps_crs: The traces' CRS, or "GCJ-02" or "BD-09"; by default the file's own, or else WGS 84.
        max_shift_m: How far traces may be moved to fit the imagery. A larger offset is an error; 0 leaves them be.
        keep_private: Keep the dead ends that only one vehicle drove, which may lead to that person's door.
        model: A folder that `train` wrote, or "default".
        quality: "fast", or "best" to average over four mirror images.
        repair: "default" closes gaps by evidence, "tr2rm" as that paper does, and "none" not at all.
        area: Polygons that limit the ground to map.
        pixel_size_m: The ground size of a pixel, where the georeference is missing or wrong.
        bands: The numbers of the red, green and blue bands, from 1, or of one grey band.
        crs: The CRS of files that have coordinates but no CRS.
        probability: Where to write road probability as a cloud-optimised GeoTIFF.
        precision: "float", "int8", or "auto" for whichever is faster on this machine.
        workers: The number of threads; by default, every usable core.
        scheduler: The address of a dask.distributed scheduler, whose workers then run the model.
        window_px: The side of the windows that the scene is cut into. It changes memory use, not the result.
            The papers' networks have their own.
        overwrite: Replace outputs that hold more than roadweave's own work.

    Returns:
        The network, in the imagery's CRS or the traces' UTM zone; in EPSG:4326 for several far-apart places.
    """
    require_choice("--quality", quality, QUALITIES)
    require_between("--workers", workers, 1, 1024)
    require_between("--max-shift", max_shift_m, 0, 10_000)
    if imagery is None and gps is None:
        raise InputError("There is nothing to map; name some imagery, or traces with --gps.")
    if imagery is None and (crs or bands or pixel_size_m):
        raise InputError("--crs, --bands and --pixel-size are for imagery; give the CRS of traces with --gps-crs.")
    if gps is None and (columns or gps_crs):
        raise InputError("--columns and --gps-crs are for traces; name those with --gps.")
    model = Model.open(model)
    model.require_sources("traces" if imagery is None else "imagery" if gps is None else "both")
    window_px = model.manifest.window_px or window_px
    job = Job(output, probability, None if area is None else read_area(area), repair, scheduler, window_px, overwrite)
    manifest, precision = model.manifest, choose_precision(model, precision)
    graph, scenes = manifest.graphs["road"][precision], []
    if imagery is not None:
        with limited_to(workers):
            scenes = open_scenes(
                imagery, manifest.pixel_size_m, area=job.area, pixel_size_m=pixel_size_m, bands=bands, crs=crs
            )
    mosaics = [scene.mosaic for scene in scenes]
    job.check_outputs(mosaics, paths_of(mosaics))
    for line in (line for scene in scenes for line in scene.describe()):
        log.info("%s", line)
    options = {"quality": quality, "pixel_size_m": pixel_size_m, "bands": bands and list(map(int, bands)), "crs": crs}
    provenance = {
        "command": "extract",
        "inputs": names_of(mosaics),
        "model": {"name": model.name, "precision": precision, "sha256": manifest.sha256.get(graph)},
        "options": options,
    }

    predictor_for = partial(_predictor, model, precision, quality, window_px)
    with limited_to(workers):
        if gps is not None:
            from roadweave.fusion import TraceOptions, map_with_traces  # imagery alone does not wait for these imports

            options |= {"gps_crs": gps_crs, "max_shift_m": max_shift_m, "keep_private": keep_private}
            traces = TraceOptions(gps, columns, gps_crs, max_shift_m, keep_private)
            return map_with_traces(job, model, scenes, traces, predictor_for, provenance)
        predictor = predictor_for(mosaics)
        mappers = [partial(_map_imagery, job, manifest, predictor, scene) for scene in scenes]
        return job.run(mosaics, mappers, provenance, versions_of(mosaics))


def roads_in(scenes: Sequence[Scene], model: Model) -> RoadNetwork:
    """As `extract` finds them with its defaults, in imagery that is already planned."""
    model.require_sources("imagery")
    job = Job(None, None, None, "default", None, model.manifest.window_px or DEFAULT_WINDOW_PX, False)
    mosaics = [scene.mosaic for scene in scenes]
    predictor = _predictor(model, choose_precision(model, "auto"), "fast", job.window_px, mosaics)
    mappers = [partial(_map_imagery, job, model.manifest, predictor, scene) for scene in scenes]
    return job.run(mosaics, mappers, {"options": {}}, None)


def _predictor(
    model: Model, precision: str, quality: str, window_px: int, grounds: Sequence[Ground]
) -> WindowPredictor:
    # With fewer windows than cores, the spare cores work inside the network.
    window_count = min(MAX_WINDOWS_AT_ONCE, max(len(ground.windows(window_px)) for ground in grounds))
    segmenter = loaded(model, precision, max(1, usable_cores() - window_count + 1))
    if segmenter.is_on_gpu:
        log.info("The model runs on the GPU.")
    return WindowPredictor(segmenter, model.manifest.halo_px, flips=quality == "best")


def _map_imagery(
    job: Job, manifest: Manifest, predictor: WindowPredictor, scene: Scene, rasters: Rasters, crs: CRS | None
) -> tuple[RoadNetwork, ProbabilityRaster]:
    raster = rasters.estimate("imagery", partial(predictor.imagery, scene), widths="width" in manifest.outputs)
    predictor.segmenter.free_memory()
    return job.build(rasters, raster, graph_settings(manifest, "imagery"), crs)
