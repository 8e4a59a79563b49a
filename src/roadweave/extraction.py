"""`extract`: imagery in, a routable road network out."""

import logging
from collections.abc import Sequence
from functools import partial

from roadweave.errors import require_choice
from roadweave.geo.area import AreaSource, read_area
from roadweave.imagery.files import RasterSource
from roadweave.imagery.scene import open_scenes
from roadweave.inference.model import Model
from roadweave.inference.runtime import QUALITIES, Segmenter, choose_precision
from roadweave.inference.tiling import predict_window
from roadweave.network.build import Settings
from roadweave.network.probability import DEFAULT_WINDOW_PX
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath
from roadweave.pipeline import MAX_WINDOWS_AT_ONCE, Job

log = logging.getLogger(__name__)


def extract(
    imagery: RasterSource,
    output: StrPath | None = None,
    *,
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
    window_px: int = DEFAULT_WINDOW_PX,
    overwrite: bool = False,
) -> RoadNetwork:
    """Find the roads in overhead imagery with pixels of up to 2.5 m.

    Roads that cross in the picture are joined, since imagery alone cannot tell a bridge from a junction.

    Args:
        imagery: A file, a folder or an open rasterio dataset, or several. They become one network.
        output: Where to write the network: `.gpkg`, `.geojson` or `.parquet`.
        model: A folder that `train` wrote, or "default".
        quality: "fast", or "best" to average over four mirror images.
        repair: "default" closes gaps by evidence; "none" does not.
        area: Polygons that limit the ground to map.
        pixel_size_m: The ground size of a pixel, where the georeference is missing or wrong.
        bands: The numbers of the red, green and blue bands, from 1, or of one grey band.
        crs: The CRS of files that have coordinates but no CRS.
        probability: Where to write road probability as a cloud-optimised GeoTIFF.
        precision: "float", "int8", or "auto" for whichever is faster on this CPU.
        workers: The number of threads; by default, every usable core.
        window_px: The side of the windows that the scene is cut into. It changes memory use, not the result.
        overwrite: Replace outputs that hold more than roadweave's own work.

    Returns:
        The network, in the imagery's CRS; in EPSG:4326 if the files show several far-apart places.
    """
    require_choice("--quality", quality, QUALITIES)
    job = Job(output, probability, None if area is None else read_area(area), repair, workers, window_px, overwrite)
    model = Model.open(model)
    manifest, precision = model.manifest, choose_precision(model, precision)
    scenes = open_scenes(imagery, manifest.pixel_size_m, area=job.area, pixel_size_m=pixel_size_m, bands=bands, crs=crs)
    job.check_outputs([scene.mosaic for scene in scenes])
    for line in (line for scene in scenes for line in scene.describe()):
        log.info("%s", line)
    # With fewer windows than cores, the spare cores work inside the network.
    window_count = min(MAX_WINDOWS_AT_ONCE, max(len(scene.mosaic.windows(window_px)) for scene in scenes))
    graph = manifest.graphs["road"][precision]
    segmenter = Segmenter(model.folder / graph, threads=max(1, job.cores - window_count + 1))
    predict = partial(predict_window, segmenter, halo_px=manifest.halo_px, flips=quality == "best")
    provenance = {
        "command": "extract",
        "model": {"name": model.name, "precision": precision, "sha256": manifest.sha256.get(graph)},
        "options": {
            "quality": quality,
            "pixel_size_m": pixel_size_m,
            "bands": bands and [int(band) for band in bands],
            "crs": crs,
        },
    }
    sources = [(scene.mosaic, partial(predict, scene)) for scene in scenes]
    return job.run(sources, Settings(manifest.thresholds["road"]), provenance)
