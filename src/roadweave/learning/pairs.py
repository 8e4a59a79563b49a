"""Crops of simulated before and after pairs, for training the change model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.imagery.stretch import Stretch, sample_of
from roadweave.inference.channels import IMAGERY_VALID, stack_channels
from roadweave.inference.covers import COVER_STRIDE_PX, Cover
from roadweave.learning.sensors import Sensors, paint_collar
from roadweave.learning.tiles import Tile
from roadweave.simulation import aftermath, seasons
from roadweave.simulation.aftermath import UNSURE, View
from roadweave.simulation.chance import between
from roadweave.simulation.landscape import draw_landscape
from roadweave.simulation.streets import Streets
from roadweave.simulation.texture import Pixels, smooth_noise

SCENE_PX = 256
CROP_PX = 160
# So many pairs are in use at once, and each crop has this chance of replacing one.
KEPT_PAIRS = 256
RENEWAL = 0.25
KEPT_LANDSCAPES = 48
LANDSCAPE_SHARE = 0.35
LANDSCAPE_RENEWAL = 0.15
SENSORS = Sensors(seam=0.04, haze=0.06, coarse=0.1, blurred=0.2, grey=0.05, shuffled_bands=0, noisy=0.12, jpeg=0.4)


class Pair(NamedTuple):
    """One pair, or a batch of them along a first axis. Crops have their labels at the model's stride."""

    channels: NDArray[np.uint8]
    cover: NDArray[np.uint8]
    road: NDArray[np.uint8]


class PairSampler:
    """Paints seasons and disasters over real tiles and simulated landscapes."""

    def __init__(self, tiles: Sequence[Tile], layouts: Sequence[Streets]) -> None:
        self.tiles, self.layouts = tiles, layouts
        worth = np.sqrt([tile.road_px for tile in tiles])
        self.chances = worth / worth.sum()
        self._pairs: dict[int, Pair] = {}
        self._landscapes: dict[int, View] = {}

    def batch(self, count: int, rng: np.random.Generator) -> Pair:
        """Some crops, mirrored at random."""
        return Pair(*map(np.array, zip(*(self._crop(rng) for _ in range(count)), strict=True)))

    def _crop(self, rng: np.random.Generator) -> Pair:
        slot = int(rng.integers(KEPT_PAIRS))
        if slot not in self._pairs or rng.random() < RENEWAL:
            self._pairs[slot] = self.draw(rng)
        (top, left), (down, right) = rng.integers(SCENE_PX - CROP_PX + 1, size=2), rng.choice([-1, 1], 2)
        layers = [layer[top : top + CROP_PX, left : left + CROP_PX][::down, ::right] for layer in self._pairs[slot]]
        channels, cover, road = [layer.swapaxes(0, 1) for layer in layers] if rng.random() < 0.5 else layers
        middles = slice(COVER_STRIDE_PX // 2, None, COVER_STRIDE_PX)
        return Pair(channels, cover[middles, middles], road[middles, middles])

    def draw(self, rng: np.random.Generator) -> Pair:
        """A whole new pair."""
        ground = self._landscape(rng) if rng.random() < LANDSCAPE_SHARE else self._real(rng)
        dates = [ground, seasons.in_another_season(ground, self._real(rng).rgb, rng)]
        before, after = dates if rng.random() < 0.5 else dates[::-1]
        lake = seasons.lake_in(ground, rng) if rng.random() < 0.12 else None
        if lake is not None:
            before, after = (seasons.with_lake(view, lake, rng) for view in (before, after))
        if rng.random() < 0.6:
            crown_m = between(3, 8, rng)
            trunks = seasons.tree_trunks(ground, crown_m, rng) * (1 if lake is None else lake == 0)
            if rng.random() < 0.7:
                before = seasons.in_leaf(before, trunks, crown_m * rng.uniform(0.6, 1.1), rng)
            after = seasons.in_leaf(after, trunks, crown_m, rng)
        if rng.random() < 0.45:
            after = aftermath.flooded(after, rng)
            after = after if lake is None else replace(after, cover=np.where(lake > 0.2, Cover.nothing, after.cover))
        elif rng.random() < 0.3:
            after = aftermath.buried(after, rng)
        before, after = (_in_weather(view, share, rng) for view, share in ((before, 0.02), (after, 0.12)))
        seen_before = _photographed(_displaced(before, rng), 0.12, rng)
        seen_after = _photographed(after, 0.05, rng)
        seen_before *= rng.random() > 0.06
        cover = np.where(seen_after[..., IMAGERY_VALID] > 0, after.cover, UNSURE).astype(np.uint8)
        return Pair(stack_channels(seen_after, seen_before), cover, (255 * ground.road).astype(np.uint8))

    def _real(self, rng: np.random.Generator) -> View:
        tile = self.tiles[rng.choice(len(self.tiles), p=self.chances)]
        # The best of a few places, since much of a tile has no road or no picture.
        spots = rng.uniform(0.2, 0.8, (6, 2)) * tile.road.shape
        row, column = max(spots.astype(int), key=lambda at: _worth(tile, *at))
        rgb, road = _turned((tile.rgba, tile.road), (column, row), rng)
        # Training tiles are stretched, and a camera's own picture is flatter.
        rgb = rgb[..., :3] * np.float32(rng.uniform(0.65, 1)) + np.float32(rng.uniform(0, 25))
        road, rgb = road / np.float32(255), rgb * rng.normal((1, 1.02, 0.92), 0.03).astype(np.float32)
        return View(rgb, road, _guessed_heights(rgb, road, rng), np.zeros(road.shape, np.uint8))

    def _landscape(self, rng: np.random.Generator) -> View:
        slot = int(rng.integers(KEPT_LANDSCAPES))
        if slot not in self._landscapes or rng.random() < LANDSCAPE_RENEWAL:
            drawn = draw_landscape(
                None, self.layouts[int(rng.integers(len(self.layouts)))] if self.layouts else None, rng
            )
            cover = drawn.leafy * np.uint8(Cover.canopy)
            self._landscapes[slot] = View(
                drawn.rgb, np.divide(drawn.road, 255, dtype=np.float32), drawn.height_m, cover
            )
        whole = self._landscapes[slot]
        leafy = (whole.cover > 0).astype(np.float32)
        centre = np.clip(whole.road_point(rng), 0.6 * SCENE_PX, whole.size_px - 0.6 * SCENE_PX)
        rgb, road, height_m, leafy = _turned((whole.rgb, whole.road, whole.height_m, leafy), tuple(centre), rng)
        return View(rgb, road, height_m, (leafy > 0.5) * np.uint8(Cover.canopy))


def _worth(tile: Tile, row: int, column: int) -> float:
    near = np.s_[max(0, row - 100) : row + 100 : 4, max(0, column - 100) : column + 100 : 4]
    return float(min(tile.road[near].mean(), 15) + tile.rgba[near][..., IMAGERY_VALID].mean())


def _turned(layers: Sequence[NDArray[Any]], centre: tuple[float, ...], rng: np.random.Generator) -> list[Pixels]:
    turn = cv2.getRotationMatrix2D(tuple(map(float, centre)), rng.uniform(0, 360), between(0.85, 1.5, rng))
    turn[:, 2] += SCENE_PX / 2 - np.array(centre)
    size = (SCENE_PX, SCENE_PX)
    return [
        np.asarray(cv2.warpAffine(layer, turn, size, borderMode=cv2.BORDER_REFLECT), np.float32) for layer in layers
    ]


def _guessed_heights(rgb: Pixels, road: Pixels, rng: np.random.Generator) -> Pixels:
    """Real tiles have no heights. Bright blobs off the road stand in for roofs, and dark ground for trees."""
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (5, 5), 0)
    roofs = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((5, 5))) - cv2.blur(grey, (41, 41)) > between(12, 60, rng)
    trees = cv2.GaussianBlur(grey, (0, 0), 2) < np.quantile(grey[::8, ::8], max(0, rng.uniform(-0.3, 0.7)))
    return np.asarray(cv2.GaussianBlur(((roofs | trees) & (road < 0.1)) * np.float32(5), (3, 3), 0), np.float32)


