"""What `extract` and `vectorize` share: checking the outputs, then probability, graph and files."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyproj import CRS

from roadweave import __version__
from roadweave.errors import InputError, OutputError, require_choice
from roadweave.formats.by_suffix import check_network_target
from roadweave.formats.cog import check_raster_target
from roadweave.formats.probability_cog import write_probability
from roadweave.geo.area import Area
from roadweave.geo.crs import WGS84
from roadweave.imagery.mosaic import Mosaic
from roadweave.inference.channels import STRIDE_PX
from roadweave.network.build import REPAIRS, Settings, Witness, build_network
from roadweave.network.probability import Estimator, Ground, ProbabilityRaster, blocks_of
from roadweave.network.road_network import RoadNetwork
from roadweave.network.tr2rm_repair import Tr2rmRepair
from roadweave.network.widths import WidthRaster
from roadweave.outputs import StrPath, staged
from roadweave.resuming import scratch_for
from roadweave.work import map_in_order, usable_cores

if TYPE_CHECKING:
    from roadweave.scheduling import Scheduler

log = logging.getLogger(__name__)

# A window in the network takes a few hundred megabytes, so further cores work inside the network instead.
MAX_WINDOWS_AT_ONCE = 6


@dataclass(frozen=True)
class Rasters:
    """Fills the scratch rasters of one cluster of data, whose paths all begin with `start`."""

    start: Path
    ground: Ground
    window_px: int
    scheduler: "Scheduler | None"

    def estimate(self, name: str, estimator: Estimator, *, widths: bool = False) -> ProbabilityRaster:
        """Compute the windows that no earlier run finished."""
        path, grid, label = Path(f"{self.start}-{name}"), self.ground.grid, "Finding roads"
        windows = self.ground.windows(self.window_px)
        raster = ProbabilityRaster(path, grid, windows, WidthRaster.over(grid, path) if widths else None)
        left, compute = raster.unfinished(), partial(blocks_of, estimator, self.ground.area)
        if len(left) < len(windows):
            log.info("Resuming with %d of %d windows finished.", len(windows) - len(left), len(windows))
        if self.scheduler:
            raster.store(left, self.scheduler.map(compute, left, label))
        else:
            workers = min(usable_cores(), MAX_WINDOWS_AT_ONCE)
            raster.store(left, map_in_order(compute, left, workers=workers, label=label))
        return raster

    def derive(self, name: str, estimator: Estimator) -> ProbabilityRaster:
        """As `estimate`, for a function of other scratch rasters, which only this machine can read."""
        return replace(self, scheduler=None).estimate(name, estimator)


# Given its rasters and the CRS wanted, gives one cluster's roads and the probability to publish.
Mapper = Callable[[Rasters, CRS | None], tuple[RoadNetwork, ProbabilityRaster]]


@dataclass(frozen=True)
class Job:
    """The options that do not depend on where the probability comes from."""

    output: StrPath | None
    probability: StrPath | None
    area: Area | None
    repair: str
    scheduler: str | None
    window_px: int
    overwrite: bool

    def __post_init__(self) -> None:
        require_choice("--repair", self.repair, REPAIRS)
        if self.window_px not in range(STRIDE_PX, 8193, STRIDE_PX):
            raise InputError(f"window_px cannot be {self.window_px}; give a multiple of {STRIDE_PX}, up to 8192.")

    def build(
        self,
        rasters: Rasters,
        raster: ProbabilityRaster,
        settings: Settings,
        crs: CRS | None,
        witness: Witness | None = None,
    ) -> tuple[RoadNetwork, ProbabilityRaster]:
        """A raster's roads, and the raster that they were traced on."""
        if self.repair != "default":
            settings = replace(settings, repair=None)
        if self.repair == "tr2rm":
            repaired = rasters.derive("repaired", partial(Tr2rmRepair().window, raster, settings.threshold))
            raster = replace(repaired, widths=raster.widths, unrepaired=raster)
        return build_network(raster, settings, crs, usable_cores(), witness), raster

    def run(
        self, grounds: Sequence[Ground], mappers: Sequence[Mapper], provenance: dict[str, Any], versions: object
    ) -> RoadNetwork:
        """Map each cluster, and write the files that were asked for. `versions` changes whenever an input does."""
        crs, provenance = grounds[0].source_crs if len(grounds) == 1 else WGS84, self._complete(provenance)
        places = [(ground.grid, ground.area and ground.area.wkb) for ground in grounds]
        output = None if self.output is None else Path(self.output)
        with ExitStack() as stack:
            scheduler = None
            if self.scheduler is not None:
                from roadweave.scheduling import connected  # an extra

                scheduler = stack.enter_context(connected(self.scheduler))
            start = stack.enter_context(scratch_for(output, (provenance, versions, places, self.window_px)))
            parts: list[RoadNetwork] = []
            for number, (ground, mapper) in enumerate(zip(grounds, mappers, strict=True)):
                part, raster = mapper(Rasters(Path(f"{start}-{number}"), ground, self.window_px, scheduler), crs)
                parts.append(part)
                if self.probability is not None:
                    write_probability(raster, stack.enter_context(staged(Path(self.probability))))
            network = replace(RoadNetwork.concat(parts), provenance=provenance)
            if output is not None:
                network.write(output, overwrite=self.overwrite)
        if network.edges.empty:
            is_blank = network.coverage.empty and "gps" not in provenance
            log.warning("No road was found%s.", ", since the input has no valid pixel" if is_blank else "")
        return network

    def check_outputs(self, grounds: Sequence[Ground], inputs: list[Path]) -> None:
        """Refuse, before the long work, any output that could not or must not be written."""
        inputs = inputs + ([self.area.path] if self.area and self.area.path else [])
        if self.output is not None:
            has_crs = all(ground.source_crs is not None for ground in grounds)
            check_network_target(Path(self.output), has_crs=has_crs, overwrite=self.overwrite, inputs=inputs)
        if self.probability is not None:
            check_raster_target(Path(self.probability), overwrite=self.overwrite, inputs=inputs)
            if len(grounds) > 1:
                raise OutputError(
                    f"{self.probability} cannot hold {len(grounds)} far-apart places; run them one by one."
                )

    def _complete(self, provenance: dict[str, Any]) -> dict[str, Any]:
        options = provenance["options"] | {"repair": self.repair, "area": self.area.name if self.area else None}
        return provenance | {"release": __version__, "options": options}


def paths_of(mosaics: Sequence[Mosaic]) -> list[Path]:
    """Every file that some mosaics read."""
    return [part for mosaic in mosaics for layer in mosaic.layers for part in layer.file.parts]


def versions_of(mosaics: Sequence[Mosaic]) -> list[object]:
    """What changes whenever a file that some mosaics read does."""
    return [layer.file.version() for mosaic in mosaics for layer in mosaic.layers]


def names_of(mosaics: Sequence[Mosaic]) -> list[str]:
    """Inputs are recorded by name alone, since a folder can tell who the user is."""
    return [layer.file.name for mosaic in mosaics for layer in mosaic.layers]
