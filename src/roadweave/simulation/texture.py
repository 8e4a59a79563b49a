"""Noise and compositing for simulated pictures."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Pixels = NDArray[np.float32]


def smooth_noise(size_px: int, grain_px: float, rng: np.random.Generator) -> Pixels:
    """A square of roughly standard normal noise whose blotches are about `grain_px` across."""
    cells = int(size_px / grain_px) + 2
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (size_px, size_px), interpolation=cv2.INTER_CUBIC), np.float32)


def rough_noise(size_px: int, rng: np.random.Generator) -> Pixels:
    """Noise with detail at every scale, as real ground has; the coarse or the fine may be the stronger."""
    noise: cv2.typing.MatLike = np.zeros((2, 2), np.float32)
    fading = rng.uniform(0.6, 1.4)
    for grain_px in (96, 32, 12, 4, rng.uniform(1.5, 2.5)):
        cells = int(size_px / grain_px) + 2
        noise = cv2.resize(noise, (cells, cells), interpolation=cv2.INTER_CUBIC) * np.float32(fading)
        noise += rng.standard_normal((cells, cells), dtype=np.float32)
    return np.asarray(cv2.resize(noise / noise.std(), (size_px, size_px), interpolation=cv2.INTER_CUBIC), np.float32)


def tinted(brightness: Pixels, colour: ArrayLike) -> Pixels:
    """A picture of one colour, multiplied by a plane."""
    return np.asarray(cv2.merge([brightness * band for band in np.asarray(colour, np.float32)]), np.float32)


def distance_px(to: NDArray[np.bool_]) -> Pixels:
    """Roughly how far each pixel is from the nearest flagged one; a million if there is none."""
    return np.asarray(cv2.distanceTransform((~to).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e6), np.float32)


def blend(under: Pixels, over: Pixels, opacity: Pixels) -> Pixels:
    """Lay one picture over another."""
    return np.asarray(cv2.blendLinear(under, over, 1 - opacity, opacity), np.float32)
