"""Traces for training tiles: the user's own, or fleets simulated on the tiles' roads and on bare layouts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from roadweave.geo.grid import Window
from roadweave.learning.tiles import Tile
from roadweave.network.skeleton import sketch_of_pixels
from roadweave.simulation.streets import VERTEX_SPACING_M, Streets, street_grid
from roadweave.simulation.traffic import random_fleet, simulate
from roadweave.traces.cleaning import clean
from roadweave.traces.feature_sets import FeatureSet
from roadweave.traces.fixes import Fixes
from roadweave.traces.relative_maps import drawn_steps

# A smaller tile is mirrored outwards, since a trip must be longer than a few sparse steps.
MIN_TOWN_M = 1000
# A fleet serves until its tile has given this many pixels of crops for each of its own.
REUSE = 3
# Without imagery: how many towns are in use at once, the share that are street grids, and the label's width.
TOWNS = 96
GRID_SHARE = 0.25
LABEL_PX = 6
# A labelled road this near a real trace counts as driven.
DRIVEN_WITHIN_M = 12


class Fleets:
    """Gives tiles with trace channels, drawing a new fleet whenever one has been used enough."""

    def __init__(
        self,
        tiles: Sequence[Tile],
        layouts: Sequence[NDArray[np.float32]],
        features: FeatureSet,
        pixel_size_m: float,
        *,
        simulated: bool,
    ) -> None:
        self.tiles, self.layouts, self.features = tiles, layouts, features
        self.pixel_size_m, self.simulated = pixel_size_m, simulated
        self._streets: dict[int, Streets] = {}
        self._in_use: dict[int, tuple[Tile, float]] = {}
        self._real = [tile for tile in tiles if tile.fixes]

    def over(self, index: int, crop_px: int, rng: np.random.Generator) -> Tile:
        """A tile with its imagery and traces."""
        tile, left_px = self._in_use.get(index, (self.tiles[index], 0))
        if left_px <= 0:
            tile = self.lay_on(self.tiles[index], rng)
            left_px = REUSE * tile.road.size
        self._in_use[index] = tile, left_px - crop_px**2
        return tile

    def alone(self, crop_px: int, rng: np.random.Generator) -> Tile:
        """A tile of traces without imagery, labelled with the roads that were driven."""
        slot = -1 - int(rng.integers(TOWNS))
        tile, left_px = self._in_use.get(slot, (self.tiles[0], 0))
        if left_px <= 0:
            tile = self._real_town(rng) if self._uses_real(bool(self._real), rng) else self._simulated_town(rng)
            left_px = REUSE * max(np.count_nonzero(tile.valid) / 2, crop_px**2)
        self._in_use[slot] = tile, left_px - crop_px**2
        return tile

    def lay_on(self, tile: Tile, rng: np.random.Generator, *, whole_fleet: bool = False) -> Tile:
        """A tile with the trace channels of a new fleet, or of some of its real trips."""
        window = Window(0, 0, *tile.road.shape)
        if tile.fixes and (whole_fleet or self._uses_real(True, rng)):
            fixes = tile.fixes if whole_fleet else _some_trips(tile.fixes, rng)
            near = _near_real(fixes, window, self.pixel_size_m)
        elif self.simulated:
            fixes, segments_m = _drive_on(self._streets_of(tile), rng)
            near = _near(segments_m / self.pixel_size_m, window, LABEL_PX)
        else:
            return tile
        traces = self.features.prepare(fixes, self.pixel_size_m).draw(window) * tile.valid[..., None]
        return replace(tile, traces=traces, driven=np.minimum(tile.road, near))

    def _uses_real(self, available: bool, rng: np.random.Generator) -> bool:
        return available and (not self.simulated or rng.random() < 0.5)

    def _real_town(self, rng: np.random.Generator) -> Tile:
        tile, shrink = self._real[int(rng.integers(len(self._real)))], 1 / self.features.scale_alone
        assert tile.fixes is not None
        road, valid = (
            cv2.resize(layer, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            for layer in (tile.road, tile.valid.view(np.uint8))
        )
        window, pixel_size_m = Window(0, 0, *road.shape), self.pixel_size_m / shrink
        fixes = _some_trips(tile.fixes, rng)
        centres = np.argwhere(skeletonize(road > 100) & (_near_real(fixes, window, pixel_size_m) > 0))[:, ::-1] + 0.5
        traces = self.features.prepare(fixes, pixel_size_m).draw(window) * valid[..., None].astype(np.uint8)
        return _without_imagery(traces, _near(np.stack([centres] * 2, axis=1), window, LABEL_PX / 2))

    def _simulated_town(self, rng: np.random.Generator) -> Tile:
        if rng.random() < GRID_SHARE:
            streets = street_grid(1.3 * MIN_TOWN_M, rng)
        else:
            sources = self.layouts or self.tiles
            sizes = np.array([len(points) for points in self.layouts] or [tile.road_px for tile in self.tiles]) ** 1.5
            streets = self._streets_of(sources[rng.choice(len(sources), p=sizes / sizes.sum())])
        # Shrinking makes a suburb as dense as an old town, and turning keeps a grid off the pixels' axes.
        angle, scale = rng.uniform(0, 2 * np.pi), rng.uniform(0.55, 1.25)
        xy = streets.xy @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
        fixes, segments_m = _drive_on(Streets(xy, streets.links), rng)
        pixel_size_m = self.pixel_size_m * self.features.scale_alone
        window = Window.around(np.vstack([segments_m.reshape(-1, 2), xy[:1] if len(xy) else [[0, 0]]]) / pixel_size_m)
        window = window.grown(64)
        traces = self.features.prepare(fixes, pixel_size_m).draw(window)
        return _without_imagery(traces, _near(segments_m / pixel_size_m, window, LABEL_PX / 2))

    def _streets_of(self, source: Tile | NDArray[np.float32]) -> Streets:
        if id(source) not in self._streets:
            margins = np.zeros(2, int)
            if isinstance(source, Tile):
                margins = np.maximum(0, MIN_TOWN_M / self.pixel_size_m - np.array(source.road.shape)).astype(int) // 2
                pixels = np.argwhere(skeletonize(np.pad(source.road > 127, np.c_[margins, margins], "reflect")))
            else:
                pixels = source.astype(np.int64)
            sketch = sketch_of_pixels(pixels, self.pixel_size_m, VERTEX_SPACING_M)
            self._streets[id(source)] = Streets(sketch.xy - margins[::-1] * self.pixel_size_m, sketch.links)
        return self._streets[id(source)]


def _drive_on(streets: Streets, rng: np.random.Generator) -> tuple[Fixes, NDArray[np.float64]]:
    """A random fleet's cleaned fixes, and the ends of each link that it drove."""
    if not len(streets.links):
        return Fixes.of(np.empty((0, 2)), np.empty(0), np.empty(0, int)), np.empty((0, 2, 2))
    fixes, driven = simulate(streets, random_fleet(float(streets.chains.length_m.sum()) / 1000, rng), rng)
    return clean(fixes, Counter()), streets.xy[streets.links[driven]]


