"""Random training crops: turned, scaled, painted and recoloured."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.inference.channels import IMAGERY_VALID, stack_channels
from roadweave.learning.painting import paint_canopy, paint_roads
from roadweave.learning.tiles import Tile
from roadweave.simulation.texture import Pixels

CROP_PX = 256


@dataclass(frozen=True)
class Augmentation:
    """The share of crops that get each change."""

    painted_roadless: float = 0.6
    painted_other: float = 0.12
    canopy: float = 0.15
    wide_scale: float = 0.3
    shuffled_bands: float = 0.15
    grey: float = 0.07
    halved_resolution: float = 0.12
    sharpened: float = 0.15


class CropSampler:
    """Draws crops from tiles in proportion to their weights."""

    def __init__(
        self,
        tiles: Sequence[Tile],
        weights: Sequence[float],
        layouts: Sequence[NDArray[np.float32]],
        pixel_size_m: float,
    ) -> None:
        self.tiles, self.layouts, self.pixel_size_m = tiles, layouts, pixel_size_m
        self.chances = np.array(weights) / np.sum(weights)
        self.shares = Augmentation()

    def batch(self, count: int, rng: np.random.Generator) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Inputs as (count, rows, columns, channels) and road targets from 0 to 1."""
        crops = [self._crop(self.tiles[index], rng) for index in rng.choice(len(self.tiles), count, p=self.chances)]
        return np.array([stack_channels(rgba) for rgba, _ in crops]), np.array([road for _, road in crops])

    def _crop(self, tile: Tile, rng: np.random.Generator) -> tuple[NDArray[np.uint8], Pixels]:
        rgba, road = self._cut(tile, rng)
        valid = rgba[..., IMAGERY_VALID] == 255
        rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB).astype(np.float32)
        painted_share = self.shares.painted_roadless if road.mean() < 0.01 else self.shares.painted_other
        if self.layouts and rng.random() < painted_share:
            rgb, painted = paint_roads(rgb, self.layouts[int(rng.integers(len(self.layouts)))], self.pixel_size_m, rng)
            road = np.maximum(road, painted)
        elif rng.random() < self.shares.canopy:
            rgb = paint_canopy(rgb, np.maximum(road, ~valid), rng)
        seen = cv2.cvtColor(self._through_another_sensor(rgb, rng), cv2.COLOR_RGB2RGBA)
        return np.asarray(cv2.bitwise_and(seen, seen, mask=valid.view(np.uint8)), np.uint8), road * valid

    def _cut(self, tile: Tile, rng: np.random.Generator) -> tuple[NDArray[np.uint8], Pixels]:
        if rng.random() < 0.25:  # some crops keep the source's own sharpness, as unwarped imagery does
            angle, scale = int(rng.integers(4)) * np.pi / 2, 1.0
        else:
            wide = rng.random() < self.shares.wide_scale
            angle, scale = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(*((-0.36, 0.5) if wide else (-0.15, 0.15))))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / scale
        turn[:, 0] *= rng.choice([-1, 1])
        rows, columns = tile.road.shape
        size = np.array([columns, rows])
        inset = np.minimum(0.42 * CROP_PX, size / 2)
        for _ in range(20):
            centre = rng.uniform(inset, size - inset).astype(int)
            if tile.rgba[centre[1], centre[0], IMAGERY_VALID]:
                break
        to_tile = np.c_[turn, centre - turn @ np.full(2, CROP_PX // 2)]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rgba, road = (
            cv2.warpAffine(layer, to_tile, (CROP_PX, CROP_PX), flags=flags) for layer in (tile.rgba, tile.road)
        )
        return np.asarray(rgba, np.uint8), np.divide(road, 255, dtype=np.float32)

    def _through_another_sensor(self, rgb: Pixels, rng: np.random.Generator) -> NDArray[np.uint8]:
        picture: cv2.typing.MatLike = rgb
        if rng.random() < self.shares.halved_resolution:
            coarse_px = int(CROP_PX / rng.uniform(1.4, 2.5))
            picture = cv2.resize(picture, (coarse_px, coarse_px), interpolation=cv2.INTER_AREA)
            picture = cv2.resize(picture, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)
        elif rng.random() < self.shares.sharpened:
            amount = rng.uniform(0.3, 1.2)
            picture = cv2.addWeighted(picture, 1 + amount, cv2.GaussianBlur(picture, (3, 3), 0), -amount, 0)
        saturation = 0 if rng.random() < self.shares.grey else rng.uniform(0.6, 1.6)
        mix = saturation * np.eye(3) + (1 - saturation) / 3
        if rng.random() < self.shares.shuffled_bands:
            mix = mix[rng.permutation(3)]
        gain = rng.uniform(0.65, 1.2) * (rng.uniform(0.92, 1.08, 3) if saturation else np.ones(3))
        offset = 110 * (1 - gain.mean()) + rng.uniform(-25, 25)
        picture = cv2.convertScaleAbs(np.maximum(cv2.transform(picture, np.c_[gain[:, None] * mix, [offset] * 3]), 0))
        gamma = (255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.35, 0.35))).round().astype(np.uint8)
        return np.asarray(cv2.LUT(picture, gamma), np.uint8)
