"""The training loop, which runs by the clock rather than by epochs."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from time import monotonic

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.backends import cudnn

from roadweave.inference.channels import stack_channels
from roadweave.inference.model import describe_scores
from roadweave.learning.checkpoint import Checkpoint, Clock
from roadweave.learning.feeding import Draws, Sampler, batches
from roadweave.learning.optimiser import Optimiser
from roadweave.work import progress_bar

log = logging.getLogger(__name__)

# Reading the loss waits for a GPU to catch up.
SHOW_EVERY_STEPS = 10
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


@dataclass(frozen=True)
class Lesson:
    """What a network learns from, the loss of its outputs given a batch's targets, and its held-out F1 scores."""

    sampler: Sampler
    loss: Callable[..., torch.Tensor]
    validate: Callable[[], dict[str, float]]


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
    optimiser = Optimiser(network, schedule.peak_rate)
    clock = checkpoint.restore(network, optimiser)
    half = _has_fast_bfloat16(device)
    log.info("Training on the %s in %s.", device.type.upper(), "bfloat16" if half else "float32")
    fed = batches(Draws(lesson.sampler, schedule.seed), clock.crops, device, spare_cores=schedule.spare_cores)
    with (
        progress_bar("Training", schedule.seconds, min(clock.seconds, schedule.seconds)) as bar,
        closing(fed),
        cudnn.flags(enabled=True, benchmark=True),
    ):
        while clock.seconds < schedule.seconds:
            before_s, started = clock.seconds, monotonic()
            channels, *targets = (layer.to(device) for layer in next(fed))
            with torch.autocast(device.type, torch.bfloat16, enabled=half):
                outputs = network.train()(channels.to(torch.bfloat16 if half else torch.float32).permute(0, 3, 1, 2))
            loss = lesson.loss(outputs, *targets)
            optimiser.step(loss, clock.seconds / schedule.seconds)
            if clock.crops // len(channels) % SHOW_EVERY_STEPS == 0:
                bar.set_postfix_str(f"loss {loss.item():.3f}, {clock.crops:,} crops", refresh=False)
            clock.crops += len(channels)
            clock.seconds += min(monotonic() - started, CHECKPOINT_EVERY_S)  # a laptop's sleep is not training
            bar.update(min(clock.seconds, schedule.seconds) - before_s)
            if (
                clock.seconds // CHECKPOINT_EVERY_S > before_s // CHECKPOINT_EVERY_S
                or clock.seconds >= schedule.seconds
            ):
                checkpoint.save(network, optimiser, clock)
            if before_s // VALIDATE_EVERY_S < clock.seconds // VALIDATE_EVERY_S and clock.seconds < schedule.seconds:
                scores = lesson.validate()
                log.info("After %.0f minutes, held-out pixel F1: %s.", clock.seconds / 60, describe_scores(scores))
    return clock
