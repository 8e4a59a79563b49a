"""Blocks that give a pixel distant context: AD-LinkNet's and NL-LinkNet's."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from roadweave.learning.layers import conv_block

DILATIONS = (1, 2, 5)
ATTENTION_PASSES = 3

Layer = TypeVar("Layer", bound=nn.Module)


class CrissCross(nn.Module):
    """Each pixel attends to its row and its column, and to itself once (Huang and others 2019)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Conv2d(channels, max(1, channels // 8), 1) for _ in range(2))
        self.value = _silent(nn.Conv2d(channels, channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        """The features plus what they attended to."""
        query, key, value = (conv(features).permute(0, 2, 3, 1) for conv in (self.query, self.key, self.value))
        rows = torch.arange(features.shape[2], device=features.device)
        along_row = query @ key.transpose(2, 3)
        along_column = query.transpose(1, 2) @ key.permute(0, 2, 3, 1)
        along_column = along_column.masked_fill(rows[:, None] == rows, -torch.inf).transpose(1, 2)
        attention = torch.cat([along_row, along_column], 3).softmax(3)
        in_row, in_column = attention[..., : features.shape[3]], attention[..., features.shape[3] :]
        gathered = in_row @ value + (in_column.transpose(1, 2) @ value.transpose(1, 2)).transpose(1, 2)
        return features + gathered.permute(0, 3, 1, 2)


class AdBlock(nn.Module):
    """Passes of one criss-cross attention, dilated convolutions, and a 1 x 1 fusion of their output and input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = CrissCross(channels)
        self.dilated = nn.Sequential(*(conv_block(channels, channels, dilation=dilation) for dilation in DILATIONS))
        self.fusion = _silent(nn.Conv2d(2 * channels, channels, 1))
        nn.init.dirac_(self.fusion.weight)  # it starts by passing the skip on

    def forward(self, features: Tensor) -> Tensor:
        """Features of the same shape."""
        for _ in range(ATTENTION_PASSES):
            features = self.attention(features)
        return self.fusion(torch.cat([features, self.dilated(features)], 1))


class NonLocal(nn.Module):
    """Each pixel attends to all others by dot products (Wang and others 2018), which takes only linear time."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(channels, channels // 2, 1) for _ in range(3))
        self.output = nn.Sequential(nn.Conv2d(channels // 2, channels, 1), _silent(nn.BatchNorm2d(channels)))

    def forward(self, features: Tensor) -> Tensor:
        """The features plus what they attended to."""
        query, key, value = (conv(features) for conv in (self.query, self.key, self.value))
        mixing = value.flatten(2) @ key.flatten(2).transpose(1, 2) / (key.shape[2] * key.shape[3])
        return features + self.output((mixing @ query.flatten(2)).view(query.shape))


def _silent(layer: Layer) -> Layer:
    """A new branch starts at zero, so that it does not upset a pretrained encoder."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
