"""One training run, from folders to a model folder."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from roadweave import __version__
from roadweave.errors import InputError, require_choice
from roadweave.inference.model import WEIGHTS, Manifest, Model, hash_files
from roadweave.inference.runtime import Segmenter
from roadweave.learning import export, loop, validation
from roadweave.learning.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from roadweave.learning.checkpoint import Checkpoint
from roadweave.learning.crops import CropSampler
from roadweave.learning.fleets import Fleets
from roadweave.learning.tiles import (
    MAX_TRAINING_PIXELS,
    Reading,
    Tile,
    hold_out,
    load_layouts,
    load_tiles,
    load_tiles_with_roads,
)
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import staged
from roadweave.traces.feature_sets import FeatureSet
from roadweave.traces.files import TraceFile
from roadweave.traces.placing import place_traces
from roadweave.traces.readers.columns import NamedColumns
from roadweave.work import usable_cores

log = logging.getLogger(__name__)

PEAK_RATE = 2e-3
FINE_TUNING_RATE = 5e-4
ROAD_THRESHOLD = 0.5
TRACES_THRESHOLD = 0.1
CALIBRATION_BATCHES = 12
GRAPHS = {"float": "float.onnx", "int8": "int8.onnx"}
# A tile's chance grows with its roads; roadless ground counts as if this share of it were road.
ROADLESS_WORTH = 0.03


@dataclass(frozen=True)
class TracePlan:
    """The traces to train on: the user's files, simulated ones, or both."""

    features: FeatureSet
    simulated: bool
    files: list[TraceFile]
    columns: NamedColumns | None
    crs: str | None


@dataclass(frozen=True)
class Plan:
    """What `roadweave.train` was asked for, once checked."""

    folders: Sequence[Path]
    output: Path
    architecture: str | None
    start: Model | None
    minutes: float
    reading: Reading
    roads: RoadNetwork | None
    layouts: Path | None
    shares: Sequence[float] | None
    terms: str | None
    seed: int
    overwrite: bool
    # None trains on imagery alone.
    traces: TracePlan | None


def run(plan: Plan) -> Model:
    """Read, train, export, and validate what was exported."""
    architecture = _choose_architecture(plan)
    sampler, held_out = _load_data(plan)
    torch.manual_seed(plan.seed)
    network = _starting_network(architecture, plan.start)
    path = plan.output.resolve()
    checkpoint = Checkpoint(path.with_name(f"{path.name}.checkpoint"), _run_id(plan, architecture, sampler))
    checkpoint.check(overwrite=plan.overwrite)
    before = validation.pixel_f1(partial(loop.predict, network), held_out) if plan.start else None
    # Trace maps that the starting model has not met take as bold a rate as a new network does.
    is_familiar = plan.start and (
        not plan.traces or plan.traces.features.version == plan.start.manifest.trace_feature_version
    )
    schedule = loop.Schedule(plan.minutes * 60, FINE_TUNING_RATE if is_familiar else PEAK_RATE, plan.seed)
    clock = loop.fit(network, sampler, held_out, schedule, checkpoint)
    record = {
        "data": [folder.resolve().name for folder in plan.folders],
        "layouts": plan.layouts.resolve().name if plan.layouts else None,
        "traces": plan.traces
        and {"maps": plan.traces.features.name, "simulated": plan.traces.simulated, "files": len(plan.traces.files)},
        "terms": plan.terms,
        "minutes": round(clock.seconds / 60, 1),
        "crops": clock.steps * loop.BATCH_CROPS,
        "seed": plan.seed,
        "held_out_tiles": sum(tile.traces is None for tile in held_out),
        "pixel_f1_before": before,
        "started_from": plan.start.manifest.training if plan.start else None,
    }
    log.info("Exporting the model.")
    with staged(plan.output) as draft:
        draft.mkdir()
        _write_model(draft, network, architecture, sampler, held_out, record)
    checkpoint.path.unlink()
    return Model.open(plan.output)


def _choose_architecture(plan: Plan) -> str:
    inherited = plan.start.manifest.architecture if plan.start else None
    architecture = plan.architecture or inherited or DEFAULT_ARCHITECTURE
    require_choice("--arch", architecture, tuple(ARCHITECTURES))
    if plan.start and architecture != inherited:
        raise InputError(f"{plan.start.folder} is a {inherited} network, not {architecture}; leave out --arch.")
    return architecture


