"""The losses, the optimisers and their schedule."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from roadweave.inference.channels import WIDTH_STRIDE_PX
from roadweave.learning.layers import USUAL_WIDTH_PX, Outputs
from roadweave.learning.muon import Muon

# Small, so that measuring roads takes little from finding them.
WIDTH_WEIGHT = 0.03
DIRECTION_WEIGHT = 0.5


def bce_dice(logits: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss over the batch's pixels, weighted by `valid`."""
    # Where background is only presumed, a road that the network has come to see is given the benefit of the doubt.
    valid = valid * ((valid > 0.5) | (logits < 0))
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, target, valid, reduction="sum")
    probability = logits.sigmoid() * valid
    dice = (2 * (probability * target).sum() + 1) / (probability.sum() + (target * valid).sum() + 1)
    return entropy / valid.sum().clamp(min=1) + 1 - dice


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


def road_loss(outputs: Outputs, road: Tensor, known: Tensor, width_px: Tensor) -> Tensor:
    """A segmenter's whole loss on a batch of `Crops`."""
    road, known = road / 255, known / 255
    loss = bce_dice(outputs.road_logits[:, 0].float(), road, known)
    if outputs.direction is not None:
        loss += direction_loss(outputs.direction, road, known)
    if outputs.width is not None:
        loss += width_loss(outputs.width, width_px)
    return loss


def rate_share(progress: float) -> float:
    """The share of the peak learning rate at a share of the time: a short rise, then a fall to zero."""
    return max(0.0, min(progress / 0.02 + 0.02, 1.0, (1 - progress) / 0.7))


class Optimiser:
    """Muon for the dense convolutions and AdamW for the rest. The network must be `channels_last`."""

    def __init__(self, network: nn.Module, peak_rate: float) -> None:
        self.network, self.peak_rate = network, peak_rate
        self.kernels = [
            module.weight
            for module in network.modules()
            if isinstance(module, nn.Conv2d) and module.groups == 1 and module.bias is None
        ]
        # Muon takes matrices, so it is given flat views of the kernels' memory.
        self.matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        taken = set(map(id, self.kernels))
        rest = [parameter for parameter in network.parameters() if id(parameter) not in taken]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=0.01, fused=True),
            Muon(self.matrices, weight_decay=0.05),
        ]

    def step(self, loss: Tensor, progress: float) -> None:
        """Descend once, at the rate that suits this share of the time."""
        self.network.zero_grad()
        torch.autograd.backward(loss)
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = self.peak_rate * rate_share(progress)
            part.step()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
