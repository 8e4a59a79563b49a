"""One training run, from folders to a model folder."""

import hashlib
import logging
from functools import partial

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from roadweave.errors import InputError, require_choice
from roadweave.inference.model import WEIGHTS, Model
from roadweave.learning import loop, validation
from roadweave.learning.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from roadweave.learning.checkpoint import Checkpoint
from roadweave.learning.crops import CropSampler
from roadweave.learning.data import load_data
from roadweave.learning.optimiser import road_loss
from roadweave.learning.plan import Plan
from roadweave.learning.publishing import Trained, write_model
from roadweave.outputs import staged

log = logging.getLogger(__name__)

PEAK_RATE = 2e-3
FINE_TUNING_RATE = 5e-4
SIDE_HEADS = ("width.", "direction.")


def run(plan: Plan) -> Model:
    """Read, train, export, and validate what was exported."""
    architecture = _choose_architecture(plan)
    sampler, held_out = load_data(plan)
    torch.manual_seed(plan.seed)
    network = _starting_network(architecture, plan.start)
    path = plan.output.resolve()
    checkpoint = Checkpoint(path.with_name(f"{path.name}.checkpoint"), _run_id(plan, architecture, sampler))
    checkpoint.check(overwrite=plan.overwrite)
    lesson = loop.Lesson(sampler, road_loss, partial(validation.pixel_f1, partial(loop.predict, network), held_out))
    before = lesson.validate() if plan.start else None
    # Trace maps that the starting model has not met take as bold a rate as a new network does.
    is_familiar = plan.start and (
        not plan.traces or plan.traces.features.version == plan.start.manifest.trace_feature_version
    )
    rate = plan.rate or (FINE_TUNING_RATE if is_familiar else PEAK_RATE)
    # Beside the lightest network, simulating crops takes half as long as learning from them.
    is_drawing_slow = architecture == DEFAULT_ARCHITECTURE and bool(plan.layouts or plan.traces)
    schedule = loop.Schedule(plan.minutes * 60, rate, plan.seed, is_drawing_slow)
    clock = loop.fit(network, lesson, schedule, checkpoint)
    record = {
        "data": [folder.resolve().name for folder in plan.folders],
        "layouts": plan.layouts.resolve().name if plan.layouts else None,
        "traces": plan.traces
        and {"maps": plan.traces.features.name, "simulated": plan.traces.simulated, "files": len(plan.traces.files)},
        "terms": plan.terms,
        "minutes": round(clock.seconds / 60, 1),
        "crops": clock.crops,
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


def _starting_network(architecture: str, start: Model | None) -> nn.Module:
    network = ARCHITECTURES[architecture].build(pretrained=start is None)
    if start:
        try:
            weights = load_file(start.folder / WEIGHTS)
            # A head that the starting model lacks begins afresh.
            heads = {name: value for name, value in network.state_dict().items() if name.startswith(SIDE_HEADS)}
            network.load_state_dict(heads | weights)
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
