"""Where a simulated landscape's roads run, and how they are built."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray

from roadweave.geo.grid import Points
from roadweave.simulation.chance import between, shade_of, wavy
from roadweave.simulation.sheet import LINE_STEP_M, SIZE_M, beside, resampled, sideways
from roadweave.simulation.streets import Streets, grid_lines

# Red, tan, pale and brown earth, and gravel.
EARTHS = [(172, 112, 82), (190, 160, 120), (220, 200, 170), (150, 120, 95), (165, 158, 148), (200, 175, 145)]
# From fresh asphalt to new concrete.
PAVINGS = [(48, 48, 53), (80, 80, 86), (115, 115, 118), (145, 143, 140), (178, 174, 166), (210, 206, 196)]
# Roads run on past the edge, and are dropped if shorter than this.
MARGIN_M = 40
MIN_ROAD_M = 12


@dataclass(frozen=True)
class Road:
    """One carriageway."""

    line: Points
    width_m: float
    colour: NDArray[np.float64]
    paved: bool
    # Highways and their ramps have no frontage, and lie over the other roads.
    highway: bool = False
    height_m: float = 0


def wandering(start: Points, heading: float, length_m: float, bend: float, rng: np.random.Generator) -> Points:
    """A line whose heading swings by about `bend` radians, over tens to hundreds of metres."""
    count = int(length_m / LINE_STEP_M) + 2
    headings = heading + bend * wavy(count, between(40, 200, rng) / LINE_STEP_M, rng)
    return np.asarray(start + np.cumsum(np.c_[np.cos(headings), np.sin(headings)], axis=0) * LINE_STEP_M)


def crossing(bend: float, rng: np.random.Generator) -> Points:
    """A line from edge to edge that passes near the middle."""
    heading = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    line = wandering(np.zeros(2), heading, 2.2 * SIZE_M, bend, rng)
    return np.asarray(line - line[len(line) // 2] + rng.uniform(0.2, 0.8, 2) * SIZE_M)


def arc(rng: np.random.Generator) -> Points:
    """A crossing as gentle as a highway's or a railway's."""
    line = crossing(0, rng)
    return resampled(beside(line, np.linspace(-1, 1, len(line)) ** 2 * rng.uniform(-1, 1) ** 3 * 450))


def country_lanes(rng: np.random.Generator) -> list[Points]:
    """One or two through roads, with lanes that branch off them and off each other."""
    bend = between(0.03, 0.7, rng)
    lines = [crossing(bend, rng) for _ in range(rng.integers(1, 3))]
    for _ in range(rng.integers(1, 10)):
        parent = lines[rng.integers(len(lines))]
        at = np.argmin(np.abs(parent - rng.uniform(0, SIZE_M, 2)).sum(1))
        normal = sideways(parent)[at] * rng.choice([-1, 1])
        heading = np.arctan2(normal[1], normal[0]) + rng.normal(0, between(0.03, 0.6, rng))
        lane = wandering(parent[at], heading, between(60, 500, rng), bend * rng.uniform(0.2, 1.3), rng)
        lines.append(np.vstack([parent[at], lane]))
    return lines


def blocks(block_range_m: tuple[float, float], crooked: float, rng: np.random.Generator) -> list[Points]:
    """A street grid, bent by about `crooked` metres."""
    lines = [resampled(line) - MARGIN_M for line in grid_lines(SIZE_M + 2 * MARGIN_M, block_range_m, rng)]
    waves, phases = rng.normal(0, 1 / 90, (2, 6)), rng.uniform(0, 2 * np.pi, 6)
    pushes_m = rng.normal(0, crooked / 2, (6, 2))
    return [line + np.sin(line @ waves + phases) @ pushes_m for line in lines]


def part_of(layout: Streets, rng: np.random.Generator) -> list[Points]:
    """A real layout's roads, scaled and centred near one of them."""
    centre, scale = layout.xy[rng.integers(len(layout.xy))], rng.uniform(0.65, 1.3)
    shift = rng.uniform(0.3, 0.7, 2) * SIZE_M
    return _lines_of(shapely.transform(layout.chains.lines(), lambda xy: (xy - centre) * scale + shift))