def _some_trips(fixes: Fixes, rng: np.random.Generator) -> Fixes:
    return fixes.take((rng.random(fixes.trip.max() + 1) < np.exp(rng.uniform(-2.5, 0.7)))[fixes.trip])


def _near_real(fixes: Fixes, window: Window, pixel_size_m: float) -> NDArray[np.uint8]:
    ends = np.arange(len(fixes)) + np.r_[drawn_steps(fixes) & (fixes.step_m() < 200), False][: len(fixes)]
    return _near(np.stack([fixes.xy, fixes.xy[ends]], axis=1) / pixel_size_m, window, DRIVEN_WITHIN_M / pixel_size_m)


def _near(segments_px: NDArray[np.float64], window: Window, radius_px: float) -> NDArray[np.uint8]:
    """255 within a distance of some segments, with a soft edge."""
    canvas = np.ones(window.shape, np.uint8)
    corners = np.floor(segments_px - (window.left, window.top)).astype(np.int32)
    cv2.polylines(canvas, list(corners), isClosed=False, color=(0,))
    distance_px = cv2.distanceTransform(canvas, cv2.DIST_L2, 3)
    return np.asarray(cv2.convertScaleAbs(np.clip(radius_px + 0.3 - distance_px, 0, 1), alpha=255), np.uint8)


def _without_imagery(traces: NDArray[np.uint8], driven: NDArray[np.uint8]) -> Tile:
    return Tile("traces", np.zeros_like(traces), driven, traces=traces, driven=driven)
