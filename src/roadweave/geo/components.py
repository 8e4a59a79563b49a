"""Grouping things that are linked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def connected_labels(pairs: NDArray[np.integer[Any]], count: int) -> NDArray[np.int32]:
    """For each of `count` items, the number of the group that (n, 2) links put it in."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    labels: NDArray[np.int32] = connected_components(links, directed=False)[1]
    return labels
