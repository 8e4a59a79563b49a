"""Learning from a map that lacks some roads and lies a little off the imagery."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.learning.tiles import Tile
from roadweave.learning.validation import Predictor
from roadweave.simulation.texture import distance_px

log = logging.getLogger(__name__)

MAX_SHIFT_M = 12
# The longest shift costs this share of the fit, so that a straight road does not slide along itself.
SHIFT_COST = 0.1
# A map is moved only if the model sees this share of its roads at the best shift.
MIN_FIT = 0.1
# Beside a mapped road, ground is surely not road. Further off it is only presumed so, with this weight out of 255.
SURE_WITHIN_M = 20
PRESUMED_WEIGHT = 60
# Ground this near to anything with this probability may be a road that the map lacks, and is not learned from.
SUSPECT_PROBABILITY = 0.15
SUSPECT_WITHIN_M = 5
# Beside a label, the model's own road is the mapped one.
OWN_ROAD_WITHIN_M = 4


def reconcile(tiles: Sequence[Tile], predict: Predictor, pixel_size_m: float) -> list[Tile]:
    """Move each tile's labels onto the roads that a model sees, and weigh down what the map may have missed."""
    reach_px = round(MAX_SHIFT_M / pixel_size_m)
    seen = [(predict(tile.rgba, None) * tile.valid * 255).astype(np.uint8) for tile in tiles]
    fits = np.array([_fit(tile.road, roads, reach_px) for tile, roads in zip(tiles, seen, strict=True)])
    shifts_px = np.moveaxis(np.indices(fits.shape[1:]), 0, -1) - reach_px
    fits *= 1 - SHIFT_COST * np.square(shifts_px / reach_px).sum(-1)
    # The whole map votes in every tile, so one with few roads follows the others.
    shifts = [shifts_px.reshape(-1, 2)[fit.argmax()] for fit in fits + fits.mean(0)]
    if fits.sum(0).max() < MIN_FIT * sum(tile.road_px for tile in tiles):
        log.info("The model sees too few of the map's roads to measure an offset.")
        shifts = [np.zeros(2, int)] * len(tiles)
    else:
        log.info(
            "The map was moved by %.0f m to fit the imagery.", np.median(np.hypot(*np.transpose(shifts))) * pixel_size_m
        )
    return [
        _reweighed(_moved(tile, shift), roads, pixel_size_m)
        for tile, shift, roads in zip(tiles, shifts, seen, strict=True)
    ]


def _fit(labels: NDArray[np.uint8], seen: NDArray[np.uint8], reach_px: int) -> NDArray[np.float32]:
    """The number of road pixels that agree, at each shift of the labels."""
    return np.asarray(cv2.matchTemplate(np.pad(seen, reach_px), labels, cv2.TM_CCORR) / 255**2, np.float32)


def _moved(tile: Tile, shift_px: NDArray[np.int64]) -> Tile:
    move = np.c_[np.eye(2), shift_px[::-1]]
    road = cv2.warpAffine(tile.road, move, tile.road.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return replace(tile, road=np.asarray(road * tile.valid, np.uint8))


def _reweighed(tile: Tile, seen: NDArray[np.uint8], pixel_size_m: float) -> Tile:
    from_map_m = distance_px(tile.road > 127) * pixel_size_m
    is_unmapped = (seen > 255 * SUSPECT_PROBABILITY) & (from_map_m > OWN_ROAD_WITHIN_M)
    is_suspect = distance_px(is_unmapped) * pixel_size_m <= SUSPECT_WITHIN_M
    weight = np.select([from_map_m == 0, is_suspect, from_map_m <= SURE_WITHIN_M], [255, 0, 255], PRESUMED_WEIGHT)
    return replace(tile, weight=weight.astype(np.uint8))
