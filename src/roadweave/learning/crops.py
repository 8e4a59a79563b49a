"""Random training crops of real and simulated tiles: turned, scaled, covered and recoloured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.inference.channels import IMAGERY_VALID, WIDTH_STRIDE_PX, stack_channels
from roadweave.learning import sensors
from roadweave.learning.fleets import Fleets
from roadweave.learning.landscapes import landscape_tile
from roadweave.learning.pool import CROP_PX, Pool
from roadweave.learning.tiles import WIDTH_STEPS_PER_PX, Tile
from roadweave.learning.warps import Warp, unchanged
from roadweave.simulation.streets import Streets

# This many simulated landscapes are in use at once, and as many again with traces.
LANDSCAPES = 64


@dataclass(frozen=True)
class Augmentation:
    """The share of crops that get each change."""

    # Of the crops with imagery.
    landscapes: float = 0.0
    canopy: float = 0.12
    cloud: float = 0.03
    collar: float = 0.015
    wide_scale: float = 0.3
    # When there are traces: the crops with both sources and with traces alone. The rest have imagery alone.
    fused: float = 0.22
    traces_alone: float = 0.2
    # Of the fused crops: those whose imagery is partly hidden, and of these, partly missing.
    covered: float = 0.45
    missing: float = 0.15


# By `--sources`. A few fused crops lack traces, since `extract` also runs the imagery alone, to align the traces.
SOURCE_SHARES = {None: {}, "both": {"fused": 0.95, "traces_alone": 0.0}, "traces": {"fused": 0.0, "traces_alone": 1.0}}


class Crops(NamedTuple):
    """One crop, or a batch of them along a first axis."""

    channels: NDArray[np.uint8]
    # The target and its weight in the loss, each from 0 to 255.
    road: NDArray[np.uint8]
    known: NDArray[np.uint8]
    # At the width output's stride; 0 where unknown.
    width_px: NDArray[np.float32]


class CropSampler:
    """Draws crops from tiles in proportion to their weights."""

    def __init__(
        self,
        tiles: Sequence[Tile],
        weights: Sequence[float],
        layouts: Sequence[Streets],
        pixel_size_m: float,
        fleets: Fleets | None = None,
        landscapes: float = 0,
        sources: str | None = None,
        warp: Warp | None = None,
    ) -> None:
        self.tiles, self.layouts, self.pixel_size_m, self.fleets = tiles, layouts, pixel_size_m, fleets
        self.chances = np.array(weights) / np.sum(weights)
        self.shares = replace(Augmentation(landscapes), **SOURCE_SHARES[sources])
        self.sensors, self.warp = sensors.Sensors(), warp
        self._landscapes = Pool()

    @property
    def has_widths(self) -> bool:
        """Whether any crop has roads of known width."""
        return bool(self.shares.landscapes) or any(tile.width is not None for tile in self.tiles)

    def batch(self, count: int, rng: np.random.Generator) -> Crops:
        """Some crops; the channels are laid out as (count, rows, columns, channels)."""
        crops = [self._crop(int(index), rng) for index in rng.choice(len(self.tiles), count, p=self.chances)]
        return Crops(*map(np.array, zip(*crops, strict=True)))

    def _crop(self, index: int, rng: np.random.Generator) -> Crops:
        mode, make = rng.random(), partial(landscape_tile, self.tiles, self.layouts, self.pixel_size_m, rng)
        if self.fleets and mode < self.shares.traces_alone:
            return _as_crops(self._cut(self.fleets.alone(rng), rng))
        fleets = self.fleets if mode < self.shares.traces_alone + self.shares.fused else None
        if rng.random() >= self.shares.landscapes * (0.6 if fleets else 1):
            tile = fleets.over(index, rng) if fleets else self.tiles[index]
        elif fleets:
            tile = self._landscapes.take(-1 - int(rng.integers(LANDSCAPES)), lambda: fleets.lay_on(make(), rng))
        else:
            tile = self._landscapes.take(int(rng.integers(LANDSCAPES)), make)
        crop = self._cut(tile, rng)
        return _as_crops(crop if self.warp else self._as_seen(crop, rng))

    def _as_seen(self, crop: Tile, rng: np.random.Generator) -> Tile:
        valid, road = crop.rgba[..., IMAGERY_VALID] == 255, np.divide(crop.road, 255, dtype=np.float32)
        rgb, opacity = cv2.cvtColor(crop.rgba, cv2.COLOR_RGBA2RGB).astype(np.float32), None
        if rng.random() < self.shares.canopy:
            rgb = sensors.paint_canopy(rgb, np.maximum(road, ~valid), rng)
        if crop.driven is not None and rng.random() < self.shares.covered:
            rgb, opacity = sensors.paint_cover(rgb, road, rng)
            valid &= (opacity <= sensors.OPAQUE) | (rng.random() >= self.shares.missing)
        elif rng.random() < self.shares.cloud:
            rgb, opacity = sensors.paint_cloud(rgb, rng)
        elif rng.random() < self.shares.collar:
            rgb, opacity = sensors.paint_collar(rgb, rng)
        is_seen = valid if opacity is None else valid & (opacity <= sensors.OPAQUE)
        # Under cover only the driven roads are targets, or the network would learn to invent streets.
        target = crop.road * is_seen if crop.driven is None else np.where(is_seen, crop.road, crop.driven)
        seen = cv2.cvtColor(self.sensors.see(rgb, rng), cv2.COLOR_RGB2RGBA)
        rgba = np.asarray(cv2.bitwise_and(seen, seen, mask=valid.view(np.uint8)), np.uint8)
        return replace(crop, rgba=rgba, road=target, width=None if crop.width is None else crop.width * is_seen)

    def _turn(self, rng: np.random.Generator) -> tuple[NDArray[np.float64], float]:
        if rng.random() < 0.25:  # some crops keep the source's own sharpness, as unwarped imagery does
            angle, scale = int(rng.integers(4)) * np.pi / 2, 1.0
        else:
            wide = rng.random() < self.shares.wide_scale
            angle, scale = rng.uniform(0, 2 * np.pi), np.exp(rng.uniform(*((-0.36, 0.5) if wide else (-0.15, 0.15))))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / scale
        turn[:, 0] *= rng.choice([-1, 1])
        return turn, scale

    def _cut(self, tile: Tile, rng: np.random.Generator) -> Tile:
        warped = self.warp(rng) if self.warp else None
        turn, scale = (np.eye(2), warped.scale) if warped else self._turn(rng)
        centre = _some_centre(tile, rng)
        to_tile = np.c_[turn, centre - turn @ np.full(2, CROP_PX // 2)]

        def cut(layer: NDArray[np.uint8], interpolation: int = cv2.INTER_LINEAR) -> NDArray[np.uint8]:
            if warped:
                sources = (warped.offsets_px + centre).astype(np.float32)
                return np.asarray(cv2.remap(layer, sources[..., 0], sources[..., 1], interpolation), np.uint8)
            flags = interpolation | cv2.WARP_INVERSE_MAP
            return np.asarray(cv2.warpAffine(layer, to_tile, (CROP_PX, CROP_PX), flags=flags), np.uint8)

        rgba = cut(tile.rgba)
        if warped and warped.noise:
            noise = rng.normal(0, warped.noise, rgba[..., :3].shape) * (rgba[..., 3:] > 0)
            rgba[..., :3] = (rgba[..., :3] + noise).clip(0, 255)
        traces, driven, weight = (
            None if layer is None else cut(layer) for layer in (tile.traces, tile.driven, tile.weight)
        )
        width = None
        if tile.width is not None:
            width = np.asarray(cv2.convertScaleAbs(cut(tile.width, cv2.INTER_NEAREST), alpha=scale), np.uint8)
        return Tile(tile.name, rgba, cut(tile.road), traces=traces, driven=driven, width=width, weight=weight)


def _some_centre(tile: Tile, rng: np.random.Generator) -> NDArray[np.int64]:
    """As (column, row), on observed ground if that is not too rare."""
    size = np.array(tile.road.shape[::-1])
    inset = np.minimum(0.42 * CROP_PX, size / 2)
    for _ in range(20):
        column, row = centre = rng.uniform(inset, size - inset).astype(int)
        if tile.rgba[row, column, IMAGERY_VALID] or (tile.traces is not None and tile.traces[row, column, :3].any()):
            break
    return centre


def held_out_crops(tiles: Sequence[Tile], count: int) -> Crops:
    """The same plain crops each time."""
    rng = np.random.default_rng(0)
    cutter = CropSampler(tiles, [tile.road_px + 1 for tile in tiles], [], 1, warp=unchanged)
    return cutter.batch(count, rng)


def _as_crops(crop: Tile) -> Crops:
    middles = slice(WIDTH_STRIDE_PX // 2, None, WIDTH_STRIDE_PX)
    width = (np.zeros_like(crop.road) if crop.width is None else crop.width)[middles, middles]
    width_px = np.divide(width, WIDTH_STEPS_PER_PX, dtype=np.float32)
    return Crops(stack_channels(crop.rgba, crop.traces), crop.road, crop.known, width_px)
