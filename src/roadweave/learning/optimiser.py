"""The losses, the optimisers and their schedule."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from roadweave.inference.channels import WIDTH_STRIDE_PX
from roadweave.learning.layers import USUAL_WIDTH_PX, Outputs
from roadweave.learning.muon import Muon

# Small, so that measuring roads takes little from finding them.
WIDTH_WEIGHT = 0.03
DIRECTION_WEIGHT = 0.5


def _entropy_and_areas(logits: Tensor, target: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Over the batch's pixels, weighted by `valid`: the cross-entropy, the shared area, and the sum of both areas."""
    # Where background is only presumed, a road that the network has come to see is given the benefit of the doubt.
    valid = valid * ((valid > 0.5) | (logits < 0))
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, target, valid, reduction="sum")
    probability = logits.sigmoid() * valid
    return entropy / valid.sum().clamp(min=1), (probability * target).sum(), probability.sum() + (target * valid).sum()


def bce_dice(logits: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss."""
    entropy, shared, both = _entropy_and_areas(logits, target, valid)
    return entropy + 1 - (2 * shared + 1) / (both + 1)


def bce_iou(logits: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """Cross-entropy plus IoU loss."""
    entropy, shared, both = _entropy_and_areas(logits, target, valid)
    return entropy + 1 - (shared + 1) / (both - shared + 1)


def width_loss(estimate: Tensor, width_px: Tensor) -> Tensor:
    """The Laplace likelihood of the known widths, which also teaches the network how far off it tends to be."""
    is_known = width_px > 0
    ratio, spread = estimate.float().unbind(1)
    error = (ratio - (width_px.where(is_known, 1) / USUAL_WIDTH_PX).log()).abs()
    spread = spread.clamp(min=-3)
    return WIDTH_WEIGHT * ((error / spread.exp() + spread) * is_known).sum() / is_known.sum().clamp(min=100)


def directions_of(road: Tensor) -> Tensor:
    """From masks' edges: the cosine and sine of twice the angle across the road, and how far those disagree nearby.

    The last is near 0 along a road, and near 1 at a crossing.
    """
    down, right = torch.gradient(avg_pool2d(road[:, None], 3, 1, 1, count_include_pad=False), dim=(2, 3))
    products = torch.cat([right**2 - down**2, 2 * right * down, right**2 + down**2], 1)
    products = avg_pool2d(avg_pool2d(products, WIDTH_STRIDE_PX), 5, 1, 2)
    direction = products[:, :2] / (products[:, 2:] + 2.5e-5)
    return torch.cat([direction, 1 - direction.norm(dim=1, keepdim=True)], 1)


def direction_loss(estimate: Tensor, road: Tensor, valid: Tensor) -> Tensor:
    """The squared error of `directions_of` on the roads. Knowing which way a road runs helps to carry it over gaps."""
    weight = avg_pool2d((road * valid)[:, None], WIDTH_STRIDE_PX)
    return DIRECTION_WEIGHT * ((estimate.float() - directions_of(road)).square() * weight).sum() / (weight.sum() + 1)


def road_loss(
    outputs: Outputs, road: Tensor, known: Tensor, width_px: Tensor, of_roads: Callable[..., Tensor] = bce_dice
) -> Tensor:
    """A segmenter's whole loss on a batch of `Crops`."""
    road, known = road / 255, known / 255
    loss = of_roads(outputs.road_logits[:, 0].float(), road, known)
    if outputs.direction is not None:
        loss += direction_loss(outputs.direction, road, known)
    if outputs.width is not None:
        loss += width_loss(outputs.width, width_px)
    return loss


def rate_share(progress: float) -> float:
    """The share of the peak learning rate at a share of the time: a short rise, then a fall to zero."""
    return max(0.0, min(progress / 0.02 + 0.02, 1.0, (1 - progress) / 0.7))


class Adam(NamedTuple):
    """Plain Adam at a steady rate, as the papers train."""

    momentum: float = 0.9
    weight_decay: float = 0


class Optimiser:
    """Muon for the dense convolutions and AdamW for the rest, unless `adam`. The network must be `channels_last`."""

    def __init__(self, network: nn.Module, peak_rate: float, adam: Adam | None = None) -> None:
        self.network, self.peak_rate, self.is_steady = network, peak_rate, adam is not None
        self.kernels = [
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Conv2d) and module.groups == 1 and module.bias is None and not adam
        ]
        # Muon takes matrices, so it is given flat views of the kernels' memory.
        self.matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        taken = set(map(id, self.kernels))
        rest = [parameter for parameter in network.parameters() if id(parameter) not in taken]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(rest, betas=(adam.momentum, 0.999), weight_decay=adam.weight_decay, fused=True)
            if adam
            else torch.optim.AdamW(rest, weight_decay=0.01, fused=True)
        ]
        self.parts += [Muon(self.matrices, weight_decay=0.05)] if self.matrices else []

    def step(self, loss: Tensor, progress: float) -> None:
        """Descend once, at the rate that suits this share of the time."""
        self.network.zero_grad()
        torch.autograd.backward(loss)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self.peak_rate * (1 if self.is_steady else rate_share(progress))
            part.step()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
