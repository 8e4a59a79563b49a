"""Grouping things that are linked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

# Data further apart than about twice this gets a grid of its own.
CLUSTER_GAP_M = 20_000


def connected_labels(pairs: NDArray[np.integer[Any]], count: int) -> NDArray[np.int32]:
    """For each of `count` items, the number of the group that (n, 2) links put it in."""
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    labels: NDArray[np.int32] = connected_components(links, directed=False)[1]
    return labels


def shortest_links(pairs: NDArray[np.integer[Any]], lengths: NDArray[np.floating[Any]], count: int) -> csr_array:
    """A graph for scipy, with the shortest of any parallel links in both directions. None is quite free."""
    arms, lengths = np.vstack([pairs, pairs[:, ::-1]]).astype(np.int32), np.tile(lengths, 2)
    order = np.argsort(lengths, kind="stable")
    kept = order[np.unique(arms[order].astype(np.int64) @ (count, 1), return_index=True)[1]]
    return csr_array((np.maximum(lengths[kept], 1e-12), tuple(arms[kept].T)), shape=(count, count))


def cluster_labels(centres_m: NDArray[np.float64], diameter_m: float) -> NDArray[np.int32]:
    """The cluster of each thing, from its earth-centred position and the size of the largest."""
    # Things are pooled in coarse cells first, so that a mosaic of thousands makes few pairs.
    cells, cell_of = np.unique((centres_m / CLUSTER_GAP_M).round(), axis=0, return_inverse=True)
    pairs = KDTree(cells).query_pairs(2 + diameter_m / CLUSTER_GAP_M, output_type="ndarray")
    return connected_labels(pairs, len(cells))[cell_of]
