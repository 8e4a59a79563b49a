"""Noise and compositing for simulated pictures."""

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]


def smooth_noise(size_px: int, grain_px: float, rng: np.random.Generator) -> Pixels:
    """A square of roughly standard normal noise whose blotches are about `grain_px` across."""
    cells = int(size_px / grain_px) + 2
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC), np.float32)


def blend(under: Pixels, over: Pixels, opacity: Pixels) -> Pixels:
    """Lay one picture over another."""
    return np.asarray(cv2.blendLinear(under, over, 1 - opacity, opacity), np.float32)
