"""From a trained network to a model folder: export, validation and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from roadweave import __version__
from roadweave.inference.model import WEIGHTS, Manifest, Model, Sources, hash_files
from roadweave.inference.runtime import Segmenter
from roadweave.inference.settings import graph_settings
from roadweave.learning import export, validation
from roadweave.learning.architectures import Architecture
from roadweave.learning.calibration import calibrate
from roadweave.learning.crops import CropSampler
from roadweave.learning.tiles import Tile
from roadweave.work import usable_cores

THRESHOLDS = {"road": 0.5}
TRACE_THRESHOLDS = {"road_from_traces": 0.1}
QUANTISING_BATCHES = 12
GRAPHS = {"float": "float.onnx", "int8": "int8.onnx"}


@dataclass(frozen=True)
class Trained:
    """A network, and where it came from."""

    network: nn.Module
    name: str
    architecture: Architecture
    sources: list[Sources]
    start: Model | None
    record: dict[str, Any]


def write_model(
    folder: Path, trained: Trained, sampler: CropSampler, held_out: Sequence[Tile], judged: Sequence[Tile]
) -> None:
    """Fill a folder. Scores come from the `held_out` tiles, and confidence from the `judged` ones."""
    architecture, fleets, rng = trained.architecture, sampler.fleets, np.random.default_rng(0)
    outputs = ["road", "width"] if sampler.has_widths and architecture.is_light else ["road"]
    export.write_weights(trained.network, folder / WEIGHTS)
    export.write_float_graph(trained.network, outputs, folder / GRAPHS["float"])
    graphs = GRAPHS if architecture.is_light else {"float": GRAPHS["float"]}
    if "int8" in graphs:
        batches = (sampler.batch(4, rng).channels for _ in range(QUANTISING_BATCHES))
        export.write_int8_graph(folder / GRAPHS["float"], folder / GRAPHS["int8"], batches)
    predictors = {
        name: architecture.in_windows(Segmenter(folder / graph, threads=usable_cores()).predict)
        for name, graph in graphs.items()
    }
    scores = {name: validation.pixel_f1(predict, held_out) for name, predict in predictors.items()}
    manifest = Manifest(
        architecture=trained.name,
        pixel_size_m=sampler.pixel_size_m,
        halo_px=architecture.halo_px,
        thresholds=THRESHOLDS | (TRACE_THRESHOLDS if fleets else {}),
        calibration=trained.start.manifest.calibration if trained.start else {},
        window_px=architecture.window_px,
        sources=trained.sources,
        graphs={"road": graphs},
        training=trained.record | {"pixel_f1": scores},
        sha256=hash_files(folder),
        release=__version__,
        outputs=outputs,
        trace_feature_version=fleets.features.version if fleets else None,
    )
    alone = [tile for tile in judged if tile.traces is None]
    tiles: dict[Sources, tuple[list[Tile], float]] = {"imagery": (alone, 1)}
    if fleets:
        tiles["both"] = [tile for tile in judged if tile.traces is not None], 1
        towns = judged if trained.sources == ["traces"] else [fleets.new_town(rng) for _ in alone]
        tiles["traces"] = list(towns), fleets.features.scale_alone
    predict = predictors.get("int8", predictors["float"])
    calibration = {
        sources: calibrate(predict, group, scale * sampler.pixel_size_m, graph_settings(manifest, sources))
        for sources, (group, scale) in tiles.items()
        if sources in trained.sources
    }
    replace(manifest, calibration=calibration).write(folder)
