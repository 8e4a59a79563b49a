"""What stands up from a simulated landscape: trees, and the shadows of everything."""

import cv2
import numpy as np

from roadweave.simulation.chance import between, shade_of
from roadweave.simulation.texture import Pixels, blend, distance_px, rough_noise, smooth_noise, tinted

LEAVES = [(45, 78, 45), (62, 95, 50), (38, 60, 42), (85, 110, 58), (70, 78, 52), (52, 85, 62)]


def grow_trees(
    picture: Pixels, height_m: Pixels, chance: Pixels, crown_m: float, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Plant a tree on each pixel by its chance; returns the picture and the heights with them."""
    from_trunk_m = distance_px(rng.random(chance.shape, dtype=np.float32) < chance)
    size_px = len(picture)
    leafy = smooth_noise(size_px, 2, rng)
    radius_m = crown_m * (1 + 0.25 * smooth_noise(size_px, 4 * crown_m, rng)) + between(0.1, 0.8, rng) * leafy
    inside_m = np.clip(radius_m - from_trunk_m, 0, None)
    opacity = np.minimum(inside_m, 1) * np.float32(rng.uniform(0.8, 1))
    dome_m = np.sqrt(inside_m * (radius_m + from_trunk_m).clip(0, 50))
    texture = 1 + 0.1 * leafy + between(0.04, 0.2, rng) * rough_noise(size_px, rng)
    crowns = tinted(texture, shade_of(LEAVES, rng))
    return blend(picture, crowns, opacity), np.maximum(height_m, dome_m + opacity * crown_m * rng.uniform(0.3, 1.5))


def in_sunlight(picture: Pixels, height_m: Pixels, rng: np.random.Generator) -> Pixels:
    """Light the sunward slopes and cast shadows, with the sun anywhere from overhead to low."""
    angle, fall = rng.uniform(0, 2 * np.pi), between(0.5, 4, rng)

    def from_sunward(plane: Pixels, distance_m: float) -> Pixels:
        move = np.array([[1, 0, distance_m * np.cos(angle)], [0, 1, distance_m * np.sin(angle)]])
        return np.asarray(cv2.warpAffine(plane, move, plane.shape), np.float32)

    # Doubling the step each time reaches far in few steps.
    shadow_m = from_sunward(height_m, 1)
    slope = np.clip(height_m - shadow_m, -1.5, 1.5)
    shadow_m -= fall
    for distance_m in (1, 2, 4, 8, 16):
        if distance_m * fall < height_m.max():
            shadow_m = np.maximum(shadow_m, from_sunward(shadow_m, distance_m) - distance_m * fall)
    shade = np.clip((shadow_m - height_m) * 0.6, 0, 1) * np.float32(rng.uniform(0.35, 0.8))
    lit, sky = 1 + np.float32(rng.uniform(0.03, 0.18)) * slope, rng.uniform(0.8, 1)
    return np.asarray(picture * cv2.merge([lit * (1 - shade * sky**power) for power in (0, 0.4, 1)]), np.float32)
