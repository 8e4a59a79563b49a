"""Simulated roads painted onto real ground, for the surfaces that the labelled imagery lacks."""

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.simulation.texture import Pixels, blend, smooth_noise

# Red earth, tan earth, pale sand, grey gravel, concrete, asphalt.
SURFACE_COLOURS = np.array(
    [(165, 105, 75), (185, 155, 115), (215, 195, 165), (140, 135, 128), (200, 200, 195), (70, 70, 75)], np.float32
)
# Tan, green, olive.
GROUND_COLOURS = np.array([(160, 135, 100), (60, 100, 55), (105, 110, 70)], np.float32)
# Dark and light woods, shadow, cloud.
COVER_COLOURS = np.array([(40, 65, 40), (75, 100, 55), (25, 28, 38), (225, 225, 228)], np.float32)
# Painted roads are labelled as the Massachusetts masks are, whatever their own width.
LABEL_WIDTH_M = 7.0


def recolour_ground(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Keep the ground's texture, but give it the colour of another climate."""
    colour = GROUND_COLOURS[rng.integers(len(GROUND_COLOURS))] * rng.uniform(0.85, 1.15, 3)
    contrast = rng.uniform(0.5, 1.1)
    offset = colour - contrast * np.array(cv2.mean(rgb)[:3])
    return np.asarray(cv2.transform(rgb, np.c_[contrast * np.eye(3), offset]), np.float32)


def centreline_distance_px(centreline: NDArray[np.float32], size_px: int, rng: np.random.Generator) -> Pixels:
    """Distance to a layout's centreline points, turned and centred near one of them."""
    angle = rng.uniform(0, 2 * np.pi)
    turn = rng.uniform(0.6, 1.2) * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    points = (centreline - centreline[rng.integers(len(centreline))]) @ turn + rng.uniform(0.2, 0.8, 2) * size_px
    margin_px = 16  # roads just outside the crop still reach into it
    padded_px = size_px + 2 * margin_px
    points = np.rint(points + margin_px).astype(int)
    points = points[((points >= 0) & (points < padded_px)).all(1)]
    canvas = np.ones((padded_px, padded_px), np.uint8)
    canvas[points[:, 0], points[:, 1]] = 0
    distance = cv2.distanceTransform(canvas, cv2.DIST_L2, 5)[margin_px:-margin_px, margin_px:-margin_px]
    return np.asarray(cv2.GaussianBlur(distance, (3, 3), 0), np.float32)


def paint_roads(
    rgb: Pixels, centreline: NDArray[np.float32], pixel_size_m: float, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Paint part of a layout with ragged edges, texture and gaps; returns the picture and the new label."""
    size_px = len(rgb)
    distance_m = centreline_distance_px(centreline, size_px, rng) * np.float32(pixel_size_m)
    if rng.random() < 0.6:
        rgb = recolour_ground(rgb, rng)
    width_m = rng.uniform(2.5, 6) if rng.random() < 0.8 else rng.uniform(6, 14)
    edge_m = width_m / 2 + rng.uniform(0.1, 0.6) * smooth_noise(size_px, rng.uniform(3, 12), rng)
    opacity = np.clip((edge_m - distance_m) / pixel_size_m + 0.5, 0, 1) * rng.uniform(0.45, 1)
    opacity *= np.clip(3 * (smooth_noise(size_px, rng.uniform(6, 20), rng) + rng.uniform(0.8, 2.5)), 0, 1)
    colour = SURFACE_COLOURS[rng.integers(len(SURFACE_COLOURS))] * rng.uniform(0.8, 1.15) * rng.uniform(0.95, 1.05, 3)
    texture = 1 + 0.04 * smooth_noise(size_px, 2, rng) + 0.07 * smooth_noise(size_px, 30, rng)
    surface = np.asarray(cv2.merge([texture * float(band) for band in colour]), np.float32)
    label = np.clip((LABEL_WIDTH_M / 2 - distance_m) / pixel_size_m + 0.5, 0, 1)
    return blend(rgb, surface, opacity), label.astype(np.float32)


def paint_cover(rgb: Pixels, road: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Hide whole streets under woods, shadow or cloud; returns the picture and the cover's opacity."""
    size_px = len(rgb)
    shape = smooth_noise(size_px, rng.uniform(40, 130), rng) + 0.15 * smooth_noise(size_px, 8, rng)
    opacity = np.clip(rng.uniform(4, 15) * (shape - rng.uniform(0, 0.9)), 0, 1).astype(np.float32)
    if rng.random() < 0.4:
        shift = tuple(rng.choice([-1, 1], 2) * rng.integers(20, 100, 2))
        roads = cv2.dilate(np.roll(road, shift, (0, 1)), np.ones((9, 9)))
        cover = blend(np.roll(rgb, shift, (0, 1)), np.roll(rgb, (17, 23), (0, 1))[::-1].copy(), np.asarray(roads))
    else:
        colour = COVER_COLOURS[rng.integers(len(COVER_COLOURS))] * rng.uniform(0.7, 1.2)
        texture = 1 + rng.uniform(0, 0.3) * smooth_noise(size_px, rng.uniform(2, 9), rng)
        cover = np.asarray(cv2.merge([texture * float(band) for band in colour]), np.float32)
    return blend(rgb, cover, opacity), opacity


def paint_canopy(rgb: Pixels, road: Pixels, rng: np.random.Generator) -> Pixels:
    """Hide short stretches of road under nearby ground, so that the network learns to see through gaps."""
    shift = tuple(rng.choice([-1, 1], 2) * rng.integers(20, 60, 2))
    blotches = np.clip(3 * (smooth_noise(len(rgb), rng.uniform(7, 18), rng) - rng.uniform(0.4, 1.1)), 0, 1)
    return blend(rgb, np.roll(rgb, shift, (0, 1)), blotches * (1 - np.roll(road, shift, (0, 1))))
