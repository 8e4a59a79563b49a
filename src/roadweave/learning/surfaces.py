"""Masks of road surfaces, turned into the centreline labels and widths that the network learns."""

from dataclasses import replace

import cv2
import numpy as np
from skimage.morphology import skeletonize

from roadweave.learning.tiles import Tile, coded_widths
from roadweave.network.skeleton import sketch_of_pixels
from roadweave.network.tidy import prune_spurs
from roadweave.simulation.landscape import LABEL_WIDTH_M
from roadweave.simulation.texture import distance_px

# A wider surface is a square, an interchange or several carriageways in one outline, so its centreline is unknown.
MAX_CARRIAGEWAY_M = 26
MIN_BRANCH_M = 8


def from_surfaces(tile: Tile, pixel_size_m: float) -> Tile:
    """A tile whose mask shows the roads' surfaces, relabelled."""
    margin_px = round(MAX_CARRIAGEWAY_M / pixel_size_m)  # so that a road runs on to the edge
    surface = np.pad(cv2.GaussianBlur(tile.road, (0, 0), 1) > 127, margin_px, "edge")
    radius_px = cv2.distanceTransform(surface.view(np.uint8), cv2.DIST_L2, 5).clip(0, margin_px)
    pixels = np.argwhere(skeletonize(surface))
    sketch = sketch_of_pixels(pixels, 1, 4, radius_px=radius_px[tuple(pixels.T)].astype(np.float64))
    sketch = prune_spurs(prune_spurs(sketch, MIN_BRANCH_M / pixel_size_m), MIN_BRANCH_M / pixel_size_m)
    off_centre = np.ones(surface.shape, np.uint8)
    cv2.polylines(off_centre, list(sketch.xy[sketch.links].astype(np.int32)), False, (0,))
    from_centre_px = cv2.distanceTransform(off_centre, cv2.DIST_L2, 5)
    road = cv2.convertScaleAbs(np.clip(LABEL_WIDTH_M / 2 / pixel_size_m + 0.3 - from_centre_px, 0, 1), alpha=255)
    # The distance is to the first pixel outside, whose centre lies half a pixel past each kerb.
    width_px = 2 * cv2.dilate(radius_px, np.ones((5, 5))) - 0.5
    is_sure = distance_px(radius_px >= MAX_CARRIAGEWAY_M / 2 / pixel_size_m) > 0.6 * margin_px
    inner = np.s_[margin_px:-margin_px, margin_px:-margin_px]
    return replace(
        tile,
        road=(road * is_sure)[inner] * tile.valid,
        width=coded_widths(width_px * ((from_centre_px <= 2) & is_sure))[inner] * tile.valid,
        weight=is_sure[inner] * np.uint8(255),
    )
