"""The losses, the optimisers and their schedule."""

import torch
from torch import Tensor, nn

from roadweave.learning.layers import USUAL_WIDTH_PX

# Small, so that measuring roads takes little from finding them.
WIDTH_WEIGHT = 0.03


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
            torch.optim.Muon(self.matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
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
