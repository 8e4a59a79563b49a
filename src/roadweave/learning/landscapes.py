"""Simulated landscapes as training tiles, painted on the real tiles' emptier ground."""

from collections.abc import Sequence

import cv2
import numpy as np

from roadweave.imagery.stretch import Stretch, sample_of
from roadweave.learning.tiles import Tile, coded_widths
from roadweave.simulation.landscape import draw_landscape, draw_viaduct
from roadweave.simulation.sheet import SIZE_M
from roadweave.simulation.streets import Streets

# The ground is the emptiest of this many windows, and the layout the busiest of as many.
TRIES = 5
# The share that are only a viaduct over real ground with many roads.
VIADUCT_SHARE = 0.08


def landscape_tile(
    tiles: Sequence[Tile], layouts: Sequence[Streets], pixel_size_m: float, rng: np.random.Generator
) -> Tile:
    """A new landscape, stretched as a real scene would be."""
    windows = [_window_of(tiles[index], rng) for index in rng.integers(len(tiles), size=TRIES)]
    is_viaduct = rng.random() < VIADUCT_SHARE
    ground = max(windows, key=lambda window: window.road_px) if is_viaduct else min(windows, key=_clutter)
    real = None
    if ground.known.min() == 255:
        padding = (0, SIZE_M - len(ground.road), 0, SIZE_M - ground.road.shape[1], cv2.BORDER_REFLECT)
        rgb = cv2.copyMakeBorder(cv2.cvtColor(ground.rgba, cv2.COLOR_RGBA2RGB), *padding).astype(np.float32)
        real = rgb, np.asarray(cv2.copyMakeBorder(ground.road, *padding), np.uint8)
    some = (layouts[index] for index in rng.permutation(len(layouts))[:TRIES])
    layout = max(some, key=lambda streets: streets.length_km, default=None)
    drawn = draw_viaduct(*real, rng) if real and is_viaduct else draw_landscape(real, layout, rng)
    # A real scene is larger, so its extremes are further apart than these.
    samples = sample_of(drawn.rgb, np.s_[::8, ::8]).reshape(-1, 2, 3)
    samples[: len(samples) // 50] = (samples[: len(samples) // 50] - 110) * rng.uniform(1, 2.5) + 110
    rgba = Stretch.of_samples(samples).to_rgba(drawn.rgb)
    size = (round(SIZE_M / pixel_size_m),) * 2
    rgba, road = (
        np.asarray(cv2.resize(layer, size, interpolation=cv2.INTER_AREA), np.uint8) for layer in (rgba, drawn.road)
    )
    width = cv2.resize(coded_widths(drawn.width_m / pixel_size_m), size, interpolation=cv2.INTER_NEAREST)
    return Tile("simulated", rgba, road, width=np.asarray(width, np.uint8))


def _window_of(tile: Tile, rng: np.random.Generator) -> Tile:
    top, left = (int(rng.integers(max(1, side - SIZE_M))) for side in tile.road.shape)
    size = SIZE_M if rng.random() < 0.5 else SIZE_M // 2
    return tile.part(slice(top, top + size), slice(left, left + size))


def _clutter(ground: Tile) -> float:
    """Low for land with few roads. Open water has none, but is no ground to paint on."""
    is_flat = ground.rgba[::8, ::8, 1].std() < 12
    return float(ground.road[::4, ::4].mean() + 255 * (ground.known[::4, ::4].min() < 255) + 20 * is_flat)
