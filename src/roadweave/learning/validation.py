"""Pixel scores on held-out tiles."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from roadweave.learning.tiles import Tile

Predictor = Callable[[NDArray[np.uint8], NDArray[np.uint8] | None], NDArray[np.float32]]


def pixel_f1(predict: Predictor, tiles: Sequence[Tile]) -> dict[str, float]:
    """The road class's F1 at a probability of one half, pooled over each folder's tiles."""
    counts: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    for tile in tiles:
        found, true = (predict(tile.rgba, tile.traces) > 0.5) & tile.valid, tile.road > 127
        group = tile.name.partition("/")[0] + ("" if tile.traces is None else " with traces")
        counts[group] += 2 * np.count_nonzero(found & true), found.sum() + true.sum()
    return {folder: round(float(hits / total), 4) for folder, (hits, total) in counts.items() if total}
