"""From a training plan to its crops and held-out tiles."""

import logging
from dataclasses import replace

import numpy as np

from roadweave.errors import InputError
from roadweave.inference.model import Model
from roadweave.inference.runtime import Segmenter
from roadweave.learning import validation
from roadweave.learning.crops import CropSampler
from roadweave.learning.driven_maps import DrivenMap
from roadweave.learning.fleets import Fleets
from roadweave.learning.partial_maps import reconcile
from roadweave.learning.plan import Plan, TracePlan
from roadweave.learning.presets import PRESETS
from roadweave.learning.surfaces import from_surfaces
from roadweave.learning.tiles import (
    MAX_TRAINING_PIXELS,
    Tile,
    hold_out,
    is_named,
    load_layouts,
    load_tiles,
    load_tiles_with_roads,
)
from roadweave.traces.placing import lay_out_traces, place_traces
from roadweave.work import usable_cores

log = logging.getLogger(__name__)

# A tile's chance grows with its roads; roadless ground counts as if this share of it were road.
ROADLESS_WORTH = 0.03
# The share of imagery that is simulated: with --layouts, and when fine-tuning would otherwise forget widths.
LANDSCAPE_SHARE = 0.45
REHEARSAL_SHARE = 0.12


def load_data(plan: Plan) -> tuple[CropSampler, list[Tile]]:
    """The source of training crops, and the tiles to validate on."""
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
        driven = [tile for tile in driven if tile.traces is not None]
        if plan.traces.sources == "traces":
            driven = [fleets.new_town(rng) for _ in held_out]
        held_out = driven if plan.traces.sources and driven else held_out + driven
    keeps_widths = plan.start is not None and "width" in plan.start.manifest.outputs
    landscapes = LANDSCAPE_SHARE if layouts else REHEARSAL_SHARE * keeps_widths
    sources, warp = plan.traces.sources if plan.traces else None, PRESETS[plan.preset].warp
    return CropSampler(training, weights, layouts, pixel_size_m, fleets, landscapes, sources, warp), held_out


def _judge(start: Model | None) -> validation.Predictor:
    """The model that tells where a map lies, and what it may lack."""
    model = start or Model.open()
    return Segmenter(model.graphs["float"], threads=usable_cores()).predict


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
