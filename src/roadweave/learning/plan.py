"""What `roadweave.train` was asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from roadweave.inference.model import Model
from roadweave.learning.tiles import Reading
from roadweave.network.road_network import RoadNetwork
from roadweave.traces.feature_sets import FeatureSet
from roadweave.traces.files import TraceFile
from roadweave.traces.readers.columns import NamedColumns


@dataclass(frozen=True)
class TracePlan:
    """The traces to train on: the user's files, simulated ones, or both."""

    features: FeatureSet
    simulated: bool
    files: list[TraceFile]
    columns: NamedColumns | None
    crs: str | None
    # The map that the files' traces drove on; with it, they need no imagery.
    roads: RoadNetwork | None
    # "both" or "traces", if it is to learn only that; otherwise it also learns imagery alone.
    sources: str | None


@dataclass(frozen=True)
class Plan:
    """What `roadweave.train` was asked for, once checked."""

    folders: Sequence[Path]
    output: Path
    architecture: str | nn.Module | None
    preset: str
    start: Model | None
    minutes: float
    reading: Reading
    roads: RoadNetwork | None
    layouts: Path | None
    # The folders whose masks show the roads' surfaces, and the patterns of the files to validate on.
    surfaces: Sequence[Path]
    hold_out: Sequence[str]
    rate: float | None
    shares: Sequence[float] | None
    terms: str | None
    seed: int
    overwrite: bool
    # None trains on imagery alone.
    traces: TracePlan | None
