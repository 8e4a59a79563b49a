"""Mapping from traces, alone or with imagery."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.crs import to_grid_px
from roadweave.geo.grid import Window
from roadweave.imagery.burn import burn_area, burn_near
from roadweave.imagery.scene import Scene
from roadweave.inference.model import Manifest, Model
from roadweave.inference.settings import graph_settings
from roadweave.inference.tiling import WindowPredictor
from roadweave.memory import give_back_memory
from roadweave.network.probability import Estimate, Ground, ProbabilityRaster, decode
from roadweave.network.road_network import RoadNetwork
from roadweave.network.scratch import UNOBSERVED
from roadweave.network.skeleton import observed_ground
from roadweave.pipeline import Job, Rasters, names_of, versions_of
from roadweave.traces.alignment import measure_offset
from roadweave.traces.feature_sets import FeatureSet, feature_set_of
from roadweave.traces.files import TraceSource, find_files
from roadweave.traces.fixes import Fixes
from roadweave.traces.placing import TraceGround, lay_out_traces, place_traces
from roadweave.traces.readers.columns import NamedColumns
from roadweave.traces.testimony import Testimony
from roadweave.work import usable_cores

log = logging.getLogger(__name__)

# The fused probability never falls below this share of the imagery's own, so traces cannot erase a clear road.
IMAGERY_FLOOR = 0.8
# Probability from traces is published this near the roads that were kept.
PUBLISHED_WITHIN_M = 12


@dataclass(frozen=True)
class TraceOptions:
    """The arguments of `extract` that concern traces."""

    source: TraceSource
    columns: NamedColumns | None
    crs: str | None
    max_shift_m: float
    keep_private: bool


def map_with_traces(
    job: Job,
    model: Model,
    scenes: Sequence[Scene],
    options: TraceOptions,
    predictor_for: Callable[[Sequence[Ground]], WindowPredictor],
    provenance: dict[str, Any],
) -> RoadNetwork:
    """Read, clean and place the traces, and then map each cluster."""
    features, files = feature_set_of(model), find_files(options.source)
    mosaics, paths = [scene.mosaic for scene in scenes], [file for file in files if isinstance(file, Path)]
    job.check_outputs(mosaics, paths)
    grounds: Sequence[Ground]
    if scenes:
        grounds = mosaics
        grids = [mosaic.grid for mosaic in mosaics]
        placed, ledger = place_traces(files, options.columns, options.crs, grids, names_of(mosaics)[0])
    else:
        pixel_size_m = model.manifest.pixel_size_m * features.scale_alone
        alone, ledger = lay_out_traces(files, options.columns, options.crs, pixel_size_m, job.area)
        grounds, placed = alone, [ground.fixes for ground in alone]
        job.check_outputs(grounds, paths)
    give_back_memory()
    for line in ledger.describe():
        log.info("%s", line)
    fusion = Fusion(job, predictor_for(grounds), features, model.manifest, ledger.name, options)
    if scenes:
        mappers = [partial(fusion.map_both, scene, placed) for scene in scenes]
    else:
        mappers = [partial(fusion.map_traces, ground) for ground in alone]
    # Trace files are often named after a vehicle or a moment, so only their number is recorded.
    provenance = provenance | {"gps": {"files": len(files), "fixes": ledger.counts["read"]}}
    network = job.run(grounds, mappers, provenance, [*versions_of(mosaics), *(fixes.digest() for fixes in placed)])
    if fusion.counts["overpasses"]:
        log.info("Crossings where no trip turns, taken for overpasses: %d.", fusion.counts["overpasses"])
    if not options.keep_private:
        log.info(
            "Dead ends left out because only one vehicle drove them: %d (see --keep-private).", fusion.counts["private"]
        )
    return network


@dataclass(frozen=True)
class Fusion:
    """One run's model and options. Its two methods are a `Job`'s mappers."""

    job: Job
    predictor: WindowPredictor
    features: FeatureSet
    manifest: Manifest
    traces_name: str
    options: TraceOptions
    counts: Counter[str] = field(default_factory=Counter)

    def map_traces(
        self, ground: TraceGround, rasters: Rasters, crs: CRS | None
    ) -> tuple[RoadNetwork, ProbabilityRaster]:
        """From traces alone."""
        raster = self._with_traces(ground.fixes, None, rasters)
        testimony = Testimony(ground.fixes, usable_cores(), self.options.keep_private, counts=self.counts)
        network, raster = self.job.build(rasters, raster, graph_settings(self.manifest, "traces"), crs, testimony)
        return network, self._published(raster, None, rasters, network)

    def map_both(
        self, scene: Scene, placed: list[Fixes], rasters: Rasters, crs: CRS | None
    ) -> tuple[RoadNetwork, ProbabilityRaster]:
        """From imagery first, which aligns the traces and tells each road's source, and then from both.

        The scene's fixes are taken off the front of `placed`, so that their memory can be freed.
        """
        mosaic, pixel_size_m, workers = scene.mosaic, scene.mosaic.grid.pixel_size_m, usable_cores()
        has_widths = "width" in self.manifest.outputs
        imagery = rasters.estimate("imagery", partial(self.predictor.imagery, scene), widths=has_widths)
        fixes = self._aligned(placed.pop(0), imagery)
        with_traces = self._with_traces(fixes, scene, rasters)

        def estimate(window: Window) -> Estimate:
            fused, near_traces, _ = with_traces.estimate_in(window)
            alone, observed, _ = imagery.estimate_in(window)
            # Traces also fill the imagery's holes, but do not go beyond its outline.
            near_traces &= burn_area(mosaic.wanted, window)
            np.copyto(alone, np.maximum(fused, IMAGERY_FLOOR * alone), where=near_traces)
            return Estimate(alone, observed | near_traces)

        raster = replace(rasters.derive("fused", estimate), widths=imagery.widths)
        testimony = Testimony(
            fixes,
            workers,
            self.options.keep_private,
            lambda xy: imagery.sample(xy / pixel_size_m, workers) >= self.manifest.thresholds["road"],
            observed_ground(imagery),
            counts=self.counts,
        )
        del fixes
        network, raster = self.job.build(rasters, raster, graph_settings(self.manifest, "both"), crs, testimony)
        return network, self._published(raster, imagery, rasters, network)

    def _with_traces(self, fixes: Fixes, scene: Scene | None, rasters: Rasters) -> ProbabilityRaster:
        maps = self.features.prepare(fixes, rasters.ground.grid.pixel_size_m)
        raster = rasters.estimate("traces", partial(self.predictor.with_traces, maps, scene))
        self.predictor.segmenter.free_memory()
        return raster

    def _aligned(self, fixes: Fixes, imagery: ProbabilityRaster) -> Fixes:
        offset, max_shift_m = measure_offset(fixes.xy, imagery), self.options.max_shift_m
        if offset is None:
            log.info("The traces and the imagery share too little road to measure an offset.")
            return fixes
        if max_shift_m and offset.size_m > max_shift_m:
            raise InputError(
                f"{self.traces_name} lies {offset} of the imagery's roads; if it is in GCJ-02, BD-09 or another CRS, "
                f"say so with --gps-crs; or move it with --max-shift {offset.size_m * 1.1:.0f}, or leave it with 0."
            )
        log.info("The traces lie %s of the imagery's roads%s.", offset, ", and were moved" * bool(max_shift_m))
        return fixes.moved(np.add(fixes.xy, offset.shift_m, out=fixes.xy)) if max_shift_m else fixes

    def _published(
        self, raster: ProbabilityRaster, imagery: ProbabilityRaster | None, rasters: Rasters, network: RoadNetwork
    ) -> ProbabilityRaster:
        """The raster would show the dead ends that were left out, so away from the roads it holds imagery alone."""
        if self.options.keep_private or self.job.probability is None:
            return raster
        grid, radius_px = raster.grid, PUBLISHED_WITHIN_M / raster.grid.pixel_size_m
        roads = shapely.STRtree(
            shapely.transform(network.edges.geometry.to_numpy(), lambda xy: to_grid_px(xy, network.crs, grid))
        )

        def estimate(window: Window) -> Estimate:
            near = burn_near(roads, radius_px, window)
            codes = np.where(near, raster.read(window), imagery.read(window) if imagery else UNOBSERVED)
            return Estimate(decode(codes), codes != UNOBSERVED)

        return rasters.derive("published", estimate)
