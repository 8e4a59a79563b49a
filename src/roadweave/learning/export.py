"""A trained network as ONNX graphs and float16 weights."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch import Tensor, nn

import roadweave.inference.runtime  # noqa: F401  (turns onnxruntime's telemetry off before its quantiser is imported)
from roadweave.errors import InputError
from roadweave.inference.channels import CHANNELS, STRIDE_PX
from roadweave.learning.layers import USUAL_WIDTH_PX, Stem


def folded(network: nn.Module) -> nn.Module:
    """A copy on the CPU whose stem is a plain convolution."""
    network = copy.deepcopy(network).cpu()
    for name, module in list(network.named_modules()):
        if isinstance(module, Stem):
            network.set_submodule(name, module.folded())
    return network


class Deployed(nn.Module):
    """A network as `extract` calls it: bytes in; probability, and perhaps width, out."""

    def __init__(self, network: nn.Module, outputs: Sequence[str]) -> None:
        super().__init__()
        self.outputs = outputs
        self.network = folded(network)
        # onnxruntime's quick int8 convolution needs 16 outputs.
        if isinstance(width := getattr(self.network, "width", None), nn.Conv2d):
            for name, values in list(width.named_parameters()):
                setattr(width, name, nn.Parameter(torch.cat([values] * 8)))

    def forward(self, channels: Tensor) -> tuple[Tensor, ...]:
        """From (batch, rows, columns, channels) to the outputs that docs/formats.md describes."""
        road_logits, width, _ = self.network(channels.permute(0, 3, 1, 2).float())
        if "width" not in self.outputs:
            return (road_logits.sigmoid(),)
        return road_logits.sigmoid(), width[:, :2].exp() * torch.tensor([USUAL_WIDTH_PX, 1]).view(2, 1, 1)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn about their own internals, which a user can do nothing with."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def write_weights(network: nn.Module, path: Path) -> None:
    """Save in float16, except statistics that it cannot hold, and round the network itself to match."""
    weights = network.state_dict() | {name: value.detach().half() for name, value in network.named_parameters()}
    network.load_state_dict(weights)
    save_file({name: value.cpu().contiguous() for name, value in weights.items()}, path)
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes it private


def write_float_graph(network: nn.Module, outputs: Sequence[str], path: Path) -> None:
    """Export a segmenter."""
    write_graph(Deployed(network, outputs), outputs, path)


def require_exportable(network: nn.Module) -> None:
    """Refuse a user's module before it is trained, if it could not be exported after."""
    with tempfile.TemporaryDirectory(prefix="roadweave-") as scratch:
        try:
            write_float_graph(network, ["road"], Path(scratch, "trial.onnx"))
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                "arch cannot be exported to ONNX; make it work on any size, with no branch on a tensor's values."
            ) from error


def write_graph(deployed: nn.Module, outputs: Sequence[str], path: Path) -> None:
    """Export for any batch, and any size that is a multiple of the stride."""
    example = torch.zeros(2, 4 * STRIDE_PX, 6 * STRIDE_PX, len(CHANNELS), dtype=torch.uint8)
    free = torch.export.Dim.DYNAMIC
    with _quietly():
        program = torch.onnx.export(
            deployed.eval(),
            (example,),
            input_names=["channels"],
            output_names=outputs,
            dynamic_shapes=({0: free, 1: free, 2: free},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter records stack traces, with the paths of the machine that trained the model.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    onnx.save(model, path)


def write_int8_graph(float_graph: Path, path: Path, batches: Iterable[NDArray[np.uint8]]) -> None:
    """Quantise, calibrating on batches of inputs."""
    from onnxruntime import quantization

    feeds = ({"channels": batch} for batch in batches)

    class Feeds(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    model = onnx.load(float_graph)
    (as_float,) = next(node for node in model.graph.node if node.op_type == "Cast").output
    whole_bytes = {"rmin": np.float32(0), "rmax": np.float32(255)}
    with _quietly():
        quantization.quantize_static(
            model,
            path,
            Feeds(),
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize", "MaxPool"],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # full-range weights saturate on x86 without VNNI
            extra_options={"CalibMovingAverage": True, "TensorQuantOverrides": {as_float: [whole_bytes]}},
        )
    onnx.save(_taking_bytes(onnx.load(path), as_float), path)


def _taking_bytes(model: onnx.ModelProto, as_float: str) -> onnx.ModelProto:
    """Without the input's round trip through floats, which would be the largest buffer of all."""
    nodes = model.graph.node
    (cast,) = (node for node in nodes if as_float in node.output)
    (quantise,) = (node for node in nodes if as_float in node.input)
    for node in nodes:
        if node.input[:1] == quantise.output:
            node.input[0] = cast.input[0]
    nodes.remove(cast)
    nodes.remove(quantise)
    return model
