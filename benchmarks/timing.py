"""Timing whole processes."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def time_python(*words: object, repeats: int = 5, output: Path | None = None) -> tuple[float, float]:
    """The median seconds and the peak megabytes of running Python with these arguments.

    A child's peak counts its parent's memory at the fork, so callers keep heavy work in another process.
    """
    command = [sys.executable, *map(str, words)]
    seconds, peaks_mb = [], []
    for _ in range(repeats):
        if output:
            output.unlink(missing_ok=True)
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"failed: {' '.join(command)}")
        seconds.append(time.perf_counter() - started)
        peaks_mb.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    return statistics.median(seconds), max(peaks_mb)


def print_table(rows: dict[str, tuple[float, float]]) -> None:
    """Print each run's seconds and peak megabytes as Markdown."""
    print("| Run | Seconds | Peak MB |\n| --- | --- | --- |")
    for name, (seconds, peak_mb) in rows.items():
        print(f"| {name} | {seconds:.1f} | {peak_mb:.0f} |")
