"""The papers' ways of training, which `--preset` names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from roadweave.learning.optimiser import Adam, bce_dice, bce_iou, road_loss
from roadweave.learning.warps import Warp, elastic, flipped


@dataclass(frozen=True)
class Preset:
    """Each None leaves the choice to the architecture, or to our own way."""

    loss: Callable[..., Tensor] = road_loss
    adam: Adam | None = None
    rate: float | None = None
    batch_crops: int | None = None
    # In place of our turns, covers and sensors.
    warp: Warp | None = None


def _halved(logits: Tensor, target: Tensor, valid: Tensor) -> Tensor:
    return bce_dice(logits, target, valid) / 2


# The paper gives a momentum and names no optimiser. D-LinkNet, which it builds on, was trained with Adam.
TR2RM = Preset(partial(road_loss, of_roads=_halved), Adam(momentum=0.95, weight_decay=4e-4), 1e-3, 4, flipped)
PRESETS = {
    "default": Preset(),
    "tr2rm": TR2RM,
    "tr2rm-walking": TR2RM,
    # The paper gives neither optimiser nor rate.
    "unet": Preset(partial(road_loss, of_roads=bce_iou), Adam(), 1e-4, 2, elastic),
}