def _in_weather(view: View, cloud_share: float, rng: np.random.Generator) -> View:
    view = seasons.with_towers(view, rng) if rng.random() < 0.08 else view
    return aftermath.clouded(view, rng) if rng.random() < cloud_share else view


def _displaced(view: View, rng: np.random.Generator) -> View:
    """As alignment leaves a picture that was taken from another angle."""
    shift_px, bend_px = between(0.4, 5, rng), between(0.3, 1.5, rng)
    columns, rows = (
        axis + np.float32(rng.normal(0, shift_px)) + bend_px * smooth_noise(SCENE_PX, between(15, 80, rng), rng)
        for axis in np.meshgrid(*[np.arange(SCENE_PX, dtype=np.float32)] * 2)
    )
    return replace(
        view, rgb=np.asarray(cv2.remap(view.rgb, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))
    )


def _photographed(view: View, collar_share: float, rng: np.random.Generator) -> NDArray[np.uint8]:
    seen = SENSORS.see(view.rgb, rng)
    # A real scene is larger, so the stretch is also fitted to some ground that is not in the picture.
    samples = sample_of(seen, np.s_[::6, ::6]).reshape(-1, 2, 3).astype(np.float32)
    others = int(len(samples) * rng.uniform(0.7 * np.mean(view.cover == Cover.cloud), 0.9))
    samples[:others] = rng.uniform(0.2, 1.8, (others, 2, 1)) * rng.uniform(65, 125) * rng.normal(1, 0.05, 3)
    rgba = Stretch.keeping_hue(samples).to_rgba(seen)
    if rng.random() < collar_share:
        rgba *= (paint_collar(view.rgb, rng)[1] == 0)[..., None]
    return rgba
