"""One training run, from folders to a model folder."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from roadweave.errors import InputError, require_choice
from roadweave.inference.model import WEIGHTS, Model
from roadweave.inference.runtime import Segmenter
from roadweave.learning import loop, validation
from roadweave.learning.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from roadweave.learning.checkpoint import Checkpoint
from roadweave.learning.crops import CropSampler
from roadweave.learning.driven_maps import DrivenMap
from roadweave.learning.fleets import Fleets
from roadweave.learning.partial_maps import reconcile
from roadweave.learning.publishing import Trained, write_model
from roadweave.learning.surfaces import from_surfaces
from roadweave.learning.tiles import (
    MAX_TRAINING_PIXELS,
    Reading,
    Tile,
    hold_out,
    is_named,
    load_layouts,
    load_tiles,
    load_tiles_with_roads,
)
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import staged
from roadweave.traces.feature_sets import FeatureSet
from roadweave.traces.files import TraceFile
from roadweave.traces.placing import lay_out_traces, place_traces
from roadweave.traces.readers.columns import NamedColumns
from roadweave.work import usable_cores

log = logging.getLogger(__name__)

PEAK_RATE = 2e-3
FINE_TUNING_RATE = 5e-4
# A tile's chance grows with its roads; roadless ground counts as if this share of it were road.
ROADLESS_WORTH = 0.03
# The share of imagery that is simulated: with --layouts, and when fine-tuning would otherwise forget widths.
LANDSCAPE_SHARE = 0.45
REHEARSAL_SHARE = 0.12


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
    schedule = loop.Schedule(
        plan.minutes * 60, plan.rate or (FINE_TUNING_RATE if is_familiar else PEAK_RATE), plan.seed
    )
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
        # A partial map can confirm an edge but not refute one, so it would teach that every edge is right.
        judged = held_out if plan.roads is None else []
        write_model(draft, Trained(network, architecture, plan.start, record), sampler, held_out, judged)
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
            tiles = reconcile(tiles, _judge(plan.start), plan.reading.model_pixel_size_m)
        if not tiles:
            raise InputError(f"{folder} has only empty images; check their nodata and masks.")
        if folder in plan.surfaces:
            tiles = [from_surfaces(tile, plan.reading.model_pixel_size_m) for tile in tiles]
        kept, held = hold_out(tiles, plan.hold_out)
        worth = np.array([tile.road_px + ROADLESS_WORTH * tile.valid.sum() for tile in kept])
        weights += (worth * (plan.shares[index] / worth.sum() if plan.shares else 1)).tolist()
        training += kept
        held_out += held
    if not any(tile.road_px for tile in training):
        raise InputError(f"{plan.folders[0]} has no road to learn from outside its held-out part; label more roads.")
    for pattern in plan.hold_out:
        if not any(is_named(tile, [pattern]) for tile in held_out):
            raise InputError(f"--hold-out {pattern} matches no image; give a file's name, with * for any text.")
    log.info("Training on %d tiles and validating on %d.", len(training), len(held_out))
    layouts = load_layouts(plan.layouts, plan.reading) if plan.layouts else []
    pixel_size_m, fleets = plan.reading.model_pixel_size_m, None
    if plan.traces:
        maps = _driven_maps(plan.traces, pixel_size_m)
        if not maps:
            training, held_out = _with_real_traces(training, held_out, plan.traces, plan.folders[0].name)
        fleets = Fleets(
            training, layouts, plan.traces.features, pixel_size_m, simulated=plan.traces.simulated, maps=maps
        )
        rng = np.random.default_rng(0)
        driven = [fleets.lay_on(tile, rng, whole_fleet=True) for tile in held_out]
        held_out += [tile for tile in driven if tile.traces is not None]
    keeps_widths = plan.start is not None and "width" in plan.start.manifest.outputs
    landscapes = LANDSCAPE_SHARE if layouts else REHEARSAL_SHARE * keeps_widths
    return CropSampler(training, weights, layouts, pixel_size_m, fleets, landscapes), held_out


def _judge(start: Model | None) -> validation.Predictor:
    """The model that tells where a map lies, and what it may lack."""
    model = start or Model.open()
    return Segmenter(model.folder / model.manifest.graphs["road"]["float"], threads=usable_cores()).predict


def _driven_maps(traces: TracePlan, pixel_size_m: float) -> list[DrivenMap]:
    if traces.roads is None:
        return []
    grounds, ledger = lay_out_traces(traces.files, traces.columns, traces.crs, pixel_size_m, None)
    log.info("%s", ledger.describe()[0])
    maps = [DrivenMap.of(ground, traces.roads) for ground in grounds if traces.roads.crs]
    if not (maps := [driven for driven in maps if len(driven.passes)]):
        raise InputError(f"{ledger.name} drives no road of --gps-roads; check both CRSs, and that they show one place.")
    return maps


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
            weights = load_file(start.folder / WEIGHTS)
            if "width" not in start.manifest.outputs:
                weights |= {name: value for name, value in network.state_dict().items() if name.startswith("width.")}
            network.load_state_dict(weights)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{start.folder / WEIGHTS} is missing or damaged; copy the whole folder again.") from error
    return network


def _run_id(plan: Plan, architecture: str, sampler: CropSampler) -> str:
    """Changes with anything that would make a checkpoint another run's; more or fewer minutes do not."""
    digest = hashlib.sha256(repr((architecture, plan.seed, plan.start and plan.start.manifest.sha256)).encode())
    if plan.traces:
        digest.update(repr((plan.traces.features.version, plan.traces.simulated)).encode())
    maps = sampler.fleets.maps if sampler.fleets else []
    for array in (
        sampler.chances,
        *(streets.xy for streets in sampler.layouts),
        *(part for tile in sampler.tiles for part in (tile.rgba, tile.road)),
        *(tile.fixes.xy for tile in sampler.tiles if tile.fixes),
        *(xy for driven in maps for xy in (driven.fixes.xy, driven.roads.chains.xy)),
    ):
        digest.update(array.tobytes())
    return digest.hexdigest()
