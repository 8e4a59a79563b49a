"""A simulated landscape's plots, houses, sheds and car parks."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Points
from roadweave.simulation.chance import Palette, between, shade_of, shades_of
from roadweave.simulation.plans import PAVINGS, Road
from roadweave.simulation.sheet import SIZE_M, Sheet, boxes, resampled, sideways, value_at
from roadweave.simulation.surfaces import park_cars
from roadweave.simulation.texture import Pixels, blend, rough_noise, smooth_noise, tinted

TILES = [(165, 92, 68), (185, 115, 85), (125, 80, 65), (95, 92, 95), (130, 115, 100)]
METALS = [(215, 218, 222), (170, 175, 182), (130, 92, 75), (85, 120, 175), (120, 122, 128), (240, 240, 240)]
FLAT_ROOFS = [(225, 222, 215), (185, 180, 172), (150, 147, 143), (105, 103, 103), (245, 245, 245), (65, 65, 68)]
ROOFINGS: list[Palette] = [TILES + FLAT_ROOFS[1:3], METALS, FLAT_ROOFS, FLAT_ROOFS + TILES[:2], METALS + TILES]


@dataclass(frozen=True)
class District:
    """How buildings line the roads."""

    plot_m: float
    # A building's share of its plot's frontage.
    filled: float
    depth_m: float
    setback_m: float
    rows: int
    height_m: float
    # The shares of the ground that is built up, and of that which is given to sheds and car parks.
    settled: float
    industry: float


def build(
    picture: Pixels,
    roads: list[Road],
    clear_m: Pixels,
    district: District,
    climate: Palette,
    rng: np.random.Generator,
) -> tuple[Pixels, Sheet, Pixels]:
    """The picture with yards and drives, a sheet of roofs, and their heights. `clear_m` is the room at each pixel."""
    yards, roofs, heights = Sheet(), Sheet(), Sheet(1)
    roofing, lean = ROOFINGS[rng.integers(len(ROOFINGS))], rng.normal(0, 0.12, 2)

    def raise_up(centres: Points, normals: Points, sides_m: NDArray[np.float64], roofing: Palette) -> None:
        corners, height_m = boxes(centres, normals, sides_m), district.height_m * rng.lognormal(0, 0.3, len(centres))
        colours = shades_of(roofing, len(centres), rng, 0.025)
        roofs.fill(corners, colours * 0.55)
        corners += height_m[:, None, None] * lean
        order = np.argsort(height_m)
        heights.fill(corners[order], height_m[order, None])
        # Each roof is followed by its far slope or the plant on it, so that a neighbour covers both.
        slopes = boxes(corners.mean(1) + normals * sides_m[:, 1:] / 4, normals, sides_m * (1, 0.5))
        plant = boxes(
            corners.mean(1) + rng.uniform(-0.25, 0.25, centres.shape) * sides_m.min(1)[:, None],
            normals,
            rng.uniform(1, 5, centres.shape),
        )
        details = np.where(rng.random((len(centres), 1, 1)) < pitched, slopes, plant)
        inks = np.stack([colours, colours * rng.uniform(0.6, 1.25, (len(centres), 1))], axis=1)
        roofs.fill(np.stack([corners, details], axis=1)[order].reshape(-1, 4, 2), inks[order].reshape(-1, 3))

    pitched = rng.uniform(0, 1.3)
    remoteness = smooth_noise(SIZE_M, between(100, 300, rng), rng)
    centres, normals, sides_m, front_m = _plots(roads, district, rng)
    kept = _fit(centres, normals, sides_m, clear_m) & (
        value_at(remoteness, centres) <= np.quantile(remoteness[::8, ::8], min(district.settled, 1))
    )
    kept &= value_at(clear_m, centres) > front_m * 0.8
    centres, normals, sides_m, front_m = centres[kept], normals[kept], sides_m[kept], front_m[kept]
    if len(centres):
        _lay_out_yards(yards, centres, normals, front_m, district, climate, rng)
        raise_up(centres, normals, sides_m, roofing)
        wings = centres + normals * sides_m[:, 1:] * 0.5 + rng.normal(0, 0.15 * district.plot_m, centres.shape)
        added = _fit(wings, normals, sides_m * 0.55, clear_m) & (rng.random(len(wings)) < 0.5)
        if added.any():
            raise_up(wings[added], normals[added], sides_m[added] * 0.55, roofing)
        for index in rng.choice(len(centres), rng.poisson(district.industry * district.settled * 60)):
            # Some sheds are as long and narrow as a street.
            sides = np.array([[between(25, 170, rng), between(7, 70, rng)]])[:, :: rng.choice([1, 1, -1])]
            normal = normals[index : index + 1]
            centre = centres[index] + normal * (sides[0, 1] - district.depth_m) / 2
            while sides.max() > 15 and not _fit(centre, normal, sides, clear_m)[0]:
                centre, sides = centre - normal * sides[0, 1] * 0.1, sides * 0.8
            if rng.random() < 0.35 and sides.min() > 12:
                heights.fill(boxes(centre, normal, sides), (0,))
                _car_park(roofs, centre, normal, sides[0], rng)
            elif sides.max() > 15:
                raise_up(centre, normal, sides, FLAT_ROOFS + METALS)
    return yards.laid_on(picture, 1 + 0.1 * rough_noise(SIZE_M, rng)), roofs, heights.averaged().astype(np.float32)


def rear_walls(picture: Pixels, clear_m: Pixels, rng: np.random.Generator) -> Pixels:
    """The walls or hedges, with their shadow, where plots meet back to back. They run as far as a street does."""
    bend = -cv2.Laplacian(cv2.GaussianBlur(clear_m, (0, 0), rng.uniform(0.5, 1.1)), cv2.CV_32F)
    walls = np.clip(2.5 * bend - 0.8, 0, 1) * (clear_m > 10)
    walls = (walls * np.clip(smooth_noise(SIZE_M, 15, rng) + 1.5, 0, 1)).astype(np.float32)
    shaded = picture * tinted(1 - rng.uniform(0.2, 0.7) * np.roll(walls, 1, (0, 1)), np.ones(3))
    return blend(shaded, tinted(np.ones_like(walls), shade_of(PAVINGS, rng)), walls)


def _plots(
    roads: list[Road], district: District, rng: np.random.Generator
) -> tuple[Points, Points, NDArray[np.float64], NDArray[np.float64]]:
    """Each building's centre, the way from its road, its sides, and how far its centre is from the kerb."""
    plots = [np.empty((0, 7))]
    for road in roads:
        if road.highway:
            continue
        spots = resampled(road.line, district.plot_m * rng.uniform(0.85, 1.2))
        spots, normals = np.tile(spots, (2 * district.rows, 1)), sideways(spots)
        normals = np.tile(np.vstack([normals, -normals]), (district.rows, 1))
        row = np.arange(len(spots)) * district.rows // len(spots)
        sides_m = rng.lognormal(0, 0.18, spots.shape) * (district.plot_m * district.filled, district.depth_m)
        gap_m = district.setback_m * rng.lognormal(0, 0.25, len(spots))
        front_m = gap_m + sides_m[:, 1] / 2 + row * (district.depth_m + 1.5 * gap_m + 1)
        centres = (
            spots + normals * (front_m + road.width_m / 2)[:, None] + rng.normal(0, gap_m[:, None] / 8, spots.shape)
        )
        plots.append(np.c_[centres, normals, sides_m, front_m][rng.random(len(spots)) < 0.93 - 0.07 * row])
    table = np.vstack(plots)
    table = table[(np.abs(table[:, :2] - SIZE_M / 2) < SIZE_M / 2 + 8).all(1)]
    return table[:, :2], table[:, 2:4], table[:, 4:6], table[:, 6]


