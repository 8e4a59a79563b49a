"""Random draws that the simulators share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Palette = Sequence[tuple[int, int, int]]


def between(low: float, high: float, rng: np.random.Generator) -> float:
    """A value whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def shades_of(palette: Palette, count: int, rng: np.random.Generator, tint: float = 0.05) -> NDArray[np.float64]:
    """Colours from a palette, each a little lighter or darker, and tinted."""
    colours = np.array(palette)[rng.integers(len(palette), size=count)]
    return np.asarray(colours * rng.uniform(0.85, 1.15, (count, 1)) * rng.normal(1, tint, (count, 3)))


def shade_of(palette: Palette, rng: np.random.Generator, tint: float = 0.05) -> NDArray[np.float64]:
    """One of `shades_of`."""
    return np.asarray(shades_of(palette, 1, rng, tint)[0])


def wavy(count: int, grain: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Roughly standard normal values that change smoothly over `grain` of them."""
    at = np.arange(count) / grain + rng.random()
    knots, share = rng.standard_normal(int(at[-1]) + 2), at % 1
    share = share * share * (3 - 2 * share)
    return np.asarray(knots[at.astype(int)] * (1 - share) + knots[at.astype(int) + 1] * share)
