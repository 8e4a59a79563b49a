"""Road widths, from the model's coarse estimate to each edge."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from affine import Affine
from numpy.typing import NDArray

from roadweave.geo.grid import Grid, Window
from roadweave.inference.channels import WIDTH_STRIDE_PX
from roadweave.network.scratch import UNOBSERVED, Codes, ScratchRaster
from roadweave.network.sketch import Chains, Floats

CODES_PER_PX = 5
# An edge has a width if the model is sure of it along this share of its length.
MIN_MEASURED_SHARE = 0.4


def coarse(window: Window) -> Window:
    """The width cells that cover a window."""
    top, left, bottom, right = window
    return Window(
        *(side // WIDTH_STRIDE_PX for side in (top, left)), *(-(-side // WIDTH_STRIDE_PX) for side in (bottom, right))
    )


def encode_widths(width_px: NDArray[np.float32]) -> Codes:
    """Widths as bytes. NaN means that the model cannot tell."""
    return np.nan_to_num(np.minimum(width_px * CODES_PER_PX + 0.5, UNOBSERVED - 1), nan=UNOBSERVED).astype(np.uint8)


@dataclass(frozen=True)
class WidthRaster(ScratchRaster):
    """Widths in the pixels of a grid that is `WIDTH_STRIDE_PX` times as fine."""

    BAND = "width"

    @classmethod
    def over(cls, grid: Grid, path: Path) -> "WidthRaster":
        """The band that goes with a working grid."""
        transform, cell_m = grid.transform @ Affine.scale(WIDTH_STRIDE_PX), grid.pixel_size_m * WIDTH_STRIDE_PX
        return cls(path, Grid(grid.crs, transform, *coarse(grid.whole).shape, cell_m), ())

    def along(self, chains: Chains, workers: int) -> Floats:
        """Each chain's median width in metres, or NaN."""
        codes = self.codes_at(chains.points / self.grid.pixel_size_m, workers)
        measured = pd.Series(np.where(codes == UNOBSERVED, np.nan, codes)).groupby(chains.owner)
        width_m = measured.median().to_numpy() / CODES_PER_PX * self.grid.pixel_size_m / WIDTH_STRIDE_PX
        return np.where(measured.count() >= MIN_MEASURED_SHARE * measured.size(), width_m.round(1), np.nan)
