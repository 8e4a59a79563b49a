"""Long things in a simulated landscape that are not roads."""

import numpy as np

from roadweave.simulation.chance import between, shade_of, wavy
from roadweave.simulation.ground import GREENS, SOILS, WATERS
from roadweave.simulation.plans import PAVINGS, Road, arc, crossing
from roadweave.simulation.sheet import Sheet, beside, boxes, resampled, sideways

BALLASTS = [(120, 105, 92), (135, 128, 120), (100, 85, 75), (160, 150, 138)]
TRACK_SPACING_M = 4.5


def river(sheet: Sheet, rng: np.random.Generator) -> None:
    """Water that meanders and changes width, between banks of mud or reeds."""
    line = crossing(rng.uniform(0.6, 1.2), rng)
    line = beside(line, wavy(len(line), 5, rng) * rng.uniform(0, 4))
    width_m = between(4, 45, rng) * np.exp(0.3 * wavy(len(line), 12, rng) + 0.1 * wavy(len(line), 2, rng))
    banks_m = between(1, 12, rng) * np.exp(0.6 * wavy(len(line), 5, rng))
    sheet.strip(beside(line, wavy(len(line), 9, rng) * 2), width_m + banks_m, shade_of(GREENS + SOILS, rng), 0.8)
    sheet.strip(line, width_m, shade_of(WATERS, rng))


def ditches(sheet: Sheet, rng: np.random.Generator) -> None:
    """Drains and canals, darker than their banks."""
    water, bank = shade_of(WATERS[:3] + GREENS[2:3], rng), shade_of(GREENS + SOILS[:4], rng)
    for _ in range(rng.integers(1, 4)):
        line, width_m = crossing(between(0.01, 0.3, rng), rng), between(1.5, 9, rng)
        sheet.strip(line, width_m + np.exp(0.4 * wavy(len(line), 3, rng)) * between(1, 5, rng), bank, 0.7)
        sheet.strip(line, width_m * np.exp(0.15 * wavy(len(line), 2, rng)), water, rng.uniform(0.6, 1))


def canals_beside(roads: list[Road], sheet: Sheet, rng: np.random.Generator) -> None:
    """In wet country, a road often runs on a canal's bank."""
    water, width_m = shade_of(WATERS, rng), between(2, 14, rng)
    for road in roads:
        line = beside(road.line, rng.choice([-1, 1]) * ((road.width_m + width_m) / 2 + between(1, 7, rng)))
        sheet.strip(line, width_m * np.exp(0.15 * wavy(len(line), 3, rng)), water, rng.uniform(0.7, 1))


def railway(sheet: Sheet, rng: np.random.Generator) -> None:
    """Dark tracks on ballast, sometimes with a train."""
    line, ballast, count = arc(rng), shade_of(BALLASTS, rng), rng.choice([1, 1, 2, 2, 3, 6])
    sheet.strip(line, count * TRACK_SPACING_M + 1.5 * np.exp(0.5 * wavy(len(line), 2, rng)), ballast)
    rust = ballast * rng.uniform(0.5, 0.78) * (1.05, 0.97, 0.92)
    for track in range(count):
        rails = beside(line, (track - (count - 1) / 2) * TRACK_SPACING_M)
        sheet.strip(rails, 2.2, rust)
        if rng.random() < 0.15:
            wagons = resampled(rails, 20)[rng.integers(15, 30) :][: rng.integers(3, 15)]
            sheet.fill(boxes(wagons, sideways(wagons), (18, 2.6)), shade_of(PAVINGS, rng, 0.15))


def runway(sheet: Sheet, rng: np.random.Generator) -> None:
    """A straight strip far wider than a carriageway, with its broad marks."""
    line, width_m, colour = crossing(0, rng), rng.uniform(38, 60), shade_of(PAVINGS[:5], rng, 0.02)
    sheet.strip(line, width_m + 60, shade_of(GREENS + SOILS, rng), 0.9)
    sheet.strip(line, width_m, colour)
    sheet.strip(line, 12 * np.exp(0.2 * wavy(len(line), 20, rng)), colour * rng.uniform(0.6, 1))
    for offset_m, spacing_m, sides_m in ((0, 50, (30, 1)), (-11, 150, (25, 5)), (11, 150, (25, 5))):
        marks = resampled(beside(line, offset_m), spacing_m)
        sheet.fill(boxes(marks, sideways(marks), sides_m), (240, 240, 240))


def walls(sheet: Sheet, rng: np.random.Generator) -> None:
    """Walls, fences and pipes: too thin to drive on, with a line of shadow."""
    for _ in range(rng.integers(1, 5)):
        line = crossing(between(0.005, 0.1, rng), rng)[rng.integers(60, 130) :][: rng.integers(20, 120)]
        sheet.threads([line + 0.8], (25, 28, 32), rng.uniform(0.3, 0.8), int(rng.integers(1, 3)))
        sheet.threads([line], shade_of(PAVINGS[2:], rng), rng.uniform(0.5, 1))


# Each with its chance of being in a landscape.
DECOYS = ((runway, 0.015), (ditches, 0.2), (river, 0.2), (railway, 0.13), (walls, 0.2))
