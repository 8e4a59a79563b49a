"""Traces for training tiles: the user's own, or fleets simulated on the tiles' roads and on bare layouts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from skimage.morphology import skeletonize

from roadweave.geo.grid import Window
from roadweave.learning.driven_maps import DrivenMap
from roadweave.learning.pool import REUSE, Pool
from roadweave.learning.tiles import Tile
from roadweave.simulation.streets import Streets, street_grid
from roadweave.simulation.traffic import random_fleet, simulate
from roadweave.traces.cleaning import clean
from roadweave.traces.feature_sets import FeatureSet
from roadweave.traces.fixes import Fixes
from roadweave.traces.relative_maps import MAX_DRAWN_M, drawn_steps

# A smaller tile is mirrored outwards, since a trip must be longer than a few sparse steps.
MIN_TOWN_M = 1000
# Without imagery: how many towns are in use at once, the share that are street grids, and the label's width.
TOWNS = 96
GRID_SHARE = 0.25
LABEL_PX = 6
# With a map that real traces drove on: the share of towns that are cut from it, and their reach from the middle.
MAP_SHARE = 0.55
MAP_REACH_M = 700
# Traces further than this from the map's roads may be on one that it lacks, and say nothing.
MAPPED_WITHIN_M = 45
# A labelled road this near a real trace counts as driven.
DRIVEN_WITHIN_M = 12


class Fleets:
    """Gives tiles with trace channels, drawing a new fleet whenever one has been used enough."""

    def __init__(
        self,
        tiles: Sequence[Tile],
        layouts: Sequence[Streets],
        features: FeatureSet,
        pixel_size_m: float,
        *,
        simulated: bool,
        maps: Sequence[DrivenMap] = (),
    ) -> None:
        self.tiles, self.layouts, self.features = tiles, layouts, features
        self.pixel_size_m, self.simulated = pixel_size_m, simulated
        self.maps = maps
        self._streets: WeakKeyDictionary[Tile, Streets] = WeakKeyDictionary()
        # Much of a town's ground lies between its traces.
        self._over, self._alone = Pool(), Pool(REUSE / 2)
        self._real = [tile for tile in tiles if tile.fixes]

    def over(self, index: int, rng: np.random.Generator) -> Tile:
        """A tile with its imagery and traces."""
        return self._over.take(index, lambda: self.lay_on(self.tiles[index], rng))

    def alone(self, rng: np.random.Generator) -> Tile:
        """One of the towns in use."""
        return self._alone.take(int(rng.integers(TOWNS)), lambda: self.new_town(rng))

    def new_town(self, rng: np.random.Generator) -> Tile:
        """A tile of traces without imagery, labelled with the roads that were driven."""
        if self.maps and rng.random() < MAP_SHARE:
            sizes = np.array([len(driven.passes) for driven in self.maps])
            driven = self.maps[rng.choice(len(sizes), p=sizes / sizes.sum())]
            if self._uses_real(True, rng):
                return self._mapped_town(driven, rng)
            # A real town needs no shrinking, so it is first enlarged.
            lines = shapely.linestrings(1.3 * driven.segments(driven.spot(rng), MAP_REACH_M))
            return self._simulated_town(Streets.from_lines(lines), rng)
        if self._uses_real(bool(self._real), rng):
            return self._real_town(rng)
        return self._simulated_town(self._some_streets(rng), rng)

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

    def _mapped_town(self, driven: DrivenMap, rng: np.random.Generator) -> Tile:
        centre, pixel_size_m = driven.spot(rng), self.pixel_size_m * self.features.scale_alone
        is_near = np.abs(driven.fixes.xy - centre).max(1) < MAP_REACH_M + MAX_DRAWN_M
        # A trip that leaves and comes back must not jump.
        trips = _some_trips(driven.fixes.take(is_near), rng).trip
        fixes = driven.fixes.cut(~is_near[1:]).take(is_near & np.isin(driven.fixes.trip, trips))
        window = Window.around(np.array([centre - MAP_REACH_M, centre + MAP_REACH_M]) / pixel_size_m)
        traces = self.features.prepare(fixes, pixel_size_m).draw(window)
        labels = _near(driven.driven(trips, centre, MAP_REACH_M) / pixel_size_m, window, LABEL_PX / 2)
        mapped = _near(driven.segments(centre, MAP_REACH_M) / pixel_size_m, window, MAPPED_WITHIN_M / pixel_size_m)
        return replace(_without_imagery(traces, labels), weight=mapped)

    def _some_streets(self, rng: np.random.Generator) -> Streets:
        if rng.random() < GRID_SHARE:
            return street_grid(1.3 * MIN_TOWN_M, rng)
        sizes = np.array([streets.length_km for streets in self.layouts] or [tile.road_px for tile in self.tiles])
        index = int(rng.choice(len(sizes), p=sizes**1.5 / np.sum(sizes**1.5)))
        return self.layouts[index] if self.layouts else self._streets_of(self.tiles[index])

    def _simulated_town(self, streets: Streets, rng: np.random.Generator) -> Tile:
        # Shrinking makes a suburb as dense as an old town, and turning keeps a grid off the pixels' axes.
        angle, scale = rng.uniform(0, 2 * np.pi), rng.uniform(0.55, 1.25)
        xy = streets.xy @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
        fixes, segments_m = _drive_on(Streets(xy, streets.links), rng)
        pixel_size_m = self.pixel_size_m * self.features.scale_alone
        window = Window.around(np.vstack([segments_m.reshape(-1, 2), xy[:1] if len(xy) else [[0, 0]]]) / pixel_size_m)
        window = window.grown(64)
        traces = self.features.prepare(fixes, pixel_size_m).draw(window)
        return _without_imagery(traces, _near(segments_m / pixel_size_m, window, LABEL_PX / 2))

    def _streets_of(self, tile: Tile) -> Streets:
        if tile not in self._streets:
            margins = np.maximum(0, MIN_TOWN_M / self.pixel_size_m - np.array(tile.road.shape)).astype(int) // 2
            town = Streets.from_mask(np.pad(tile.road > 127, np.c_[margins, margins], "reflect"), self.pixel_size_m)
            self._streets[tile] = Streets(town.xy - margins[::-1] * self.pixel_size_m, town.links)
        return self._streets[tile]


def _drive_on(streets: Streets, rng: np.random.Generator) -> tuple[Fixes, NDArray[np.float64]]:
    """A random fleet's cleaned fixes, and the ends of each link that it drove."""
    if not len(streets.links):
        return Fixes.of(np.empty((0, 2)), np.empty(0), np.empty(0, int)), np.empty((0, 2, 2))
    fixes, driven = simulate(streets, random_fleet(streets.length_km, rng), rng)
    return clean(fixes, Counter()), streets.xy[streets.links[driven]]


def _some_trips(fixes: Fixes, rng: np.random.Generator) -> Fixes:
    return fixes.take((rng.random(fixes.trip.max(initial=0) + 1) < np.exp(rng.uniform(-2.5, 0.7)))[fixes.trip])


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
