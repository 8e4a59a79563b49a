"""What `extract` and `vectorize` share: checking the outputs, then probability, graph and files."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyproj import CRS

from roadweave import __version__
from roadweave.errors import InputError, OutputError, require_between, require_choice
from roadweave.formats.by_suffix import check_network_target
from roadweave.formats.probability_cog import check_probability_target, write_probability
from roadweave.geo.area import Area
from roadweave.geo.crs import WGS84
from roadweave.imagery.mosaic import Mosaic
from roadweave.inference.channels import STRIDE_PX
from roadweave.network.build import REPAIRS, Settings, Witness, build_network
from roadweave.network.probability import Estimator, Ground, ProbabilityRaster
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, staged
from roadweave.work import usable_cores

log = logging.getLogger(__name__)

# A window in the network takes a few hundred megabytes, so further cores work inside the network instead.
MAX_WINDOWS_AT_ONCE = 6

# Given a scratch folder and the CRS wanted, gives one cluster's roads and the probability to publish.
Mapper = Callable[[Path, CRS | None], tuple[RoadNetwork, ProbabilityRaster]]


@dataclass(frozen=True)
class Job:
    """The options that do not depend on where the probability comes from."""

    output: StrPath | None
    probability: StrPath | None
    area: Area | None
    repair: str
    workers: int | None
    window_px: int
    overwrite: bool

    def __post_init__(self) -> None:
        require_choice("--repair", self.repair, REPAIRS)
        require_between("--workers", self.workers, 1, 1024)
        if self.window_px not in range(STRIDE_PX, 8193, STRIDE_PX):
            raise InputError(f"window_px cannot be {self.window_px}; give a multiple of {STRIDE_PX}, up to 8192.")

    @property
    def cores(self) -> int:
        """The number of threads to keep busy."""
        return self.workers or usable_cores()

    def estimate(self, path: Path, ground: Ground, estimator: Estimator) -> ProbabilityRaster:
        """Fill a scratch raster, window by window."""
        workers = min(self.cores, MAX_WINDOWS_AT_ONCE)
        return ProbabilityRaster.estimate(path, ground, estimator, window_px=self.window_px, workers=workers)

    def build(
        self, raster: ProbabilityRaster, settings: Settings, crs: CRS | None, witness: Witness | None = None
    ) -> RoadNetwork:
        """A raster's roads."""
        settings = replace(settings, repair=None) if self.repair == "none" else settings
        return build_network(raster, settings, crs, self.cores, witness)

    def mapper(self, ground: Ground, estimator: Estimator, settings: Settings) -> Mapper:
        """Maps a cluster from one source of probability."""

        def map_cluster(scratch: Path, crs: CRS | None) -> tuple[RoadNetwork, ProbabilityRaster]:
            raster = self.estimate(scratch / "roads.tif", ground, estimator)
            return self.build(raster, settings, crs), raster

        return map_cluster

    def run(self, grounds: Sequence[Ground], mappers: Sequence[Mapper], provenance: dict[str, Any]) -> RoadNetwork:
        """Map each cluster, and write the files that were asked for."""
        crs = grounds[0].source_crs if len(grounds) == 1 else WGS84
        with ExitStack() as drafts:
            parts: list[RoadNetwork] = []
            for mapper in mappers:
                with tempfile.TemporaryDirectory(prefix="roadweave-") as scratch:
                    part, raster = mapper(Path(scratch), crs)
                    parts.append(part)
                    if self.probability is not None:
                        write_probability(raster, drafts.enter_context(staged(Path(self.probability))))
            network = replace(RoadNetwork.concat(parts), provenance=self._complete(provenance))
            if self.output is not None:
                network.write(self.output, overwrite=self.overwrite)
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
            check_probability_target(Path(self.probability), overwrite=self.overwrite, inputs=inputs)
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


def names_of(mosaics: Sequence[Mosaic]) -> list[str]:
    """Inputs are recorded by name alone, since a folder can tell who the user is."""
    return [layer.file.name for mosaic in mosaics for layer in mosaic.layers]
