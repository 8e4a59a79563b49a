"""Running a segmenter's ONNX graph."""

import logging
import os
import sys
from contextlib import redirect_stdout
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError, require_choice
from roadweave.inference.batching import Batcher, Outputs, Stack
from roadweave.inference.channels import stack_channels
from roadweave.inference.model import Model
from roadweave.memory import give_back_memory

# onnxruntime reads this once, on import, and otherwise reports usage over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

log = logging.getLogger(__name__)

PRECISIONS = ("auto", "float", "int8")
QUALITIES = ("fast", "best")
# int8 was measured to be faster on CPUs with these instructions, with VNNI or without.
INT8_FEATURES = {"AVX2"}
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# Full float32, as on a CPU; and no search for the best kernel, which would be repeated for each shape of window.
CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}


@cache
def has_cuda() -> bool:
    """Whether onnxruntime has its CUDA provider, and that can open a GPU."""
    if CUDA not in onnxruntime.get_available_providers():
        return False
    with redirect_stdout(sys.stderr):  # it prints which libraries are missing
        onnxruntime.preload_dlls()
    try:
        onnxruntime.OrtValue.ortvalue_from_shape_and_type([1], np.uint8, "cuda")
    except Exception:  # onnxruntime's errors share no other base
        log.warning("onnxruntime has its CUDA provider but cannot open a GPU, so the CPU is used.")
        return False
    return True


def choose_precision(model: Model, precision: str) -> str:
    """Resolve `auto` by the hardware rather than by timing, so that one machine always gives one result."""
    require_choice("--precision", precision, PRECISIONS)
    has_int8 = "int8" in model.graphs
    if precision == "int8" and not has_int8:
        raise InputError(f"{model.folder} has no int8 graph; pass --precision float.")
    if precision == "auto":
        features = {cv2.getHardwareFeatureName(number) for number in range(256) if cv2.checkHardwareSupport(number)}
        return "int8" if has_int8 and features & INT8_FEATURES and not has_cuda() else "float"
    return precision


def loaded(model: Model, precision: str, threads: int) -> "Segmenter":
    """A model's graph, on a GPU if it is in float and there is one."""
    stat = model.graphs[precision].stat()
    return _loaded(model.graphs[precision], (stat.st_ino, stat.st_ctime_ns), threads, precision == "float")


@lru_cache(maxsize=2)
def _loaded(graph: Path, _version: object, threads: int, may_use_gpu: bool) -> "Segmenter":
    """Loading takes as long as running on a small image, so a program that loops over many loads once."""
    return Segmenter(graph, threads=threads, may_use_gpu=may_use_gpu)


class Segmenter:
    """A loaded graph, which several threads may run at once. With `may_use_gpu`, it runs on one if it can."""

    def __init__(self, graph: Path | bytes, *, threads: int, may_use_gpu: bool = False) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it would keep a buffer for each shape of window
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._may_use_gpu = may_use_gpu
        providers = [(CUDA, CUDA_OPTIONS), CPU] if may_use_gpu and has_cuda() else [CPU]
        try:
            self._graph = graph.read_bytes() if isinstance(graph, Path) else graph
            self._session = onnxruntime.InferenceSession(self._graph, options, providers=providers)
        except Exception as error:
            raise InputError(f"{graph!s} is not a readable ONNX graph; copy the whole model folder again.") from error
        self.is_on_gpu = CUDA in self._session.get_providers()
        self._run_one = Batcher(self._run) if self.is_on_gpu else self._run

    def __getstate__(self) -> dict[str, Any]:
        # A cluster's worker needs no model folder, and runs a window on each of its threads.
        return {"graph": self._graph, "threads": 1, "may_use_gpu": self._may_use_gpu}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Segmenter.__init__(self, **state)

    def free_memory(self) -> None:
        """Give back the buffers that large windows needed."""
        options = onnxruntime.RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self._run(stack_channels(np.zeros((1, 1, 4), np.uint8))[None], options)
        give_back_memory()

    def predict(self, rgba: NDArray[np.uint8], traces: NDArray[np.uint8] | None = None) -> NDArray[np.float32]:
        """Road probability for each pixel of a picture."""
        return self.outputs(rgba, traces)[0][0, : rgba.shape[0], : rgba.shape[1]]

    def outputs(
        self, rgba: NDArray[np.uint8], traces: NDArray[np.uint8] | None = None, *, flips: bool = False
    ) -> list[NDArray[np.float32]]:
        """Each output as (channels, rows, columns), padded to the stride; optionally the mean of four mirror images."""
        stack = stack_channels(rgba, traces)
        mirrors = product((slice(None), slice(None, None, -1)), repeat=2) if flips else [(slice(None),) * 2]
        views = [
            [output[0, :, rows, columns] for output in self._run_one(stack[None, rows, columns])]
            for rows, columns in mirrors
        ]
        return [np.mean(output, axis=0) for output in zip(*views, strict=True)] if flips else views[0]

    def _run(self, stacks: Stack, options: Any = None) -> Outputs:
        return list(self._session.run(None, {"channels": np.ascontiguousarray(stacks)}, options))
