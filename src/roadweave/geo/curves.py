"""Bézier curves."""

import numpy as np
from numpy.typing import ArrayLike

from roadweave.geo.grid import Points


def cubic_curves(controls: ArrayLike, samples: int) -> Points:
    """Points along the curves with (..., 4, 2) control points, as (..., samples, 2)."""
    t = np.linspace(0, 1, samples)[:, None]
    return np.hstack([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3]) @ np.asarray(controls)
