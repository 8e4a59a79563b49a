"""What the forests see of each pixel: its bands, NDVI and textures."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.land.image import Planes

TEXTURE_PX = 5
GREY_LEVELS = 32
PERCENTILES = (1, 99)
COMPONENTS = 3


@dataclass(frozen=True)
class Spectra:
    """What holds for the whole image: each band's range, and the bands' principal axes."""

    low: Planes
    span: Planes
    axes: Planes
    red_nir: tuple[int, int] | None

    @classmethod
    def fit(cls, samples: Planes, red_nir: tuple[int, int] | None) -> "Spectra":
        """From (bands, pixels)."""
        low, high = np.percentile(samples, PERCENTILES, axis=1).astype(np.float32)[..., None]
        span = np.where(high > low, high - low, np.float32(1))
        _, vectors = np.linalg.eigh(np.atleast_2d(np.cov(((samples - low) / span).clip(0, 1))))
        # So that a step across every band's range has length 1, however many bands there are.
        axes = (vectors[:, ::-1][:, :COMPONENTS].T / len(samples) ** 0.5).astype(np.float32)
        return cls(low[..., None], span[..., None], axes, red_nir)

    def scaled(self, planes: Planes, valid: NDArray[np.bool_]) -> Planes:
        """Mostly from 0 to 1, and 0 where there is no picture."""
        return np.where(valid, ((planes - self.low) / self.span).clip(-10, 10), np.float32(0))

    def components(self, scaled: Planes) -> Planes:
        """A picture to segment, as (rows, columns, components)."""
        return np.einsum("cb,bij->ijc", self.axes, scaled.clip(0, 1))

    def features(self, planes: Planes, scaled: Planes, valid: NDArray[np.bool_]) -> Planes:
        """As (features, rows, columns): the bands, then NDVI, then each band's textures."""
        features = [*scaled]
        if self.red_nir:
            red, nir = planes[list(self.red_nir)]
            with np.errstate(all="ignore"):
                features.append(np.nan_to_num((nir - red) / (nir + red)).clip(-1, 1))
        return np.stack([*features, *textures(scaled, valid)])


def textures(scaled: Planes, valid: NDArray[np.bool_]) -> list[Planes]:
    """For each band: the variance of a window's values, and the contrast and variance of its co-occurrence matrix.

    The matrix is symmetric, and counts valid neighbours across and down. Both figures are means over such pairs, so
    box filters give them without the matrix.
    """
    weight = valid.astype(np.float32)
    across, down = weight[:, 1:] * weight[:, :-1], weight[1:] * weight[:-1]
    per_pixel, per_pair = 1 / _window_sums(weight).clip(1), 1 / _pair_sums(across, down).clip(1)
    planes = []
    for band in scaled:
        grey = np.floor(band * GREY_LEVELS).clip(0, GREY_LEVELS - 1)
        pairs = (grey[:, 1:], grey[:, :-1], across), (grey[1:], grey[:-1], down)
        contrast = _pair_sums(*((one - other) ** 2 * both for one, other, both in pairs)) * per_pair
        mean = _pair_sums(*((one + other) * both for one, other, both in pairs)) * (per_pair / 2)
        product = _pair_sums(*(one * other * both for one, other, both in pairs)) * per_pair
        variance = _window_sums(band * band) * per_pixel - (_window_sums(band) * per_pixel) ** 2
        planes += [variance, contrast, contrast / 2 + product - mean**2]
    return planes


def _window_sums(plane: Planes, size: tuple[int, int] = (TEXTURE_PX, TEXTURE_PX)) -> Planes:
    middle = (TEXTURE_PX // 2,) * 2
    return np.asarray(cv2.boxFilter(plane, -1, size, None, middle, False, cv2.BORDER_CONSTANT), np.float32)


def _pair_sums(across: Planes, down: Planes) -> Planes:
    """Over the pairs that lie wholly in each window. A pair's value is at its first pixel."""
    sums = _window_sums(np.pad(across, ((0, 0), (0, 1))), (TEXTURE_PX - 1, TEXTURE_PX))
    return sums + _window_sums(np.pad(down, ((0, 1), (0, 0))), (TEXTURE_PX, TEXTURE_PX - 1))
