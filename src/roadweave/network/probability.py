"""Road probability for a whole scene."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray
from pyproj import CRS

from roadweave.geo.grid import Grid, Points, Window
from roadweave.network.scratch import UNOBSERVED, Codes, ScratchRaster
from roadweave.network.widths import WidthRaster, coarse, encode_widths
from roadweave.work import map_in_order

# A byte holds the square root of the probability: the faint values under trees are the evidence for repair.
CERTAIN = 254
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

    def inside_area(self, window: Window) -> NDArray[np.bool_]:
        """Which pixels of a window the user asked for."""


def encode(probability: NDArray[np.float32], observed: NDArray[np.bool_]) -> Codes:
    """Probabilities as bytes."""
    codes = np.asarray(cv2.convertScaleAbs(np.sqrt(probability), alpha=CERTAIN), np.uint8)
    np.copyto(codes, UNOBSERVED, where=~observed)
    return codes


def decode(codes: Codes) -> NDArray[np.float32]:
    """Bytes as probabilities, which are zero where unobserved."""
    return np.asarray(cv2.LUT(codes, np.nan_to_num(DECODED)), np.float32)


@dataclass(frozen=True)
class ProbabilityRaster(ScratchRaster):
    """Coded probability, and the roads' widths if any were measured."""

    widths: WidthRaster | None = None

    @classmethod
    def estimate(
        cls, path: Path, ground: Ground, estimator: Estimator, *, window_px: int, workers: int
    ) -> "ProbabilityRaster":
        """Fill a raster, window by window."""

        def codes(window: Window) -> tuple[Codes, Codes | None]:
            probability, observed, width_px = estimator(window)
            widths = None if width_px is None else encode_widths(width_px)
            return encode(probability, observed & ground.inside_area(window)), widths

        raster = cls(path, ground.grid, ground.windows(window_px))
        return raster.written(map_in_order(codes, raster.windows, workers=workers, label="Finding roads"))

    def written(self, windows_codes: Iterable[tuple[Codes, Codes | None]]) -> "ProbabilityRaster":
        """Create the files from each window's codes for probability and width."""
        widths = None
        with self.writing() as write, ExitStack() as files:
            for window, (codes, width_codes) in zip(self.windows, windows_codes, strict=True):
                write(window, codes)
                if width_codes is not None:
                    if widths is None:
                        widths = WidthRaster.over(self.grid, self.path.with_suffix(".widths.tif"))
                        write_widths = files.enter_context(widths.writing())
                    write_widths(coarse(window), width_codes)
        return replace(self, widths=widths)

    def estimate_in(self, window: Window) -> Estimate:
        """A window's probability, and where it was observed."""
        codes = self.read(window)
        return Estimate(decode(codes), codes != UNOBSERVED)

    def sample(self, points: Points, workers: int) -> NDArray[np.float32]:
        """The probability at (column, row) positions; NaN where unobserved."""
        return np.asarray(DECODED[self.codes_at(points, workers)])
