"""The harmless ways in which two pictures of one place differ."""

from dataclasses import replace

import cv2
import numpy as np

from roadweave.inference.covers import Cover
from roadweave.simulation.aftermath import RUBBLE, View, shaded, water_surface
from roadweave.simulation.chance import between, shade_of, shades_of
from roadweave.simulation.daylight import grow_trees, in_sunlight
from roadweave.simulation.ground import GREENS, SANDS, SOILS, recoloured
from roadweave.simulation.sheet import boxes
from roadweave.simulation.texture import Pixels, blend, distance_px, rough_noise, smooth_noise, tinted

SNOW = [(225, 228, 235)]
PAINTS = [(235, 235, 235), (30, 30, 35), (150, 150, 155), (150, 50, 45), (190, 180, 165), (70, 80, 100)]


def _patches(size_px: int, rng: np.random.Generator) -> Pixels:
    noise = smooth_noise(size_px, between(25, 200, rng), rng) + np.float32(rng.uniform(-0.8, 1.5))
    return np.clip(noise * between(1, 20, rng), 0, 1)


def in_another_season(view: View, other: Pixels, rng: np.random.Generator) -> View:
    """Off the roads, new colours and patches of `other` ground; on them, a new shade and new cars."""
    size_px, rgb = view.size_px, view.rgb
    off_road = np.clip((distance_px(view.road > 0.5) - rng.uniform(0, 6)) / rng.uniform(1, 5), 0, 1)
    ground = off_road * (view.height_m < 1)
    if rng.random() < 0.4:
        rgb = blend(rgb, other, ground * _patches(size_px, rng))
    if rng.random() < 0.7:
        # Plants are what changes colour, and they are darker than paving and most roofs.
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        plants = np.clip((np.float32(np.quantile(grey[::8, ::8], rng.uniform(0.6, 0.98))) - grey) / 25, 0, 1)
        colour = shade_of(GREENS * 6 + SOILS * 2 + SANDS + SNOW, rng) * rng.uniform(0.65, 1)
        rgb = blend(rgb, recoloured(rgb, colour, rng), plants * np.maximum(off_road, 0.15) * _patches(size_px, rng))
    if rng.random() < 0.5:
        gain = between(0.7, 1.35, rng) * (1 + rng.uniform(-0.03, 0.08) * np.array([1, 0, -1]))
        rgb = blend(rgb, (rgb * gain).astype(np.float32), (1 - off_road) * _patches(size_px, rng))
    if rng.random() < 0.4:
        rgb, count = rgb.copy(), int(between(3, 80, rng) * view.road.mean() * 10)
        spots = np.argwhere(view.road > 0.5)[:, ::-1]
        for spot, paint in zip(rng.choice(spots, count) if count else [], shades_of(PAINTS, count, rng), strict=True):
            cv2.line(rgb, spot, spot + rng.integers(-3, 4, 2), paint.tolist(), int(rng.integers(1, 3)))
    return replace(view, rgb=rgb)


def tree_trunks(view: View, crown_m: float, rng: np.random.Generator) -> Pixels:
    """Ones where trees stand off the roads: scattered, in woods, or all over a leafy town but for its streets."""
    is_leafy = rng.random() < 0.4
    woods = smooth_noise(view.size_px, between(20, 150, rng), rng) > (-1.2 if is_leafy else rng.uniform(-0.6, 2))
    cover = between(0.01, 0.2, rng) + woods * between(0.6 if is_leafy else 0.2, 2.5, rng)
    chance = cover / (np.pi * crown_m**2)
    is_clear = distance_px(view.road > 0.5) > rng.uniform(0, 6) + is_leafy * crown_m * rng.uniform(0.3, 1)
    return ((rng.random(woods.shape, dtype=np.float32) < chance) & is_clear & (view.height_m < 1)).astype(np.float32)


def in_leaf(view: View, trunks: Pixels, crown_m: float, rng: np.random.Generator) -> View:
    """With crowns on the trunks, and their shadows."""
    rgb, height_m = grow_trees(view.rgb, np.zeros_like(view.road), trunks, crown_m, rng)
    rgb = blend(rgb, rgb * np.float32(rng.uniform(0.55, 1.05)), np.minimum(height_m, 1))
    cover = np.where(height_m > 1.5, np.uint8(Cover.canopy), view.cover)
    return View(in_sunlight(rgb, height_m, rng), view.road, np.maximum(view.height_m, height_m), cover)


def with_towers(view: View, rng: np.random.Generator) -> View:
    """Tall buildings that lean over the roads, or throw shadows across them."""
    count, angle = int(rng.integers(1, 5)), rng.uniform(0, np.pi)
    centres = np.array([view.road_point(rng) for _ in range(count)]) + rng.normal(0, 12, (count, 2))
    normals = np.tile([np.cos(angle), np.sin(angle)], (count, 1))
    corners, shape = boxes(centres, normals, rng.uniform(12, 70, (count, 2))), np.zeros_like(view.road)
    for outline in corners:
        cv2.fillConvexPoly(shape, outline.astype(np.int32), (1,))
    shape = np.asarray(cv2.GaussianBlur(shape, (3, 3), 0), np.float32)
    view = shaded(view, np.roll(shape, rng.integers(-25, 26, 2), (0, 1)), rng)
    if rng.random() < 0.5:
        return view
    storeys = np.sin(np.add.outer(*(np.arange(view.size_px) * side * between(0.7, 2, rng) for side in normals[0])))
    texture = 1 + between(0.02, 0.3, rng) * storeys.astype(np.float32) + 0.04 * rough_noise(view.size_px, rng)
    return view.under(tinted(texture, shade_of(PAINTS + RUBBLE, rng)), shape, Cover.nothing)


def lake_in(view: View, rng: np.random.Generator) -> Pixels:
    """The shape of standing water, which the roads cross on bridges."""
    level = smooth_noise(view.size_px, between(60, 250, rng), rng) + 0.05 * rough_noise(view.size_px, rng)
    depth = level - rng.uniform(0, 1) if rng.random() < 0.6 else between(0.05, 0.4, rng) - np.abs(level)
    return np.asarray(np.clip(30 * depth, 0, 1) * np.minimum(distance_px(view.road > 0.5) / 2, 1), np.float32)


def with_lake(view: View, lake: Pixels, rng: np.random.Generator) -> View:
    """With standing water in today's colour."""
    view = view.under(water_surface(view.size_px, rng), lake, Cover.nothing, (0.5, 0.5))
    return replace(view, height_m=view.height_m * (lake < 0.5))
