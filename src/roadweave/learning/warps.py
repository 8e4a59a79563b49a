"""The papers' augmentations, each as where a crop's pixels come from and how much noise they get."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.learning.pool import CROP_PX

ELASTIC_SPREAD_PX = 10


class Warped(NamedTuple):
    """`offsets_px` is (rows, columns, 2): each pixel's source as x and y from the crop's centre."""

    offsets_px: NDArray[np.float32]
    scale: float = 1
    # The standard deviation, in grey levels.
    noise: float = 0


Warp = Callable[[np.random.Generator], Warped]


def _straight() -> NDArray[np.float32]:
    return np.dstack(np.meshgrid(*[np.arange(CROP_PX, dtype=np.float32) - CROP_PX // 2] * 2))


def unchanged(_: np.random.Generator) -> Warped:
    """No augmentation."""
    return Warped(_straight())


def flipped(rng: np.random.Generator) -> Warped:
    """TR2RM's: two flips and a half turn, each half the time; scaling and noise, each a fifth of the time.

    Its shift is the crop's random place. It gives no sizes, so these are ours.
    """
    signs = rng.choice([-1, 1], 2) * rng.choice([-1, 1])
    scale = rng.uniform(0.9, 1.1) if rng.random() < 0.2 else 1
    return Warped((_straight() * signs / scale).astype(np.float32), scale, 8 * (rng.random() < 0.2))


def elastic(rng: np.random.Generator) -> Warped:
    """U-Net's: random shifts on a 3 x 3 grid, interpolated bicubically."""
    shifts_px = rng.normal(0, ELASTIC_SPREAD_PX, (3, 3, 2)).astype(np.float32)
    smooth_px = np.asarray(cv2.resize(shifts_px, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC), np.float32)
    return Warped(_straight() + smooth_px)
