"""A model's results on held-out tiles."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from roadweave.geo.grid import Grid, Window
from roadweave.learning.tiles import Tile
from roadweave.network.probability import Estimate, ProbabilityRaster

Predictor = Callable[[NDArray[np.uint8], NDArray[np.uint8] | None], NDArray[np.float32]]


def in_windows(predict: Predictor, window_px: int | None, halo_px: int) -> Predictor:
    """As `extract` runs a network that has its own size of window."""

    def predicted(rgba: NDArray[np.uint8], traces: NDArray[np.uint8] | None) -> NDArray[np.float32]:
        whole, probability = Window(0, 0, *rgba.shape[:2]), np.empty(rgba.shape[:2], np.float32)
        for window in whole.cut_by(window_px or max(whole)):
            context = window.grown(halo_px).clipped(whole)
            seen = context.within(whole)
            part = predict(rgba[seen], None if traces is None else traces[seen])
            probability[window.within(whole)] = part[window.within(context)]
        return probability

    return predicted


def probability_raster(predict: Predictor, tile: Tile, pixel_size_m: float, scratch: Path) -> ProbabilityRaster:
    """A tile's road probability, as `extract` holds a scene's."""
    rows, columns = tile.road.shape
    grid = Grid(None, Affine(pixel_size_m, 0, 0, 0, -pixel_size_m, rows * pixel_size_m), rows, columns, pixel_size_m)
    return ProbabilityRaster.of(Estimate(predict(tile.rgba, tile.traces), tile.valid), grid, scratch / "tile")


def pixel_f1(predict: Predictor, tiles: Sequence[Tile]) -> dict[str, float]:
    """The road class's F1 at a probability of one half, pooled over each folder's tiles."""
    counts: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    for tile in tiles:
        found, true = (predict(tile.rgba, tile.traces) > 0.5) & (tile.known > 127), tile.road > 127
        group = tile.name.partition("/")[0] + ("" if tile.traces is None else " with traces")
        counts[group] += 2 * np.count_nonzero(found & true), found.sum() + true.sum()
    return {folder: round(float(hits / total), 4) for folder, (hits, total) in counts.items() if total}