def surfaced(
    lines: list[Points], width_range_m: tuple[float, float], paved_share: float, rng: np.random.Generator
) -> list[Road]:
    """Roads that mostly share the district's width and materials."""
    usual_m, earth, paving = between(*width_range_m, rng), shade_of(EARTHS, rng), shade_of(PAVINGS, rng, 0.02)
    roads = []
    for line in _lines_of(np.array([shapely.LineString(line) for line in lines], object)):
        paved = bool(rng.random() < paved_share)
        colour = paving if paved else earth
        if rng.random() < 0.15:
            colour = shade_of(PAVINGS if paved else EARTHS, rng, 0.02)
        width_m = max(2.5, usual_m * np.exp(rng.normal(0, 0.18)))
        roads.append(Road(line, width_m, colour * rng.uniform(0.9, 1.1), paved))
    return roads


def with_avenue(roads: list[Road], rng: np.random.Generator) -> list[Road]:
    """Widen one long road, or divide it into two carriageways."""
    index = max(range(len(roads)), key=lambda index: len(roads[index].line) * rng.uniform(0.5, 1))
    road, others = replace(roads[index], colour=shade_of(PAVINGS, rng, 0.02), paved=True), roads[:index]
    if rng.random() < 0.45:
        return [*others, *roads[index + 1 :], replace(road, width_m=rng.uniform(10, 27))]
    width_m = rng.uniform(7, 14)
    offset_m = (width_m + between(2, 10, rng)) / 2
    halves = [replace(road, line=beside(road.line, side * offset_m), width_m=width_m) for side in (-1, 1)]
    return [*others, *roads[index + 1 :], *halves]


def with_highway(roads: list[Road], rng: np.random.Generator, *, elevated: bool) -> list[Road]:
    """Add two carriageways and their ramps. Roads pass under a viaduct; at ground level most of them stop short."""
    centre, width_m, colour = arc(rng), between(8, 23, rng), shade_of([*PAVINGS, *PAVINGS[-2:]], rng, 0.02)
    offset_m = (width_m + between(0.6, 16, rng)) / 2
    lines = [beside(centre, side * offset_m) for side in (-1, 1)]
    height_m = between(5, 16, rng) if elevated else rng.choice([0, 0, 5])
    highway = [Road(line, width_m, colour * rng.uniform(0.94, 1.06), True, True, height_m) for line in lines]
    for _ in range(rng.integers(6)):
        side, first = rng.integers(2), rng.integers(len(centre) // 3, 2 * len(centre) // 3)
        stretch = lines[side][first :: rng.choice([-1, 1])][: rng.integers(45, 120)]
        # A ramp leaves from the outer lane, and may keep alongside for most of its length.
        away_m = np.linspace(0, 1, len(stretch)) ** rng.uniform(1.2, 3) * between(20, 260, rng)
        away_m += np.linspace(0, 6, len(stretch)).clip(0, 1) * width_m * rng.uniform(0, 0.6)
        outwards = np.sign(sideways(stretch)[0] @ (lines[side][first] - centre[first]))
        ramp = resampled(beside(stretch, away_m * outwards))
        highway.append(replace(highway[side], line=ramp, width_m=width_m / 4 + 4, height_m=height_m * 0.6))
    reserve_m = offset_m + width_m / 2 + (rng.uniform(3, 8) if elevated else rng.uniform(8, 30))
    reserve, kept = shapely.LineString(centre[::4]).buffer(reserve_m), []
    for road in roads:
        line = shapely.LineString(road.line)
        passes = line.intersection(reserve).length < 4 * reserve_m and (elevated or rng.random() < 0.35)
        parts = [road.line] if passes or road.highway else _lines_of(np.array([line.difference(reserve)]))
        kept += [replace(road, line=part) for part in parts]
    if roads and not elevated:
        frontage = [beside(centre, side * reserve_m) for side in (-1, 1) if rng.random() < 0.35]
        kept += [replace(roads[0], line=line) for line in frontage]
    return kept + highway[::-1]


def _lines_of(geometries: NDArray[np.object_]) -> list[Points]:
    parts = shapely.get_parts(shapely.clip_by_rect(geometries, *[-MARGIN_M] * 2, *[SIZE_M + MARGIN_M] * 2))
    return [resampled(shapely.get_coordinates(part)) for part in parts[shapely.length(parts) > MIN_ROAD_M]]
