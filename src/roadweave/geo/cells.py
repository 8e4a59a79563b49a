"""Finding points by the square cell that they lie in."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Points, Window


def cell_keys(points: Points, side: float | NDArray[np.float64]) -> NDArray[np.int64]:
    """One number for each point's cell, rising along a row of cells and then down the rows."""
    column, row = (np.floor(axis / side).astype(np.int64) for axis in points.T)
    return (row << 24) + column


def cell_corners(keys: NDArray[np.int64], side: float) -> Points:
    """The lowest corner of the cell of each key."""
    row = (keys + (1 << 23)) >> 24
    return np.column_stack([keys - (row << 24), row]) * float(side)


class CellIndex:
    """Points sorted by cell, which is far quicker to build than a tree when there are millions."""

    def __init__(self, points: Points, side: float) -> None:
        keys = cell_keys(points, side)
        self.side = side
        self._order = np.argsort(keys, kind="stable").astype(np.int32)
        keys = keys[self._order]
        self._starts = np.r_[np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1)), len(keys)]
        self.keys = keys[self._starts[:-1]]

    def near(self, window: Window) -> NDArray[np.int32]:
        """The points in the cells that a window touches."""
        rows = np.arange(window.top // self.side, window.bottom // self.side + 1) * self.side
        lefts, rights = (cell_keys(np.c_[np.full(len(rows), x), rows], self.side) for x in (window.left, window.right))
        spans = self._starts[np.c_[np.searchsorted(self.keys, lefts), np.searchsorted(self.keys, rights, "right")]]
        return np.concatenate([self._order[first:last] for first, last in spans])

    def groups(self) -> Iterator[NDArray[np.int32]]:
        """The points of each occupied cell."""
        return (self._order[first:last] for first, last in zip(self._starts[:-1], self._starts[1:], strict=True))
