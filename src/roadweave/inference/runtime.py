"""Running a segmenter's ONNX graph."""

import os
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError, require_choice
from roadweave.inference.channels import stack_channels
from roadweave.inference.model import Model

# onnxruntime reads this once, on import, and otherwise reports usage over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

PRECISIONS = ("auto", "float", "int8")
QUALITIES = ("fast", "best")
# int8 was measured to be faster only on CPUs with these instructions.
INT8_FEATURES = {"AVX512VNNI", "AVX_VNNI"}


def choose_precision(model: Model, precision: str) -> str:
    """Resolve `auto` by the CPU's features rather than by timing, so that one machine always gives one result."""
    require_choice("--precision", precision, PRECISIONS)
    has_int8 = "int8" in model.manifest.graphs["road"]
    if precision == "int8" and not has_int8:
        raise InputError(f"{model.folder} has no int8 graph; pass --precision float.")
    if precision == "auto":
        features = {cv2.getHardwareFeatureName(number) for number in range(256) if cv2.checkHardwareSupport(number)}
        return "int8" if has_int8 and features & INT8_FEATURES else "float"
    return precision


class Segmenter:
    """A loaded graph, which several threads may run at once."""

    def __init__(self, graph: Path, *, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it would keep a buffer for each shape of window
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"{graph} is not a readable ONNX graph; copy the whole model folder again.") from error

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
            [output[0, :, rows, columns] for output in self._run(stack[rows, columns])] for rows, columns in mirrors
        ]
        return [np.mean(output, axis=0) for output in zip(*views, strict=True)] if flips else views[0]

    def _run(self, stack: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        return list(self._session.run(None, {"channels": np.ascontiguousarray(stack[None])}))
