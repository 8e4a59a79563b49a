"""Networks that others built: those of segmentation-models-pytorch, and a user's own."""

from typing import Any

import torch
from torch import Tensor, nn

from roadweave.errors import InputError
from roadweave.inference.channels import CHANNELS, STRIDE_PX
from roadweave.learning.layers import Normalised, Outputs, or_from_scratch, road_head, widened
from roadweave.learning.networks.linknets import RESNET


class Borrowed(nn.Module):
    """A module that gives road logits."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, channels: Tensor) -> Outputs:
        """As our own networks give them."""
        return Outputs(self.module(channels))


def own(module: nn.Module, *, with_traces: bool) -> nn.Module:
    """A user's module, which is given normalised red, green and blue, and then any three trace maps."""
    network, count = Borrowed(nn.Sequential(Normalised(with_traces=with_traces), module)), 6 if with_traces else 3
    contract = f"arch must take (batch, {count}, rows, columns) and give road logits as (batch, 1, rows, columns)"
    try:
        with torch.no_grad():
            logits = network.cpu().eval()(torch.zeros(2, len(CHANNELS), 2 * STRIDE_PX, 3 * STRIDE_PX)).road_logits
    except RuntimeError as error:
        raise InputError(f"{contract}, and this one fails: {error}") from error
    if not isinstance(logits, Tensor) or logits.shape != (2, 1, 2 * STRIDE_PX, 3 * STRIDE_PX):
        raise InputError(f"{contract}; this one gives {tuple(getattr(logits, 'shape', ())) or type(logits).__name__}.")
    return network


def _from_library(decoder: str, encoder: str, *, pretrained: bool) -> nn.Module:
    import segmentation_models_pytorch as smp  # slow to import

    def build(with_weights: bool) -> Any:
        return smp.create_model(decoder, f"tu-{encoder}", with_weights or None)

    model = or_from_scratch(build, encoder, pretrained=pretrained)
    road_head(model.segmentation_head[0])
    return widened(Borrowed(model))


def densenet(*, pretrained: bool) -> nn.Module:
    """DenseNet-121 under a U-Net decoder."""
    return _from_library("unet", "densenet121.ra_in1k", pretrained=pretrained)


def deeplab_v3_plus(*, pretrained: bool) -> nn.Module:
    """On ResNet-50."""
    return _from_library("deeplabv3plus", "resnet50.a1_in1k", pretrained=pretrained)


def linknet(*, pretrained: bool) -> nn.Module:
    """On ResNet-34, as its descendants are."""
    return _from_library("linknet", RESNET, pretrained=pretrained)
