"""One contrast stretch for a whole scene."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Window
from roadweave.imagery.mosaic import Mosaic
from roadweave.work import map_in_order, usable_cores

PERCENTILES = (0.5, 99.5)
# A nearly flat scene is not stretched until its noise looks like ground.
MIN_RANGE_SHARE = 0.3
# Cloud is bright and smooth. Ground stands out from its neighbours by this share of its brightness, or more,
# and the white point stays within this factor of the brightest ground.
MIN_GROUND_TEXTURE = 0.1
MAX_HEADROOM = 1.25
# Linear imagery is dark and haze is pale, so a power within these limits brings the land's median into this range.
USUAL_MEDIAN = (0.39, 0.52)
GAMMA_LIMITS = (0.5, 1.25)
# Darker pixels are water or shadow, and brighter ones cloud.
LAND_BRIGHTNESS = (0.05, 0.95)
# `keeping_hue` takes this share of the darkest value for haze, and brings the land's median to this brightness.
HAZE_SHARE = 0.6
PLAIN_MEDIAN = 0.33
# The bands of cloud differ by less than this share of its brightness.
MAX_CLOUD_TINT = 0.12
SAMPLE_WINDOW_PX = 256
SAMPLE_WINDOWS = 36
MAX_SAMPLE_CELLS = 20_000
SAMPLE_STEP_PX = 3
ENOUGH_SAMPLES = 30_000


@dataclass(frozen=True)
class Stretch:
    """The values of red, green and blue that become 0 and 255, and the power that is applied between them.

    Bytes are stretched too, so that one picture gives the same input at any bit depth.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    gamma: float

    @classmethod
    def of_samples(cls, samples: NDArray[Any]) -> "Stretch":
        """Fit to (n, 2, 3) samples: each pixel's colour, and the mean colour around it."""
        values, around = samples[:, 0].astype(np.float32), samples[:, 1]
        low, high = np.percentile(values, PERCENTILES, axis=0)
        ground = np.abs(values - around).sum(1) > MIN_GROUND_TEXTURE * (values - low).sum(1)
        if ground.mean() > 0.05:  # smooth all over means soft imagery, not cloud
            high = np.minimum(high, low + MAX_HEADROOM * (np.percentile(values[ground], PERCENTILES[1], axis=0) - low))
        shortfall = np.maximum(0, np.maximum(MIN_RANGE_SHARE * np.abs(high), 1e-9) - (high - low))
        low, high = low - shortfall / 2, high + shortfall / 2
        brightness = ((values - low) / (high - low)).mean(1)
        land = brightness[(brightness > LAND_BRIGHTNESS[0]) & (brightness < LAND_BRIGHTNESS[1])]
        median = np.median(land) if len(land) else USUAL_MEDIAN[0]
        gamma = np.clip(np.log(np.clip(median, *USUAL_MEDIAN)) / np.log(median), *GAMMA_LIMITS)
        return cls(tuple(low.tolist()), tuple(high.tolist()), float(gamma))

    @classmethod
    def keeping_hue(cls, samples: NDArray[Any]) -> "Stretch":
        """As `of_samples`, with one gain for all bands. Gains of their own would bleach a wide flood into cloud."""
        samples = samples[:: len(samples) // ENOUGH_SAMPLES + 1]
        values, around = samples[:, 0].astype(np.float32), samples[:, 1]
        darkest = np.percentile(values, PERCENTILES[0], axis=0)
        low = np.minimum(darkest, HAZE_SHARE * darkest)
        brightness = (values - low).mean(1)
        is_smooth = np.abs(values - around).mean(1) < MIN_GROUND_TEXTURE / 2 * brightness
        is_grey = np.ptp(values - low, axis=1) < MAX_CLOUD_TINT * brightness
        land = brightness[~(is_smooth & is_grey)]
        white = np.median(land) / PLAIN_MEDIAN if len(land) > 0.02 * len(values) else np.median(brightness)
        return cls(tuple(low.tolist()), tuple((low + max(float(white), 1e-9)).tolist()), 1.0)

    def to_rgba(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Stretch (rows, columns, 1 or 3) values into opaque colours."""
        gain = 255 / np.subtract(self.high, self.low)
        mix = np.diag(gain) if values.shape[2] == 3 else gain[:, None]
        stretched = cv2.transform(values, np.c_[mix, -gain * self.low])
        if stretched.dtype != np.uint8:
            stretched = cv2.convertScaleAbs(np.maximum(stretched, 0))
        bent = cv2.LUT(stretched, np.rint(255 * np.linspace(0, 1, 256) ** self.gamma).astype(np.uint8))
        return np.asarray(cv2.cvtColor(bent, cv2.COLOR_RGB2RGBA), np.uint8)


def sample_of(values: NDArray[Any], step: tuple[slice, ...]) -> NDArray[Any]:
    """Some pixels as (rows, columns, 2, bands): their colours, and the mean colours around them."""
    return np.stack([values[step], np.atleast_3d(cv2.blur(values, (3, 3)))[step]], axis=2)


def _shuffled_windows(mosaic: Mosaic) -> Iterator[Window]:
    """Every sample window, in turns of one from each larger cell, so that a country's are never all listed."""
    side = 1 + int((mosaic.wanted.area / MAX_SAMPLE_CELLS) ** 0.5 / SAMPLE_WINDOW_PX)
    cells = mosaic.windows(side * SAMPLE_WINDOW_PX)
    order = np.random.default_rng(0).permutation(len(cells)).tolist()
    for turn in range(side**2):
        for index in order:
            top, left = np.add(cells[index][:2], np.multiply(divmod(turn, side), SAMPLE_WINDOW_PX)).tolist()
            window = Window(top, left, top + SAMPLE_WINDOW_PX, left + SAMPLE_WINDOW_PX).clipped(cells[index])
            if 0 not in window.shape and mosaic.wanted.intersects(window.box):
                yield window


def _sampled(mosaic: Mosaic, dtypes: set[str], window: Window) -> list[tuple[str, NDArray[Any]]]:
    parts = []
    for layer, (place, values, valid) in mosaic.patches(window, dtypes):
        step = tuple(slice(-first % SAMPLE_STEP_PX, None, SAMPLE_STEP_PX) for first in place[:2])
        seen = sample_of(values, step)[valid[step] > 0]
        parts.append((layer.bands.dtype, np.broadcast_to(seen, (len(seen), 2, 3))))
    return parts


def sample_colours(mosaic: Mosaic) -> dict[str, NDArray[Any]]:
    """Samples to fit a stretch to, for each data type that has observed pixels, from windows spread over the scene.

    They are fixed to the grid, so they do not depend on how the scene is cut into files.
    """
    windows = _shuffled_windows(mosaic)
    samples: dict[str, list[NDArray[Any]]] = defaultdict(list)
    unsettled = {layer.bands.dtype for layer in mosaic.layers}
    while chosen := sorted(islice(windows, SAMPLE_WINDOWS)):
        for parts in map_in_order(partial(_sampled, mosaic, unsettled), chosen, workers=usable_cores(), label=None):
            for dtype, seen in parts:
                samples[dtype].append(seen)
        unsettled = {dtype for dtype in unsettled if sum(map(len, samples[dtype])) < ENOUGH_SAMPLES}
        if not unsettled:
            break
    return {dtype: np.vstack(seen) for dtype, seen in samples.items() if sum(map(len, seen))}
