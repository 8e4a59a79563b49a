"""Road probability for a whole scene."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from roadweave.geo.grid import Grid, Points, Window
from roadweave.imagery.burn import burn_area
from roadweave.network.scratch import UNOBSERVED, Block, Codes, ScratchRaster
from roadweave.network.widths import WidthRaster, coarse, encode_widths

# A byte holds the square root of the probability: the faint values under trees are the evidence for repair.
CERTAIN = 254
# Fainter values, of under 0.001, are noise that would fill the disk.
FAINTEST = 8
# The probability for each byte; NaN where unobserved.
DECODED = np.append(np.linspace(0, 1, CERTAIN + 1) ** 2, np.nan).astype(np.float32)


class Estimate(NamedTuple):
    """What is known of one window."""

    probability: NDArray[np.float32]
    observed: NDArray[np.bool_]
    # For each of the window's `coarse` cells; NaN where it cannot be told.
    width_px: NDArray[np.float32] | None = None


Estimator = Callable[[Window], Estimate]


class Ground(Protocol):
    """A grid, and the part of it to map."""

    @property
    def grid(self) -> Grid:
        """The working grid."""

    @property
    def source_crs(self) -> CRS | None:
        """The CRS that results are given in."""

    def windows(self, size_px: int) -> list[Window]:
        """The windows that have ground to map."""

    @property
    def area(self) -> shapely.Geometry | None:
        """What the user asked for, in pixel coordinates; None means everywhere."""


def encode(probability: NDArray[np.float32], observed: NDArray[np.bool_]) -> Codes:
    """Probabilities as bytes."""
    scaled = cv2.convertScaleAbs(np.sqrt(probability), alpha=CERTAIN)
    codes = np.asarray(cv2.threshold(scaled, FAINTEST - 1, 0, cv2.THRESH_TOZERO)[1], np.uint8)
    np.copyto(codes, UNOBSERVED, where=~observed)
    return codes


def decode(codes: Codes) -> NDArray[np.float32]:
    """Bytes as probabilities, which are zero where unobserved."""
    return np.asarray(cv2.LUT(codes, np.nan_to_num(DECODED)), np.float32)


def blocks_of(estimator: Estimator, area: shapely.Geometry | None, window: Window) -> list[Block]:
    """The window function: what threads and a cluster's workers alike compute."""
    probability, observed, width_px = estimator(window)
    blocks = ProbabilityRaster.blocks(window, encode(probability, observed & burn_area(area, window)))
    return blocks if width_px is None else blocks + WidthRaster.blocks(coarse(window), encode_widths(width_px))


@dataclass(frozen=True)
class ProbabilityRaster(ScratchRaster):
    """Coded probability, and the roads' widths if any were measured."""

    BAND = "road"

    widths: WidthRaster | None = None
    # If links were drawn into it: as it was before.
    unrepaired: "ProbabilityRaster | None" = None

    @classmethod
    def of(cls, estimate: Estimate, grid: Grid, path: Path) -> "ProbabilityRaster":
        """A raster that is small enough to be one window."""
        raster = cls(path, grid, [grid.whole])
        raster.store(raster.unfinished(), [blocks_of(lambda _: estimate, None, grid.whole)])
        return raster

    def estimate_in(self, window: Window) -> Estimate:
        """A window's probability, and where it was observed."""
        codes = self.read(window)
        return Estimate(decode(codes), codes != UNOBSERVED)

    def sample(self, points: Points, workers: int) -> NDArray[np.float32]:
        """The probability at (column, row) positions; NaN where unobserved."""
        return np.asarray(DECODED[self.codes_at(points, workers)])
