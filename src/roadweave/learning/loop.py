"""The training loop, which runs by the clock rather than by epochs."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean
from time import monotonic

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.backends import cudnn

from roadweave.inference.channels import stack_channels
from roadweave.inference.model import describe_scores
from roadweave.learning.checkpoint import Checkpoint, Clock
from roadweave.learning.feeding import Batch, Draws, Sampler, batches
from roadweave.learning.optimiser import Adam, Optimiser
from roadweave.work import progress_bar

log = logging.getLogger(__name__)

# Reading the loss waits for a GPU to catch up, so it is read only for each point of the curve.
CURVE_POINTS, MAX_POINT_S = 200, 10
HELD_OUT_POINTS, MIN_HELD_OUT_S = 10, 30
CHECKPOINT_EVERY_S = 60
VALIDATE_EVERY_S = 600


@dataclass(frozen=True)
class Schedule:
    """How long and how boldly to train."""

    seconds: float
    peak_rate: float
    seed: int
    # Whether torch must leave cores free for drawing crops.
    spare_cores: bool
    batch_crops: int | None = None
    adam: Adam | None = None


@dataclass(frozen=True)
class Lesson:
    """What a network learns from, the loss of its outputs given a batch's targets, and its held-out F1 scores."""

    sampler: Sampler
    loss: Callable[..., torch.Tensor]
    validate: Callable[[], dict[str, float]]
    # Crops that it does not learn from, for the loss curve.
    held_out: Sequence[Batch] = ()


def best_device() -> torch.device:
    """A GPU if there is one."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def predict(
    network: nn.Module, rgba: NDArray[np.uint8], traces: NDArray[np.uint8] | None = None
) -> NDArray[np.float32]:
    """Road probability for a picture, in float32."""
    channels = torch.from_numpy(stack_channels(rgba, traces)[None]).to(next(network.parameters()).device)
    with torch.no_grad():
        logits = network.eval()(channels.permute(0, 3, 1, 2).float()).road_logits
    return np.asarray(logits[0, 0, : rgba.shape[0], : rgba.shape[1]].sigmoid().cpu())


def fit(network: nn.Module, lesson: Lesson, schedule: Schedule, checkpoint: Checkpoint) -> Clock:
    """Train in place until the time is up, going on from the checkpoint if it has a state."""
    device = best_device()
    network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, schedule.peak_rate, schedule.adam)
    clock = checkpoint.restore(network, optimiser)
    half = _has_fast_bfloat16(device)
    log.info("Training on the %s in %s.", device.type.upper(), "bfloat16" if half else "float32")
    draws, recent = Draws(lesson.sampler, schedule.seed, schedule.batch_crops), list[torch.Tensor]()
    fed = batches(draws, clock.crops, device, spare_cores=schedule.spare_cores)

    def loss_of(batch: Batch) -> torch.Tensor:
        channels, *targets = (layer.to(device) for layer in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            outputs = network(channels.to(torch.bfloat16 if half else torch.float32).permute(0, 3, 1, 2))
        return lesson.loss(outputs, *targets)

    @torch.no_grad()
    def held_out_loss() -> float | None:
        network.eval()
        return fmean(loss_of(batch).item() for batch in lesson.held_out) if lesson.held_out else None

    def has_passed(every_s: float) -> bool:
        return clock.seconds // every_s > before_s // every_s or clock.seconds >= schedule.seconds

    with (
        progress_bar("Training", schedule.seconds, min(clock.seconds, schedule.seconds)) as bar,
        closing(fed),
        cudnn.flags(enabled=True, benchmark=True),
    ):
        while clock.seconds < schedule.seconds:
            before_s, started, batch = clock.seconds, monotonic(), next(fed)
            network.train()
            optimiser.step(loss := loss_of(batch), clock.seconds / schedule.seconds)
            recent.append(loss.detach())
            clock.crops += len(batch[0])
            clock.seconds += min(monotonic() - started, CHECKPOINT_EVERY_S)  # a laptop's sleep is not training
            bar.update(min(clock.seconds, schedule.seconds) - before_s)
            is_judged = has_passed(max(schedule.seconds / HELD_OUT_POINTS, MIN_HELD_OUT_S))
            if is_judged or has_passed(min(schedule.seconds / CURVE_POINTS, MAX_POINT_S)):
                mean, recent = torch.stack(recent).mean().item(), []
                clock.losses.append([clock.seconds / 60, clock.crops, mean, held_out_loss() if is_judged else None])
                bar.set_postfix_str(f"loss {mean:.3f}, {clock.crops:,} crops", refresh=False)
            if has_passed(CHECKPOINT_EVERY_S):
                checkpoint.save(network, optimiser, clock)
            if has_passed(VALIDATE_EVERY_S) and clock.seconds < schedule.seconds:
                scores = lesson.validate()
                log.info("After %.0f minutes, held-out pixel F1: %s.", clock.seconds / 60, describe_scores(scores))
    return clock
