"""How a simulated landscape's roads look: earth, paving, markings and vehicles."""

import numpy as np

from roadweave.geo.grid import Points
from roadweave.simulation.chance import between, shade_of, shades_of, wavy
from roadweave.simulation.ground import GREENS, SOILS
from roadweave.simulation.plans import PAVINGS, Road
from roadweave.simulation.sheet import SIZE_M, Sheet, beside, boxes, resampled, sideways, value_at
from roadweave.simulation.texture import Pixels, rough_noise, smooth_noise

CARS = [(240, 240, 240), (235, 235, 235), (175, 178, 182), (30, 30, 34), (45, 48, 58), (150, 45, 42), (55, 75, 125)]
CAR_M = (4.2, 1.5)
LANE_M = 3.6
# Between a track and the ground under it, out of 255.
MIN_CONTRAST = 14


def park_cars(sheet: Sheet, centres: Points, normals: Points, rng: np.random.Generator) -> None:
    """Cars that lie across the normals, each on a little shadow."""
    if len(centres):
        corners = boxes(centres, normals, CAR_M)
        sheet.fill(corners + 0.5, (25, 25, 30), 0.7)
        sheet.fill(corners, shades_of(CARS, len(centres), rng))


def paint_tracks(picture: Pixels, roads: list[Road], rng: np.random.Generator) -> Pixels:
    """Unpaved roads: ragged, partly overgrown, and sometimes rutted."""
    if not roads:
        return picture
    verges, sheet = Sheet(), Sheet()
    ragged, verge_m, verge = between(0.03, 0.2, rng), between(0.5, 8, rng), shade_of(GREENS + SOILS, rng)
    opacity, has_verges = rng.uniform(0.5, 1), rng.random() < 0.5
    for road in roads:
        count = len(road.line)
        line = beside(road.line, wavy(count, 3, rng) * ragged * 2)
        width_m = road.width_m * np.exp(ragged * (wavy(count, 1.5, rng) + wavy(count, 10, rng)) * 0.7)
        if has_verges:
            verges.strip(line, width_m + verge_m * np.exp(0.3 * wavy(count, 4, rng)), verge, 0.6)
        # A track that cannot be seen would teach the network to guess.
        contrast = (road.colour - value_at(picture, line).mean(0)).mean() * opacity
        colour = road.colour + (MIN_CONTRAST - contrast) / opacity * (abs(contrast) < MIN_CONTRAST)
        sheet.strip(line, width_m + 1, colour, opacity * 0.2)
        sheet.strip(line, width_m, colour, min(1, opacity * rng.uniform(0.7, 1.3)))
        if rng.random() < 0.25:
            sheet.threads([line], colour * 0.85, opacity * rng.uniform(0.2, 0.8), int(rng.integers(1, 3)))
    if has_verges:
        picture = verges.laid_on(picture)
    growth = smooth_noise(SIZE_M, between(5, 40, rng), rng) * between(0.05, 0.4, rng)
    return sheet.laid_on(picture, 1 + between(0.01, 0.1, rng) * rough_noise(SIZE_M, rng), np.clip(1 + growth, 0.15, 1))


def paint_paving(picture: Pixels, roads: list[Road], busy: float, rng: np.random.Generator) -> Pixels:
    """Paved roads with their pavements or shoulders; `busy` is the share of kerb that is parked on."""
    if not roads:
        return picture
    sheet = Sheet()
    edge, edge_m = shade_of(PAVINGS[2:] if busy > 0.2 else PAVINGS[3:] + SOILS, rng, 0.03), between(0.5, 8, rng)
    if rng.random() < 0.75:
        opacity = rng.uniform(0.5, 1)
        for road in roads:
            sheet.strip(road.line, road.width_m + (min(edge_m, 3) if road.highway else edge_m), edge, opacity)
    for road in roads:
        sheet.strip(road.line, road.width_m, road.colour)
        if rng.random() < 0.25:  # a stretch that was resurfaced
            first = rng.integers(len(road.line) - 1)
            sheet.strip(road.line[first:][: rng.integers(3, 50)], road.width_m, road.colour * between(0.6, 1.4, rng))
    paint, wear, moving = rng.random() ** 2 * 0.7, rng.normal(1, 0.07), between(0.003, 0.25, rng)
    for road in roads:
        lanes = max(1, round(road.width_m / LANE_M) - 1)
        if road.width_m > 6:
            centres_m = (np.arange(lanes) - (lanes - 1) / 2) * LANE_M
            sheet.threads([beside(road.line, at_m) for at_m in centres_m], road.colour * wear, thickness=2)
            white = road.colour + (255 - road.colour) * paint
            for at_m in np.r_[centres_m - LANE_M / 2, centres_m[-1] + LANE_M / 2][
                slice(None) if road.highway else slice(1, -1)
            ]:
                line = beside(road.line, at_m)
                solid = (abs(at_m) < 0.1 and not road.highway) or abs(at_m) > centres_m[-1]
                sheet.threads([line] if solid else np.stack([line[:-1:3], line[1::3]], axis=1), white)
        spots = resampled(road.line, 6)
        normals = sideways(spots)
        driving = rng.random(len(spots)) < moving * lanes * (1 if road.highway else 0.3)
        lane_m = (rng.integers(lanes, size=(driving.sum(), 1)) - (lanes - 1) / 2) * LANE_M
        park_cars(sheet, spots[driving] + normals[driving] * lane_m, normals[driving], rng)
        if road.width_m > 6.5 and not road.highway:
            nose_in = road.width_m > 14 and rng.random() < 0.4
            for side in (-1, 1):
                taken = rng.random(len(spots)) < busy
                kerb = spots[taken] + normals[taken] * side * (road.width_m / 2 - 1.2 - nose_in)
                park_cars(sheet, kerb, normals[taken, ::-1] * (1, -1) if nose_in else normals[taken], rng)
    return sheet.laid_on(picture, 1 + between(0.008, 0.07, rng) * rough_noise(SIZE_M, rng), rng.uniform(0.85, 1))
