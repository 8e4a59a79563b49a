"""Timing a command, a call, and the yardstick."""

import logging
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Measure = TypeVar("Measure")

# A run is repeated up to so many times, until so long has passed.
REPEATS, ENOUGH_S = 5, 10
TILE_PX = 1024


def repeated(measure: Callable[[], Measure]) -> list[Measure]:
    """Several results of a quick measurement, or one of a slow one."""
    started, results = time.perf_counter(), [measure()]
    while len(results) < REPEATS and time.perf_counter() - started < ENOUGH_S:
        results.append(measure())
    return results


def time_command(*words: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a `roadweave` process."""
    command, started = [sys.executable, "-m", "roadweave", *map(str, words)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def time_call(name: str, inputs: Sequence[Path], options: dict[str, Any]) -> float:
    """The seconds of one of roadweave's functions, once it is imported."""
    import roadweave

    logging.disable()
    function, started = getattr(roadweave, name), time.perf_counter()
    function(*inputs, **options)
    return time.perf_counter() - started


def time_d_linknet(pixels: int) -> float:
    """Seconds for forward passes over so many pixels: PyTorch, float32, RGB, every core."""
    import torch

    from roadweave.learning.networks.linknets import d_linknet
    from roadweave.work import usable_cores

    torch.set_num_threads(usable_cores())
    network = d_linknet(pretrained=False)
    network.encoder[0][0] = torch.nn.Conv2d(3, 64, 7, 2, 3, bias=False)  # as published, without trace channels
    tile, tile_count = torch.rand(1, 3, TILE_PX, TILE_PX), pixels / TILE_PX**2
    seconds = []
    with torch.inference_mode():
        for _ in range(round(tile_count)):
            started = time.perf_counter()
            network.eval()(tile)
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * tile_count
