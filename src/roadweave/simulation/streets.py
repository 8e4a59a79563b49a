"""Road graphs for simulated vehicles to drive on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from roadweave.geo.grid import Points
from roadweave.network.skeleton import sketch_of_pixels
from roadweave.network.sketch import Chains, Indexes, trace_chains

VERTEX_SPACING_M = 8.0


@dataclass(frozen=True)
class Streets:
    """Vertices in metres, and the short links between them."""

    xy: Points
    links: Indexes

    @classmethod
    def from_lines(cls, lines: NDArray[np.object_] | list[shapely.LineString]) -> "Streets":
        """Lines that join wherever they cross."""
        parts = shapely.segmentize(shapely.get_parts(shapely.union_all(lines, grid_size=0.01)), VERTEX_SPACING_M)
        xy, owner = shapely.get_coordinates(parts, return_index=True)
        xy, vertex = np.unique(xy, axis=0, return_inverse=True)
        return cls(xy, np.c_[vertex[:-1], vertex[1:]][owner[:-1] == owner[1:]])

    @classmethod
    def from_mask(cls, road: NDArray[np.bool_], pixel_size_m: float) -> "Streets":
        """A mask's centrelines."""
        sketch = sketch_of_pixels(np.argwhere(skeletonize(road)), pixel_size_m, VERTEX_SPACING_M)
        return cls(sketch.xy, sketch.links)

    @cached_property
    def length_km(self) -> float:
        """The length of all roads."""
        return float(self.chains.length_m.sum()) / 1000 if len(self.links) else 0

    @cached_property
    def degree(self) -> Indexes:
        """The number of links at each vertex."""
        return np.bincount(self.links.ravel(), minlength=len(self.xy))

    @cached_property
    def chains(self) -> Chains:
        """The roads between junctions and ends."""
        return trace_chains(self.xy, self.links, self.degree != 2)


def grid_lines(size_m: float, block_range_m: tuple[float, float], rng: np.random.Generator) -> list[Points]:
    """A planned city: uneven blocks, some streets cut short, and a few avenues that bend across them."""
    lines = []
    for axis in (1, -1):
        block_m = rng.uniform(*block_range_m)
        for at_m in np.cumsum(block_m * rng.uniform(0.8, 1.2, int(size_m / block_m / 1.1))):
            span_m = (0, size_m) if rng.random() < 0.7 else np.sort(rng.uniform(0, size_m, 2))
            lines.append(np.c_[span_m, at_m + rng.normal(0, 4, 2)][:, ::axis])
    along = np.linspace(0, 1, 40)[:, None]
    for first, middle, last in rng.uniform(0, size_m, (rng.integers(1 + int(size_m / 400)), 3, 2)):
        middle = (middle + first + last) / 3
        lines.append((1 - along) ** 2 * first + 2 * along * (1 - along) * middle + along**2 * last)
    return lines


def street_grid(size_m: float, rng: np.random.Generator) -> Streets:
    """`grid_lines`, joined where they cross."""
    return Streets.from_lines([shapely.LineString(line) for line in grid_lines(size_m, (50, 200), rng)])
