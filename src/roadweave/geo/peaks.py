"""The place of a peak, to a fraction of a cell."""

import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Points


def between_cells(around: NDArray[np.float32]) -> Points:
    """The top of a parabola through a peak and its neighbours, along each axis."""
    before, peak, after = np.array([around[1], around[:, 1]], float).T
    return np.asarray(np.clip((after - before) / (2 * np.maximum(2 * peak - before - after, 1e-9)), -0.5, 0.5))