def _fit(centres: Points, normals: Points, sides_m: NDArray[np.float64], clear_m: Pixels) -> NDArray[np.bool_]:
    """Whether each rectangle is clear of the roads, judged at points all over it."""
    corners = boxes(centres, normals, sides_m)
    shares = np.linspace(0, 1, int(sides_m.max(initial=0) / 8) + 3)[:, None, None, None]
    sides = corners[:, :2] * shares + corners[:, [3, 2]] * (1 - shares)
    spots = sides[None, :, :, 0] * shares + sides[None, :, :, 1] * (1 - shares)
    return np.asarray((value_at(clear_m, spots) > 0).all((0, 1)))


def _lay_out_yards(
    sheet: Sheet,
    centres: Points,
    normals: Points,
    front_m: NDArray[np.float64],
    district: District,
    climate: Palette,
    rng: np.random.Generator,
) -> None:
    depth_m = district.depth_m + 2 * district.setback_m + rng.uniform(2, 20)
    corners = boxes(centres + normals * rng.uniform(0, 5), normals, (district.plot_m, depth_m))
    ground = [*climate, *PAVINGS[1:] * (3 if district.filled > 0.8 else int(rng.integers(2)))]
    sheet.fill(corners, shades_of(ground, len(corners), rng, 0.03), rng.uniform(0.2, 1))
    if rng.random() < 0.5:
        sheet.threads(corners[:, [3, 0, 1, 2]], shade_of(PAVINGS, rng), rng.uniform(0.4, 1))
    driven = (front_m < district.depth_m + 2 * district.setback_m) & (rng.random(len(centres)) < rng.uniform(0, 1.2))
    if driven.any():
        normals, front_m = normals[driven], front_m[driven, None]
        middles = centres[driven] - normals * front_m / 2 + normals[:, ::-1] * (1, -1) * district.plot_m * 0.25
        drives = boxes(middles, normals, np.c_[rng.uniform(2, 5.5, len(middles)), front_m])
        sheet.fill(drives, shades_of(PAVINGS[1:], len(drives), rng, 0.02), 0.85)


def _car_park(
    sheet: Sheet, centre: Points, normal: Points, sides_m: NDArray[np.float64], rng: np.random.Generator
) -> None:
    sheet.fill(boxes(centre, normal, sides_m), shade_of(PAVINGS[:5], rng, 0.02))
    along_m, across_m = np.arange(2, sides_m[0] - 2, 2.6), np.arange(3, sides_m[1] - 2, 5.5)
    bays = np.stack(np.meshgrid(along_m, across_m[np.arange(len(across_m)) % 3 != 1]), axis=-1).reshape(-1, 2)
    bays = bays[rng.random(len(bays)) < rng.uniform(0.1, 0.95)] - sides_m / 2
    along = normal[:, ::-1] * (1, -1)
    park_cars(sheet, centre + bays @ np.vstack([along, normal]), np.repeat(along, len(bays), axis=0), rng)