def _load_data(plan: Plan) -> tuple[CropSampler, list[Tile]]:
    training: list[Tile] = []
    held_out: list[Tile] = []
    weights: list[float] = []
    for index, folder in enumerate(plan.folders):
        room_px = MAX_TRAINING_PIXELS - sum(tile.road.size for tile in training + held_out)
        if plan.roads is None:
            tiles = load_tiles(folder, plan.reading, room_px=room_px)
        else:
            tiles = load_tiles_with_roads(folder, plan.roads, plan.reading, room_px=room_px)
            if not any(tile.road_px for tile in tiles):
                raise InputError(
                    f"{folder} has no line of --roads on it; check both CRSs, and that longitude comes first."
                )
        if not tiles:
            raise InputError(f"{folder} has only empty images; check their nodata and masks.")
        kept, held = hold_out(tiles)
        worth = np.array([tile.road_px + ROADLESS_WORTH * tile.valid.sum() for tile in kept])
        weights += (worth * (plan.shares[index] / worth.sum() if plan.shares else 1)).tolist()
        training += kept
        held_out += held
    if not any(tile.road_px for tile in training):
        raise InputError(f"{plan.folders[0]} has no road to learn from outside its held-out part; label more roads.")
    log.info("Training on %d tiles and validating on %d.", len(training), len(held_out))
    layouts = load_layouts(plan.layouts, plan.reading) if plan.layouts else []
    pixel_size_m, fleets = plan.reading.model_pixel_size_m, None
    if plan.traces:
        training, held_out = _with_real_traces(training, held_out, plan.traces, plan.folders[0].name)
        fleets = Fleets(training, layouts, plan.traces.features, pixel_size_m, simulated=plan.traces.simulated)
        rng = np.random.default_rng(0)
        driven = [fleets.lay_on(tile, rng, whole_fleet=True) for tile in held_out]
        held_out += [tile for tile in driven if tile.traces is not None]
    return CropSampler(training, weights, layouts, pixel_size_m, fleets), held_out


def _with_real_traces(
    training: list[Tile], held_out: list[Tile], traces: TracePlan, name: str
) -> tuple[list[Tile], list[Tile]]:
    """Tiles with no georeference get none."""
    if not traces.files:
        return training, held_out
    tiles = training + held_out
    grids = {index: tile.grid for index, tile in enumerate(tiles) if tile.grid and tile.grid.crs}
    placed, ledger = place_traces(traces.files, traces.columns, traces.crs, list(grids.values()), name)
    log.info("%s", ledger.describe()[0])
    for (index, grid), fixes in zip(grids.items(), placed, strict=True):
        on_tile = ((fixes.xy >= 0) & (fixes.xy < np.multiply((grid.columns, grid.rows), grid.pixel_size_m))).all(1)
        tiles[index] = replace(tiles[index], fixes=fixes if on_tile.any() else None)
    if not any(tile.fixes for tile in tiles[: len(training)]):
        raise InputError(f"{ledger.name} has no moving fix on {name} outside its held-out part; give more traces.")
    return tiles[: len(training)], tiles[len(training) :]


def _starting_network(architecture: str, start: Model | None) -> nn.Module:
    network = ARCHITECTURES[architecture].build(pretrained=start is None)
    if start:
        try:
            network.load_state_dict(load_file(start.folder / WEIGHTS))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{start.folder / WEIGHTS} is missing or damaged; copy the whole folder again.") from error
    return network


def _run_id(plan: Plan, architecture: str, sampler: CropSampler) -> str:
    """Changes with anything that would make a checkpoint another run's; more or fewer minutes do not."""
    digest = hashlib.sha256(repr((architecture, plan.seed, plan.start and plan.start.manifest.sha256)).encode())
    if plan.traces:
        digest.update(repr((plan.traces.features.version, plan.traces.simulated)).encode())
    for array in (
        sampler.chances,
        *sampler.layouts,
        *(part for tile in sampler.tiles for part in (tile.rgba, tile.road)),
        *(tile.fixes.xy for tile in sampler.tiles if tile.fixes),
    ):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _write_model(
    folder: Path,
    network: nn.Module,
    architecture: str,
    sampler: CropSampler,
    held_out: Sequence[Tile],
    record: dict[str, Any],
) -> None:
    export.write_weights(network, folder / WEIGHTS)
    export.write_float_graph(network, folder / GRAPHS["float"])
    rng = np.random.default_rng(0)
    batches = (sampler.batch(4, rng)[0] for _ in range(CALIBRATION_BATCHES))
    export.write_int8_graph(folder / GRAPHS["float"], folder / GRAPHS["int8"], batches)
    scores = {
        precision: validation.pixel_f1(Segmenter(folder / name, threads=usable_cores()).predict, held_out)
        for precision, name in GRAPHS.items()
    }
    Manifest(
        architecture=architecture,
        pixel_size_m=sampler.pixel_size_m,
        halo_px=ARCHITECTURES[architecture].halo_px,
        thresholds={"road": ROAD_THRESHOLD} | ({"road_from_traces": TRACES_THRESHOLD} if sampler.fleets else {}),
        graphs={"road": GRAPHS},
        training=record | {"pixel_f1": scores},
        sha256=hash_files(folder),
        release=__version__,
        trace_feature_version=sampler.fleets.features.version if sampler.fleets else None,
    ).write(folder)
