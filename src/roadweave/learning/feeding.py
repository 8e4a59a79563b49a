"""Getting crops to the network as fast as it learns from them."""

import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from typing import Protocol

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from roadweave.work import map_in_order, usable_cores

DRAWN_CROPS = 16
# Enough to ride out the making of several landscapes and fleets in a row.
DRAWN_AHEAD = 8
# On a GPU: the most crops in a batch, the memory that each needs, and how often each is used.
MAX_BATCH_CROPS = 256
BYTES_PER_CROP = 2**28
REPLAYS = 8
# The crops kept for replaying fill this many batches.
KEPT_BATCHES = 96

Batch = list[Tensor]
Batches = Generator[Batch, None, None]


class Sampler(Protocol):
    """A source of training crops."""

    def batch(self, count: int, rng: np.random.Generator) -> tuple[NDArray[np.generic], ...]:
        """The input channels and then the targets, each starting with (count, rows, columns)."""


@dataclass(frozen=True)
class Draws(Dataset[Batch]):
    """A sampler's crops, a few for each number."""

    sampler: Sampler
    seed: int
    # A heavy network's or a paper's own batch.
    batch_crops: int | None = None

    @property
    def crops(self) -> int:
        """For each number."""
        return self.batch_crops or DRAWN_CROPS

    def __getitem__(self, index: int) -> Batch:
        return list(map(torch.from_numpy, self.sampler.batch(self.crops, np.random.default_rng([self.seed, index]))))


def batches(draws: Draws, crops_done: int, device: torch.device, *, spare_cores: bool) -> Batches:
    """The sampler's batches, without end. With `spare_cores`, torch leaves cores free for drawing them."""
    first = crops_done // draws.crops
    if device.type != "cuda":
        return _on_threads(draws, first, spare_cores=spare_cores)
    # Only Linux can share the tiles with other processes without copying them.
    fresh = _in_processes(draws, first) if sys.platform == "linux" else _on_threads(draws, first, spare_cores=False)
    if draws.batch_crops:
        return fresh
    room = torch.cuda.get_device_properties(device).total_memory // BYTES_PER_CROP
    return replayed(fresh, min(MAX_BATCH_CROPS, max(DRAWN_CROPS, room)), device)


def _on_threads(draws: Draws, first: int, *, spare_cores: bool) -> Batches:
    workers, threads = max(1, usable_cores() // 3), torch.get_num_threads()
    torch.set_num_threads(max(1, min(threads, usable_cores() - workers * spare_cores)))
    try:
        yield from map_in_order(draws.__getitem__, range(first, 2**31), workers=workers, label=None, ahead=DRAWN_AHEAD)
    finally:
        torch.set_num_threads(threads)


def _in_processes(draws: Draws, first: int) -> Batches:
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # its threads would not survive the fork
    try:
        yield from DataLoader(
            draws,
            batch_size=None,
            sampler=count(first),
            num_workers=max(1, usable_cores() - 1),
            multiprocessing_context="fork",
            pin_memory=True,
            in_order=False,
        )
    finally:
        cv2.setNumThreads(threads)


def replayed(fresh: Batches, batch_crops: int, device: torch.device) -> Batches:
    """Mirror images of recent crops, since a GPU learns many times as fast as the cores can draw."""
    capacity, kept, drawn = KEPT_BATCHES * batch_crops // DRAWN_CROPS * DRAWN_CROPS, list[Tensor](), 0
    with closing(fresh):
        for step in count(1):
            while drawn < batch_crops + step * batch_crops / REPLAYS:
                crops, slot = next(fresh), drawn % capacity
                kept = kept or [layer.new_empty((capacity, *layer.shape[1:]), device=device) for layer in crops]
                for store, layer in zip(kept, crops, strict=True):
                    store[slot : slot + DRAWN_CROPS].copy_(layer, non_blocking=True)
                drawn += DRAWN_CROPS
            chosen = torch.randint(min(drawn, capacity), (batch_crops,), device=device)
            axes = [axis for axis in (1, 2) if step & axis]
            mirrored = (store[chosen].flip(axes) for store in kept)
            yield [layer.transpose(1, 2).contiguous() if step & 4 else layer for layer in mirrored]
