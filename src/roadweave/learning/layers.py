"""Blocks that several architectures share."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn

from roadweave.inference.channels import CHANNELS, IMAGERY_VALID

log = logging.getLogger(__name__)

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Widths are learned as the logarithm of their ratio to this.
USUAL_WIDTH_PX = 8.0
# About one pixel in thirteen is road.
USUAL_LOGIT = -2.5


class Outputs(NamedTuple):
    """What a network gives, each as (batch, channels, rows, columns)."""

    road_logits: Tensor
    # At `WIDTH_STRIDE_PX`: the logarithms of the relative width, and of that logarithm's expected error.
    width: Tensor | None = None
    # At the same stride, and only to learn from: see `directions_of`.
    direction: Tensor | None = None


def conv_block(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Sequential):
    """Adds its layers' output to their input."""

    def forward(self, input: Tensor) -> Tensor:
        """Apply the layers beside a skip."""
        return input + super().forward(input)  # type: ignore[no-untyped-call]


def road_head(conv: nn.Conv2d) -> nn.Conv2d:
    """A last layer that starts by knowing that roads are rare."""
    assert conv.bias is not None
    nn.init.constant_(conv.bias, USUAL_LOGIT)
    return conv


def _normalisation() -> Tensor:
    """The matrix from the channels' bytes to normalised channels."""
    normalisation = torch.eye(len(CHANNELS))
    for band, (mean, std) in enumerate(zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)):
        normalisation[band, band], normalisation[band, IMAGERY_VALID] = 1 / std, -mean / std
    return normalisation / 255


class Normalised(nn.Module):
    """From raw bytes to the colours as ImageNet's networks take them, and perhaps the trace maps from 0 to 1."""

    kernel: Tensor

    def __init__(self, *, with_traces: bool) -> None:
        super().__init__()
        kept = [at for at, name in enumerate(CHANNELS) if not name.endswith("valid")][: 6 if with_traces else 3]
        self.register_buffer("kernel", _normalisation()[kept, :, None, None], persistent=False)

    def forward(self, channels: Tensor) -> Tensor:
        """Unobserved ground is zero."""
        return nn.functional.conv2d(channels, self.kernel)


class Stem(nn.Module):
    """An RGB convolution widened to all channels, taking raw bytes.

    Normalisation is folded into the weights, so it costs nothing per pixel. The mean is subtracted
    through the validity channel, which makes unobserved ground the same as padding.
    """

    normalisation: Tensor

    def __init__(self, rgb: nn.Conv2d) -> None:
        super().__init__()
        self.stride, self.padding = rgb.stride, rgb.padding
        weight = torch.zeros(rgb.out_channels, len(CHANNELS), *rgb.kernel_size)
        weight[:, :IMAGERY_VALID] = rgb.weight.detach()
        self.weight, self.bias = nn.Parameter(weight), rgb.bias
        self.register_buffer("normalisation", _normalisation(), persistent=False)

    def folded(self) -> nn.Conv2d:
        """The same operation as a plain convolution, for export."""
        outputs, inputs, size, _ = self.weight.shape
        conv = nn.Conv2d(inputs, outputs, size, self.stride[0], int(self.padding[0]), bias=False)
        conv.weight, conv.bias = nn.Parameter(self._weight_on_bytes().detach().contiguous()), self.bias
        return conv

    def _weight_on_bytes(self) -> Tensor:
        return (self.weight[:, :, None] * self.normalisation[:, :, None, None]).sum(1)

    def forward(self, channels: Tensor) -> Tensor:
        """Convolve bytes that were cast to float."""
        return nn.functional.conv2d(channels, self._weight_on_bytes(), self.bias, self.stride, self.padding)


def widened(network: nn.Module) -> nn.Module:
    """With its RGB convolution made a `Stem`."""
    convs = ((name, module) for name, module in network.named_modules() if isinstance(module, nn.Conv2d))
    name, rgb = next((name, conv) for name, conv in convs if conv.in_channels == 3)
    network.set_submodule(name, Stem(rgb))
    return network


def or_from_scratch(build: Callable[[bool], Any], name: str, *, pretrained: bool) -> Any:
    """A model with the weights of this name if they are wanted and can be had."""
    try:
        return build(pretrained)
    except Exception as error:  # the hub's client and its transports share no other base
        if not pretrained:
            raise
        log.warning("Pretrained weights for %s cannot be had (%s); training from scratch.", name, type(error).__name__)
        return build(False)


def timm_model(name: str, *, pretrained: bool) -> Any:
    """An ImageNet classifier."""
    return or_from_scratch(lambda weights: timm.create_model(name, pretrained=weights), name, pretrained=pretrained)


class Stages(nn.ModuleList):
    """An encoder that returns the output of each of its stages."""

    def forward(self, features: Tensor) -> list[Tensor]:
        """Features, finest first."""
        outputs = []
        for stage in self:
            features = stage(features)
            outputs.append(features)
        return outputs
