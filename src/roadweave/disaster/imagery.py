"""Status from imagery taken before and after."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS

from roadweave.disaster.evidence import Inspector, blocks_of
from roadweave.disaster.pair import Date, Pair, pair_up
from roadweave.disaster.stretches import Stretches, Survey
from roadweave.disaster.verdicts import STEP_M, Thresholds, judge
from roadweave.errors import InputError
from roadweave.extraction import roads_in
from roadweave.geo.area import AreaSource, read_area
from roadweave.geo.crs import WGS84, reproject
from roadweave.geo.grid import Points, apply_affine
from roadweave.imagery.files import RasterSource
from roadweave.imagery.mosaic import lay_out
from roadweave.imagery.scene import open_layers
from roadweave.inference.model import Model
from roadweave.inference.runtime import choose_precision, loaded
from roadweave.inference.tiling import WindowPredictor
from roadweave.network.build import COVERAGE_SIDE_M
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.outputs import StrPath
from roadweave.pipeline import MAX_WINDOWS_AT_ONCE, names_of, paths_of
from roadweave.work import map_in_order, usable_cores

log = logging.getLogger(__name__)

# Each date is read three times, so a small one is kept in memory.
MAX_HELD_PIXELS = 2**23


@dataclass(frozen=True)
class Reading:
    """How to read the imagery."""

    area: "AreaSource | None"
    pixel_size_m: float | None
    bands: Sequence[int] | None
    after_bands: Sequence[int] | None
    crs: str | None


def plan_survey(
    before: RasterSource,
    after: RasterSource,
    reading: Reading,
    model: StrPath | Model,
    roads: RoadNetwork | None,
    map_name: str,
) -> Survey:
    """Open and check both dates. Without `roads`, they will be found in the earlier."""
    road_model, change_model = Model.open(model), Model.open(kind="change")
    pixel_size_m = road_model.manifest.pixel_size_m
    if pixel_size_m != change_model.manifest.pixel_size_m:
        raise InputError(f"{road_model.folder} works at {pixel_size_m:g} m, and damage at 1 m; leave out --model.")
    area = None if reading.area is None else read_area(reading.area)

    def dates_of(source: tuple[RasterSource, Sequence[int] | None]) -> list[Date]:
        layers = open_layers(source[0], reading.pixel_size_m, source[1], reading.crs)
        if sum(layer.placement.rows * layer.placement.columns for layer in layers) <= MAX_HELD_PIXELS:
            layers = [layer.in_memory() for layer in layers]
        return list(map(Date.of, lay_out(layers, pixel_size_m, area)))

    sources = [(before, reading.bands), (after, reading.after_bands or reading.bands)]
    # An open dataset may serve as both dates, and is not thread-safe.
    dates, later_dates = map_in_order(
        dates_of, sources, workers=1 if before is after else min(usable_cores(), 2), label=None
    )
    earlier, later = ([date.for_roads.mosaic for date in some] for some in (dates, later_dates))
    pairs = pair_up(dates, later_dates)
    crs = roads.crs if roads else earlier[0].source_crs if len(earlier) == 1 else WGS84
    if (crs is None) != (pairs[0].grid.crs is None):
        raise InputError(f"{map_name} and the imagery cannot be laid on each other; give both a CRS.")

    def run() -> tuple[Ruler, Stretches]:
        if roads is None:
            network = roads_in([date.for_roads for date in dates], road_model)
        else:
            network = roads if len(roads.coverage) else replace(roads, coverage=_footprints(pairs, crs))
        ruler = Ruler.of(network)
        return ruler, _assess(pairs, ruler, road_model, change_model, map_name if roads else None)

    models = {
        name: {"name": one.name, "precision": precision, "sha256": one.manifest.sha256.get(one.graphs[precision].name)}
        for name, one in (("model", road_model), ("change_model", change_model))
        for precision in [choose_precision(one, "auto")]
    }
    options = {
        "area": area and area.name,
        "pixel_size_m": reading.pixel_size_m,
        "bands": reading.bands and list(map(int, reading.bands)),
        "after_bands": reading.after_bands and list(map(int, reading.after_bands)),
    }
    paths = paths_of(earlier + later) + ([area.path] if area and area.path else [])
    return Survey(
        crs, paths, {"before": names_of(earlier), "after": names_of(later), **models, "options": options}, run
    )


def _footprints(pairs: Sequence[Pair], crs: CRS | None) -> gpd.GeoSeries:
    def footprint(pair: Pair) -> shapely.Geometry:
        grid, outline = pair.grid, pair.after.for_roads.mosaic.wanted.segmentize(COVERAGE_SIDE_M)
        return shapely.transform(outline, lambda xy: reproject(apply_affine(grid.transform, xy), grid.crs, crs))

    return gpd.GeoSeries(list(map(footprint, pairs)), crs=crs)


def _assess(
    pairs: Sequence[Pair], ruler: Ruler, road_model: Model, change_model: Model, map_name: str | None
) -> Stretches:
    """Judge every step of road. `map_name` is None if the roads were found in the earlier imagery."""
    network = ruler.network
    starts, length_m = ruler.steps(np.arange(len(network.edges)), STEP_M)
    blocks = blocks_of(pairs, ruler.xy(Places(starts.edge, starts.along_m + length_m / 2)), network.crs)
    if map_name and not blocks:
        raise InputError(f"{map_name} has no road in the imagery; check its CRS, and that longitude comes first.")
    workers = max(1, min(usable_cores(), MAX_WINDOWS_AT_ONCE, len(blocks)))
    roads, change = (
        loaded(model, choose_precision(model, "auto"), usable_cores() - workers + 1)
        for model in (road_model, change_model)
    )
    predictor = WindowPredictor(roads, road_model.manifest.halo_px, flips=False)
    inspector = Inspector(predictor, change, change_model.manifest.halo_px, fits_map=map_name is not None)
    evidence, shifts_m = inspector.inspect(blocks, starts.size, workers)
    roads.free_memory()
    change.free_memory()
    if blocks:
        _report_alignment(shifts_m, len(blocks))
    return judge(starts, length_m, ruler.ends, evidence, Thresholds())


def _report_alignment(shifts_m: Points, block_count: int) -> None:
    if not len(shifts_m):
        log.warning("Too little matches to align the two images, so their georeference is trusted.")
        return
    east_m, south_m = np.median(shifts_m, 0)
    log.info(
        "The later image lies %.1f m %s and %.1f m %s of the earlier, and is aligned to it%s.",
        abs(east_m),
        "east" if east_m > 0 else "west",
        abs(south_m),
        "south" if south_m > 0 else "north",
        f" ({len(shifts_m)} of {block_count} blocks matched)" if len(shifts_m) < block_count else "",
    )
