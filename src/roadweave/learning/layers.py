"""Blocks that several architectures share."""

import logging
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
        self.weight = nn.Parameter(weight)
        normalisation = torch.eye(len(CHANNELS))
        for band, (mean, std) in enumerate(zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)):
            normalisation[band, band], normalisation[band, IMAGERY_VALID] = 1 / std, -mean / std
        self.register_buffer("normalisation", normalisation / 255, persistent=False)

    def folded(self) -> nn.Conv2d:
        """The same operation as a plain convolution, for export."""
        outputs, inputs, size, _ = self.weight.shape
        conv = nn.Conv2d(inputs, outputs, size, self.stride[0], int(self.padding[0]), bias=False)
        conv.weight = nn.Parameter(self._weight_on_bytes().detach().contiguous())
        return conv

    def _weight_on_bytes(self) -> Tensor:
        return (self.weight[:, :, None] * self.normalisation[:, :, None, None]).sum(1)

    def forward(self, channels: Tensor) -> Tensor:
        """Convolve bytes that were cast to float."""
        return nn.functional.conv2d(channels, self._weight_on_bytes(), None, self.stride, self.padding)


def timm_model(name: str, stem: str, *, pretrained: bool) -> Any:
    """An ImageNet classifier with its first convolution widened."""
    try:
        model = timm.create_model(name, pretrained=pretrained)
    except (OSError, RuntimeError) as error:
        if not pretrained:
            raise
        log.warning("Pretrained weights for %s cannot be had (%s); training from scratch.", name, type(error).__name__)
        return timm_model(name, stem, pretrained=False)
    setattr(model, stem, Stem(getattr(model, stem)))
    return model


class Stages(nn.ModuleList):
    """An encoder that returns the output of each of its stages."""

    def forward(self, features: Tensor) -> list[Tensor]:
        """Features, finest first."""
        outputs = []
        for stage in self:
            features = stage(features)
            outputs.append(features)
        return outputs
