"""Square grids in ground metres, and windows on them."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

Points = NDArray[np.float64]


def apply_affine(transform: Affine, points: Points) -> Points:
    """Transform (n, 2) points."""
    return points @ np.array([[transform.a, transform.d], [transform.b, transform.e]]) + (transform.c, transform.f)


class Window(NamedTuple):
    """A rectangle of pixels; `bottom` and `right` are excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, points: Points) -> "Window":
        """The smallest window that holds these (column, row) positions."""
        (left, top), (right, bottom) = np.floor(points.min(0)), np.ceil(points.max(0))
        return cls(int(top), int(left), int(bottom), int(right))

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The window as rasterio takes it."""
        return (self.top, self.bottom), (self.left, self.right)

    @property
    def box(self) -> shapely.Polygon:
        """The outline in (column, row) coordinates."""
        return shapely.box(self.left, self.top, self.right, self.bottom)

    def holds(self, points: Points) -> NDArray[np.bool_]:
        """Which (column, row) positions are inside."""
        return np.asarray(((points >= (self.left, self.top)) & (points < (self.right, self.bottom))).all(-1))

    def grown(self, margin_px: int) -> "Window":
        """With a margin on every side."""
        return Window(self.top - margin_px, self.left - margin_px, self.bottom + margin_px, self.right + margin_px)

    def clipped(self, limit: "Window") -> "Window":
        """The part inside another window; a zero in its shape means that there is none."""
        return Window(
            max(self.top, limit.top),
            max(self.left, limit.left),
            min(self.bottom, limit.bottom),
            min(self.right, limit.right),
        )

    def cut_by(self, size_px: int) -> list["Window"]:
        """The parts in each cell of a lattice."""
        corners = product(*(range(first - first % size_px, last, size_px) for first, last in self.ranges))
        return [Window(top, left, top + size_px, left + size_px).clipped(self) for top, left in corners]

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Slices that take this window from an array that covers `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


@dataclass(frozen=True)
class Grid:
    """Pixels that are `pixel_size_m` square on the ground. Without a CRS, coordinates are local metres."""

    crs: CRS | None
    transform: Affine
    rows: int
    columns: int
    pixel_size_m: float

    @property
    def whole(self) -> Window:
        """The window of every pixel."""
        return Window(0, 0, self.rows, self.columns)

    def part(self, window: Window) -> "Grid":
        """The grid of one window."""
        return Grid(
            self.crs, self.transform @ Affine.translation(window.left, window.top), *window.shape, self.pixel_size_m
        )

    def windows(self, size_px: int, touching: shapely.Geometry) -> list[Window]:
        """The cells of a lattice that overlap an area in pixel coordinates, in reading order.

        Found by halving, so the cost follows the area and not the grid's extent.
        """
        shapely.prepare(touching)
        cell_px = size_px << (max(self.rows, self.columns) // size_px).bit_length()
        corners = np.zeros((1, 2), int)
        while cell_px > size_px:
            cell_px //= 2
            corners = (corners[:, None] + cell_px * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(-1, 2)
            top, left = corners.T
            cells = shapely.box(left + 0.25, top + 0.25, left + cell_px - 0.25, top + cell_px - 0.25)
            corners = corners[(top < self.rows) & (left < self.columns) & shapely.intersects(touching, cells)]
        return [
            Window(top, left, top + size_px, left + size_px).clipped(self.whole)
            for top, left in sorted(corners.tolist())
        ]
