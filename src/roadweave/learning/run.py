"""One training run, from folders to a model folder."""

import hashlib
import logging
from functools import partial

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from roadweave.errors import InputError, require_choice
from roadweave.inference.model import SOURCES, WEIGHTS, Model, Sources, own_files
from roadweave.learning import export, loop, validation
from roadweave.learning.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE, OWN_ARCHITECTURE, Architecture, heavy
from roadweave.learning.checkpoint import Checkpoint
from roadweave.learning.crops import CropSampler, held_out_crops
from roadweave.learning.curves import write_curves
from roadweave.learning.data import load_data
from roadweave.learning.networks.borrowed import own
from roadweave.learning.plan import Plan
from roadweave.learning.presets import PRESETS
from roadweave.learning.publishing import Trained, write_model
from roadweave.outputs import staged

log = logging.getLogger(__name__)

PEAK_RATE = 2e-3
FINE_TUNING_RATE = 5e-4
HELD_OUT_CROPS = 8
SIDE_HEADS = ("width.", "direction.")


def run(plan: Plan) -> Model:
    """Read, train, export, and validate what was exported."""
    (name, architecture), preset = _choose_architecture(plan), PRESETS[plan.preset]
    torch.manual_seed(plan.seed)
    network = _starting_network(architecture, plan.start)
    if name == OWN_ARCHITECTURE:
        export.require_exportable(network)
    sampler, held_out = load_data(plan)
    path = plan.output.resolve()
    checkpoint = Checkpoint(path.with_name(f"{path.name}.checkpoint"), _run_id(plan, network, sampler))
    checkpoint.check(overwrite=plan.overwrite)
    validate = partial(validation.pixel_f1, architecture.in_windows(partial(loop.predict, network)), held_out)
    unseen = [list(map(torch.from_numpy, held_out_crops(held_out, HELD_OUT_CROPS)))] if held_out else []
    lesson = loop.Lesson(sampler, preset.loss, validate, unseen)
    before = lesson.validate() if plan.start else None
    # Trace maps that the starting model has not met take as bold a rate as a new network does.
    is_familiar = plan.start and (
        not plan.traces or plan.traces.features.version == plan.start.manifest.trace_feature_version
    )
    rate = plan.rate or preset.rate or min(FINE_TUNING_RATE if is_familiar else PEAK_RATE, architecture.max_rate)
    # Beside the lightest network, simulating crops takes half as long as learning from them.
    is_drawing_slow = name == DEFAULT_ARCHITECTURE and bool(plan.layouts or plan.traces)
    batch_crops = preset.batch_crops or architecture.batch_crops
    schedule = loop.Schedule(plan.minutes * 60, rate, plan.seed, is_drawing_slow, batch_crops, preset.adam)
    clock = loop.fit(network, lesson, schedule, checkpoint)
    record = {
        "data": [folder.resolve().name for folder in plan.folders],
        "layouts": plan.layouts.resolve().name if plan.layouts else None,
        "traces": plan.traces
        and {"maps": plan.traces.features.name, "simulated": plan.traces.simulated, "files": len(plan.traces.files)},
        "preset": plan.preset,
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "terms": plan.terms,
        "minutes": round(clock.seconds / 60, 1),
        "crops": clock.crops,
        "seed": plan.seed,
        "held_out_tiles": sum(tile.traces is None for tile in held_out) or len(held_out),
        "pixel_f1_before": before,
        "started_from": plan.start.manifest.training if plan.start else None,
    }
    log.info("Exporting the model.")
    earlier = own_files(plan.output)
    with staged(plan.output) as draft:
        draft.mkdir()
        write_curves(clock.losses, name, draft)
        # A partial map can confirm an edge but not refute one, so it would teach that every edge is right.
        judged = held_out if plan.roads is None else []
        trained = Trained(network, name, architecture, _sources(plan), plan.start, record)
        write_model(draft, trained, sampler, held_out, judged)
    checkpoint.path.unlink()
    model = Model.open(plan.output)
    for stale in earlier - model.manifest.sha256.keys():
        (plan.output / stale).unlink()
    return model


def _sources(plan: Plan) -> list[Sources]:
    if not plan.traces:
        return ["imagery"]
    return [one for one in SOURCES if plan.traces.sources in (None, one)]


def _choose_architecture(plan: Plan) -> tuple[str, Architecture]:
    inherited, asked = plan.start.manifest.architecture if plan.start else None, plan.architecture
    name = OWN_ARCHITECTURE if isinstance(asked, nn.Module) else asked or inherited or DEFAULT_ARCHITECTURE
    if plan.start and inherited == OWN_ARCHITECTURE and not isinstance(asked, nn.Module):
        raise InputError(
            f"{plan.start.folder} is a user's own network; fine-tune it in Python, with its module as arch."
        )
    if not isinstance(asked, nn.Module):
        require_choice("--arch", name, tuple(ARCHITECTURES))
    if plan.start and name != inherited:
        raise InputError(f"{plan.start.folder} is a {inherited} network, not {name}; leave out --arch.")
    if isinstance(asked, nn.Module):
        return name, heavy(lambda pretrained: own(asked, with_traces=bool(plan.traces)))
    return name, ARCHITECTURES[name]


def _starting_network(architecture: Architecture, start: Model | None) -> nn.Module:
    network = architecture.build(pretrained=start is None)
    if start:
        try:
            weights = load_file(start.folder / WEIGHTS)
            # A head that the starting model lacks begins afresh.
            heads = {name: value for name, value in network.state_dict().items() if name.startswith(SIDE_HEADS)}
            network.load_state_dict(heads | weights)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{start.folder / WEIGHTS} is missing or damaged; copy the whole folder again.") from error
    return network


def _run_id(plan: Plan, network: nn.Module, sampler: CropSampler) -> str:
    """Changes with anything that would make a checkpoint another run's; more or fewer minutes do not."""
    digest = hashlib.sha256(repr((network, plan.preset, plan.seed, plan.start and plan.start.manifest.sha256)).encode())
    if plan.traces:
        digest.update(repr((plan.traces.features.version, plan.traces.simulated, plan.traces.sources)).encode())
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
