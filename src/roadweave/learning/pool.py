"""Simulated tiles that are costly to make, so each gives several crops before it is made anew."""

from collections.abc import Callable

import numpy as np

from roadweave.learning.tiles import Tile

CROP_PX = 256
# A tile serves until it has given this many pixels of crops for each of its own.
REUSE = 3


class Pool:
    """Tiles in numbered slots."""

    def __init__(self, reuse: float = REUSE) -> None:
        self.reuse = reuse
        self._slots: dict[int, tuple[Tile, float]] = {}

    def take(self, slot: int, make: Callable[[], Tile]) -> Tile:
        """The tile to cut one crop from."""
        tile, crops_left = self._slots.get(slot, (None, 0))
        if tile is None or crops_left <= 0:
            tile = make()
            crops_left = self.reuse * max(np.count_nonzero(tile.valid) / CROP_PX**2, 1)
        self._slots[slot] = tile, crops_left - 1
        return tile
