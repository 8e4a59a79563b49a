"""Random training crops: turned, scaled, painted and recoloured."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.inference.channels import IMAGERY_VALID, TRACES_VALID, stack_channels
from roadweave.learning.fleets import Fleets
from roadweave.learning.painting import paint_canopy, paint_cover, paint_roads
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
    # When there are traces: the crops with both sources and with traces alone. The rest have imagery alone.
    fused: float = 0.34
    traces_alone: float = 0.3
    # Of the fused crops: those whose imagery is partly hidden, and of these, partly missing.
    covered: float = 0.35
    missing: float = 0.15


class CropSampler:
    """Draws crops from tiles in proportion to their weights."""

    def __init__(
        self,
        tiles: Sequence[Tile],
        weights: Sequence[float],
        layouts: Sequence[NDArray[np.float32]],
        pixel_size_m: float,
        fleets: Fleets | None = None,
    ) -> None:
        self.tiles, self.layouts, self.pixel_size_m, self.fleets = tiles, layouts, pixel_size_m, fleets
        self.chances = np.array(weights) / np.sum(weights)
        self.shares = Augmentation()

    def batch(self, count: int, rng: np.random.Generator) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        """Inputs as (count, rows, columns, channels) and road targets from 0 to 1."""
        crops = [self._crop(int(index), rng) for index in rng.choice(len(self.tiles), count, p=self.chances)]
        return np.array([channels for channels, _ in crops]), np.array([road for _, road in crops])

    def _crop(self, index: int, rng: np.random.Generator) -> tuple[NDArray[np.uint8], Pixels]:
        tile, mode = self.tiles[index], rng.random()
        if self.fleets and mode < self.shares.traces_alone:
            crop = self._cut(self.fleets.alone(CROP_PX, rng), rng)
            return stack_channels(crop.rgba, crop.traces), np.divide(crop.road, 255, dtype=np.float32) * crop.valid
        if self.fleets and mode < self.shares.traces_alone + self.shares.fused:
            tile = self.fleets.over(index, CROP_PX, rng)
        crop = self._cut(tile, rng)
        valid, road = crop.rgba[..., IMAGERY_VALID] == 255, np.divide(crop.road, 255, dtype=np.float32)
        rgb = cv2.cvtColor(crop.rgba, cv2.COLOR_RGBA2RGB).astype(np.float32)
        painted_share = self.shares.painted_roadless if road.mean() < 0.01 else self.shares.painted_other
        if self.layouts and rng.random() < painted_share:
            rgb, painted = paint_roads(rgb, self.layouts[int(rng.integers(len(self.layouts)))], self.pixel_size_m, rng)
            road = np.maximum(road, painted)
        elif rng.random() < self.shares.canopy:
            rgb = paint_canopy(rgb, np.maximum(road, ~valid), rng)
        road *= valid
        if crop.driven is not None and rng.random() < self.shares.covered:
            # Under cover only the driven roads are targets, or the network would learn to invent streets.
            rgb, opacity = paint_cover(rgb, road, rng)
            road = np.where(opacity > 0.9, crop.driven / np.float32(255), road)
            valid &= (opacity <= 0.9) | (rng.random() >= self.shares.missing)
        seen = cv2.cvtColor(self._through_another_sensor(rgb, rng), cv2.COLOR_RGB2RGBA)
        rgba = np.asarray(cv2.bitwise_and(seen, seen, mask=valid.view(np.uint8)), np.uint8)
        channels = stack_channels(rgba, crop.traces)
        return channels, road * (valid | (channels[..., TRACES_VALID] > 0))

    def _cut(self, tile: Tile, rng: np.random.Generator) -> Tile:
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
            column, row = centre
            if tile.rgba[row, column, IMAGERY_VALID] or (
                tile.traces is not None and tile.traces[row, column, :3].any()
            ):
                break
        to_tile = np.c_[turn, centre - turn @ np.full(2, CROP_PX // 2)]

        def cut(layer: NDArray[np.uint8]) -> NDArray[np.uint8]:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            return np.asarray(cv2.warpAffine(layer, to_tile, (CROP_PX, CROP_PX), flags=flags), np.uint8)

        traces, driven = (None if layer is None else cut(layer) for layer in (tile.traces, tile.driven))
        return Tile(tile.name, cut(tile.rgba), cut(tile.road), traces=traces, driven=driven)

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
