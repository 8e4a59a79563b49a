"""A simulated landscape's open ground: other climates, fields, paddies and plantations."""

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.simulation.chance import Palette, between, shade_of, shades_of
from roadweave.simulation.sheet import SIZE_M
from roadweave.simulation.texture import Pixels, blend, rough_noise, smooth_noise, tinted

GREENS = [(62, 100, 58), (85, 118, 68), (48, 78, 50), (110, 128, 78), (100, 110, 72), (70, 95, 75)]
SOILS = [(160, 135, 100), (135, 105, 80), (150, 105, 80), (115, 100, 85), (178, 160, 125), (140, 130, 100)]
SANDS = [(205, 180, 140), (190, 140, 105), (195, 188, 175), (170, 150, 125), (150, 140, 128)]
WATERS = [(30, 45, 50), (55, 80, 70), (90, 105, 90), (135, 125, 90), (20, 25, 30), (80, 105, 115)]
CLIMATES: list[Palette] = [GREENS, GREENS + SOILS, GREENS + SOILS, SOILS, SOILS + SANDS, SANDS, GREENS * 2 + WATERS]


def recoloured(rgb: Pixels, colour: NDArray[np.float64], rng: np.random.Generator) -> Pixels:
    """Keep the ground's texture, but give it the colour of another climate."""
    contrast = rng.uniform(0.25, 1) * (np.eye(3) * 0.6 + 0.4 / 3)
    offset = colour - contrast @ cv2.mean(rgb)[:3]
    return np.asarray(cv2.transform(rgb, np.c_[contrast, offset]), np.float32)


def roughened(picture: Pixels, real_rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Lend real ground's fine texture to made-up ground."""
    grey = cv2.cvtColor(real_rgb, cv2.COLOR_RGB2GRAY)
    detail = np.clip(grey - cv2.blur(grey, (15, 15)), -60, 60) * np.float32(rng.uniform(0, 0.005))
    return picture * tinted(1 + detail, np.ones(3))


def wild_ground(climate: Palette, rng: np.random.Generator) -> Pixels:
    """Patches of two colours, from glassy smooth to rough, and sometimes streaked by wind or water."""
    first, second = (
        tinted(1 + between(0.01, 0.12, rng) * rough_noise(SIZE_M, rng), shade_of(climate, rng)) for _ in "12"
    )
    patches = smooth_noise(SIZE_M, between(15, 200, rng), rng) + 0.5 * rough_noise(SIZE_M, rng)
    ground = blend(first, second, np.clip(patches * between(0.3, 4, rng) + rng.uniform(-1, 1), 0, 1))
    if rng.random() < 0.25:
        contours = smooth_noise(SIZE_M, between(25, 120, rng), rng) + 0.12 * rough_noise(SIZE_M, rng)
        gullies = np.exp(-np.square(contours * between(6, 25, rng))) * np.clip(patches, 0, 1)
        ground *= tinted(1 + rng.uniform(-0.4, 0.25) * gullies, np.ones(3))
    return ground


def parcels(road: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """A number for each pixel's field. Fields are strips of larger ones, and end at the roads."""
    numbers, field_m = np.empty((SIZE_M, SIZE_M), np.uint8), between(25, 220, rng)
    pending = [(0, 0, SIZE_M, SIZE_M)]
    while pending:
        top, left, bottom, right = pending.pop()
        rows, columns = bottom - top, right - left
        if rows * columns < field_m**2 * rng.uniform(0.4, 2.5) or max(rows, columns) < 16:
            numbers[top:bottom, left:right] = rng.integers(256)
        elif (rows * rng.uniform(0.25, 4) > columns and rows >= 16) or columns < 16:
            cut = top + int(rows * rng.uniform(0.25, 0.75))
            pending += [(top, left, cut, right), (cut, left, bottom, right)]
        else:
            cut = left + int(columns * rng.uniform(0.25, 0.75))
            pending += [(top, left, bottom, cut), (top, cut, bottom, right)]
    bend_m, grain_m = between(0.3, 14, rng), between(60, 250, rng)
    columns_at, rows_at = (axis + bend_m * smooth_noise(SIZE_M, grain_m, rng) for axis in _axes())
    bent = cv2.remap(numbers, columns_at, rows_at, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
    sides = cv2.connectedComponents((road < 128).view(np.uint8), connectivity=4, ltype=cv2.CV_16U)[1]
    # The land under a road goes to a neighbour, or a narrow track would lie in a strip as wide as its label.
    sides = np.where(sides > 0, sides, cv2.dilate(sides, np.ones((11, 11))))
    return np.asarray(bent + (sides * 37).astype(np.uint8), np.uint8)


def farmed(
    ground: Pixels, numbers: NDArray[np.uint8], climate: Palette, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Crops, furrows and the banks between fields; returns the picture and where trees are planted."""

    def by_field(values: NDArray[np.generic]) -> Pixels:
        return np.asarray(cv2.LUT(numbers, values.astype(np.float32)), np.float32)

    (columns, rows), upright = _axes(), rng.random(256) < 0.5
    per_m = 2 * np.pi / np.exp(rng.uniform(1, 2.6, 256))
    furrows = np.sin(columns * by_field(per_m * upright) + rows * by_field(per_m * ~upright))
    texture = furrows * by_field(rng.random(256) ** 4 * 0.2) + 1
    texture += rough_noise(SIZE_M, rng) * by_field(rng.random(256) * between(0.02, 0.15, rng))
    colours = shades_of(climate, 256, rng)
    colours += (colours.mean(0) - colours) * rng.uniform(0, 0.7)
    fields = np.asarray(cv2.merge([by_field(band) * texture for band in colours.T]), np.float32)
    is_sown = rng.random(256) < rng.uniform(0.4, 1.3)
    picture = blend(ground, fields, by_field(is_sown * rng.uniform(0.6, 1, 256)))
    edges = (cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0).astype(np.float32)
    banks = cv2.GaussianBlur(edges, (3, 3), between(0.3, 0.9, rng)) * by_field(rng.uniform(0.3, 1, 256))
    bank = tinted(np.ones_like(edges), shade_of(climate, rng) * rng.uniform(0.55, 1.35))
    picture = blend(picture, bank, np.asarray(banks * rng.uniform(0.2, 1), np.float32))
    spacing_m = rng.integers(5, 11)
    orchards = by_field(rng.random(256) < rng.choice([0, 0.1, 0.8], p=[0.5, 0.35, 0.15]))
    trees = edges * by_field(rng.random(256) ** 3 * between(0.01, 0.4, rng))
    trees[::spacing_m, ::spacing_m] += 0.95 * orchards[::spacing_m, ::spacing_m]
    return picture, trees


def _axes() -> list[Pixels]:
    return list(np.meshgrid(*[np.arange(SIZE_M, dtype=np.float32)] * 2))
