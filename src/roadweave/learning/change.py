"""The change model: its network, its loss, and a run that trains it on simulated pairs."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from roadweave import __version__
from roadweave.inference.channels import IMAGERY_VALID
from roadweave.inference.covers import CHANGE_CHANNELS, Cover
from roadweave.inference.model import WEIGHTS, Manifest, Model, hash_files
from roadweave.learning import export, loop
from roadweave.learning.checkpoint import Checkpoint
from roadweave.learning.layers import Residual, conv_block
from roadweave.learning.networks.light import plain_encoder
from roadweave.learning.pairs import Pair, PairSampler
from roadweave.learning.publishing import GRAPHS
from roadweave.learning.tiles import Tile
from roadweave.outputs import staged
from roadweave.simulation.aftermath import UNSURE
from roadweave.simulation.streets import Streets

log = logging.getLogger(__name__)

# Less than the receptive field, whose rim counts for little.
HALO_PX = 64
OFF_ROAD_WEIGHT = 0.06
VALIDATION_CROPS = 512
QUANTISING_BATCHES = 24
# Off the roads these are not labelled apart, since real tiles have their own trees and shadows.
HARMLESS = [Cover.nothing, Cover.shadow, Cover.canopy]
# onnxruntime's quick int8 convolution needs this many outputs.
HEAD_WIDTH = 16


class ChangeNet(nn.Module):
    """The road model's encoder on both pictures at once, and a thin decoder to `Cover` logits at quarter size."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = plain_encoder()
        self.context = nn.Sequential(Residual(conv_block(96, 96, dilation=2)), conv_block(96, 64, 1))
        self.eighth = conv_block(64, 32)
        self.quarter = conv_block(32, 16)
        self.head = nn.Conv2d(16, HEAD_WIDTH, 1)
        self.double_size = nn.Upsample(scale_factor=2)

    def forward(self, channels: Tensor) -> Tensor:
        """Logits as (batch, covers, rows, columns)."""
        quarter, eighth, sixteenth = self.encoder(channels)
        features = self.eighth(self.double_size(self.context(sixteenth)) + eighth)
        return self.head(self.quarter(self.double_size(features) + quarter))[:, : len(Cover)]


class Deployed(nn.Module):
    """Bytes in, and the probability of each cover out."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = export.folded(network)

    def forward(self, channels: Tensor) -> Tensor:
        """From (batch, rows, columns, channels)."""
        return self.network(channels.permute(0, 3, 1, 2).float()).softmax(1)


def cover_loss(logits: Tensor, cover: Tensor, road: Tensor) -> Tensor:
    """Cross-entropy, mostly on the roads."""
    chances, label, on_road = logits.float().log_softmax(1), cover.long().clamp(max=len(Cover) - 1), road > 127
    exact = chances.gather(1, label[:, None])[:, 0]
    is_loose = ~on_road & torch.isin(label, label.new_tensor(HARMLESS))
    likelihood = torch.where(is_loose, chances[:, HARMLESS].logsumexp(1), exact)
    weight = torch.where(on_road, 1, OFF_ROAD_WEIGHT) * (cover != UNSURE)
    return -(likelihood * weight).sum() / weight.sum().clamp(min=1)


def road_f1(network: nn.Module, crops: Pair) -> dict[str, float]:
    """For each cover, F1 over the crops' road pixels."""
    device = next(network.parameters()).device
    with torch.no_grad():
        batches = torch.split(torch.from_numpy(crops.channels), 16)
        said = torch.cat([network.eval()(part.to(device).permute(0, 3, 1, 2).float()).argmax(1) for part in batches])
    judged = (crops.road > 127) & (crops.cover != UNSURE)
    counts = np.zeros((len(Cover),) * 2)
    np.add.at(counts, (crops.cover[judged], said.cpu().numpy()[judged]), 1)
    f1 = 2 * counts.diagonal() / np.maximum(counts.sum(0) + counts.sum(1), 1)
    return {cover.name: round(float(f1[cover]), 4) for cover in Cover}


def train_change_model(
    training: Sequence[Tile],
    held_out: Sequence[Tile],
    layouts: Sequence[Streets],
    output: Path,
    start: Model,
    schedule: loop.Schedule,
    record: dict[str, Any],
) -> Model:
    """Go on from a change model, or from the encoder of a `plain` road model, and write a model folder."""
    torch.manual_seed(schedule.seed)
    network, weights = ChangeNet(), load_file(start.folder / WEIGHTS)
    if start.manifest.kind != "change":
        weights = network.state_dict() | {name: value for name, value in weights.items() if name.startswith("encoder.")}
        weights["encoder.0.0.0.weight"][:, IMAGERY_VALID + 1 :] = 0  # these channels were traces
    network.load_state_dict(weights)
    sampler, rng = PairSampler(training, layouts), np.random.default_rng(0)
    validate = partial(road_f1, network, PairSampler(held_out, layouts).batch(VALIDATION_CROPS, rng))
    checkpoint = Checkpoint(output.with_name(f"{output.name}.checkpoint"), repr((start.manifest.sha256, schedule.seed)))
    clock = loop.fit(network, loop.Lesson(sampler, cover_loss, validate), schedule, checkpoint)
    with staged(output) as draft:
        draft.mkdir()
        export.write_weights(network, draft / WEIGHTS)
        export.write_graph(Deployed(network), ["cover"], draft / GRAPHS["float"])
        batches = (sampler.batch(8, rng).channels for _ in range(QUANTISING_BATCHES))
        export.write_int8_graph(draft / GRAPHS["float"], draft / GRAPHS["int8"], batches)
        run = {"minutes": round(clock.seconds / 60, 1), "crops": clock.crops, "seed": schedule.seed}
        earlier = start.manifest.training if start.manifest.kind == "change" else "the road model's encoder"
        Manifest(
            kind="change",
            architecture="plain",
            pixel_size_m=1.0,
            halo_px=HALO_PX,
            thresholds={},
            graphs={"change": GRAPHS},
            training=record | run | {"simulated_f1": validate(), "started_from": earlier},
            sha256=hash_files(draft),
            release=__version__,
            input_channels=list(CHANGE_CHANNELS),
            outputs=["cover"],
        ).write(draft)
    checkpoint.path.unlink()
    return Model.open(output, "change")
