"""Simulated overhead pictures of places that the labelled imagery lacks, with their true roads."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Points
from roadweave.simulation import plans
from roadweave.simulation.buildings import District, build, rear_walls
from roadweave.simulation.chance import between, shade_of
from roadweave.simulation.daylight import grow_trees, in_sunlight
from roadweave.simulation.decoys import DECOYS, canals_beside
from roadweave.simulation.ground import CLIMATES, farmed, parcels, recoloured, roughened, wild_ground
from roadweave.simulation.plans import Road
from roadweave.simulation.sheet import SIZE_M, Sheet
from roadweave.simulation.streets import Streets
from roadweave.simulation.surfaces import paint_paving, paint_tracks
from roadweave.simulation.texture import Pixels, distance_px, rough_noise, smooth_noise

# Every road is labelled this wide, as in the Massachusetts masks, whatever its own width.
LABEL_WIDTH_M = 7.0
KINDS = {"country": 0.52, "suburb": 0.16, "city": 0.19, "old town": 0.13}


@dataclass(frozen=True)
class Landscape:
    """At a metre a pixel: the picture, the road label from 0 to 255, and each road's width along its middle."""

    rgb: Pixels
    road: NDArray[np.uint8]
    width_m: Pixels
    # Of roofs, decks and crowns, and where it is a crown.
    height_m: Pixels
    leafy: NDArray[np.bool_]


def draw_landscape(
    real: tuple[Pixels, NDArray[np.uint8]] | None, layout: Streets | None, rng: np.random.Generator
) -> Landscape:
    """Paint on made-up ground, or on a `real` picture, whose labelled roads stay. A `layout` may lend its roads."""
    kind, climate = str(rng.choice(list(KINDS), p=list(KINDS.values()))), CLIMATES[rng.integers(len(CLIMATES))]
    is_real = real is not None and rng.random() < (0.45 if kind == "country" else 0.3 * (real[1].mean() < 3))
    if real and is_real:
        picture, real_road = real
        if rng.random() < 0.75:
            picture = recoloured(picture, shade_of(climate, rng), rng)
    else:
        picture, real_road = wild_ground(climate, rng), np.zeros((SIZE_M, SIZE_M), np.uint8)
    roads, district = _plan(kind, layout, rng)
    label, paving = _strips(roads, LABEL_WIDTH_M), _strips(roads)
    planted = np.zeros((SIZE_M, SIZE_M), np.float32)
    if kind == "country" and not real_road.any() and rng.random() < (0.45 if is_real else 0.8):
        picture, planted = farmed(picture, parcels(label, rng), climate, rng)
    if real and not real[1].any() and not is_real:
        picture = roughened(picture, real[0], rng)

    decoys = Sheet()
    for draw, chance in DECOYS:
        if rng.random() < chance * (1 if kind == "country" else 0.6):
            draw(decoys, rng)
    if kind == "country" and rng.random() < 0.25:
        canals_beside([road for road in roads if rng.random() < 0.4], decoys, rng)
    # Real roads cross them on bridges.
    picture = decoys.laid_on(
        picture, 1 + between(0.01, 0.1, rng) * rough_noise(SIZE_M, rng), np.divide(~real_road, 255, dtype=np.float32)
    )
    taken = (paving > 127) | (real_road > 0) | (decoys.averaged()[..., 3] > 230)
    clear_m = distance_px(taken)

    picture, roofs, height_m = build(picture, roads, clear_m, district, climate, rng)
    if kind != "country" and rng.random() < 0.65:
        picture = rear_walls(picture, clear_m, rng)
    picture = paint_tracks(picture, [road for road in roads if not road.paved], rng)
    busy = rng.uniform(0, 0.9) if kind in ("city", "old town") else rng.uniform(0, 0.15)
    picture = paint_paving(picture, [road for road in roads if road.paved and not road.highway], busy, rng)
    picture = roofs.laid_on(picture, 1 + between(0.01, 0.08, rng) * rough_noise(SIZE_M, rng))
    if highways := [road for road in roads if road.highway]:
        picture, height_m = paint_paving(picture, highways, 0, rng), np.maximum(height_m, _deck_heights(highways))
    crown_m = between(1.5, 6.5, rng)
    planted += _tree_chance(clear_m, crown_m, 0.3 if is_real else 1, rng)
    planted *= (clear_m > 0.3 * crown_m) & (height_m < 1)
    if highways:
        planted *= _strips(highways, highways[-1].width_m + 3 * crown_m) == 0
    picture, top_m = grow_trees(picture, height_m, planted, crown_m, rng)
    lit = in_sunlight(picture, top_m, rng)
    return Landscape(lit, np.maximum(label, real_road), _widths(roads), top_m, top_m > height_m + 1.5)


def draw_viaduct(picture: Pixels, road: NDArray[np.uint8], rng: np.random.Generator) -> Landscape:
    """An elevated highway over a real picture, whose labelled roads pass under it."""
    highways = plans.with_highway([], rng, elevated=True)
    height_m, label = _deck_heights(highways), np.maximum(_strips(highways, LABEL_WIDTH_M), road)
    picture = in_sunlight(paint_paving(picture, highways, 0, rng), height_m, rng)
    return Landscape(picture, label, _widths(highways), height_m, np.zeros(road.shape, bool))


def _plan(kind: str, layout: Streets | None, rng: np.random.Generator) -> tuple[list[Road], District]:
    def some(*ranges: tuple[float, float]) -> list[float]:
        return [between(low, high, rng) for low, high in ranges]

    def borrowed_or(lines: list[Points], share: float) -> list[Points]:
        return plans.part_of(layout, rng) if layout and rng.random() < share else lines

    if kind == "country":
        lines = plans.country_lanes(rng) if rng.random() < 0.75 else plans.blocks((120, 450), between(1, 25, rng), rng)
        roads = plans.surfaced(borrowed_or(lines, 0.25), (2.8, 6.5), rng.choice([0, 0.2, 0.5, 0.9]), rng)
        plot_m, filled, depth_m, setback_m, settled = some((11, 35), (0.35, 0.7), (6, 12), (2, 12), (0.01, 0.6))
        district = District(plot_m, filled, depth_m, setback_m, int(rng.integers(1, 4)), 4, settled, 0.08)
    elif kind == "suburb":
        lines = borrowed_or(plans.blocks((60, 200), between(1, 40, rng), rng), 0.35)
        roads = plans.surfaced(lines, (4, 12), rng.choice([0.1, 0.8, 1, 1]), rng)
        plot_m, filled, depth_m, setback_m, settled = some((12, 45), (0.5, 0.85), (9, 20), (3, 15), (0.6, 1.5))
        district = District(plot_m, filled, depth_m, setback_m, int(rng.integers(1, 3)), 5, settled, 0.2)
    elif kind == "city":
        roads = plans.surfaced(plans.blocks((60, 190), between(0.2, 10, rng), rng), (7, 20), 1, rng)
        plot_m, depth_m, setback_m, height_m, industry = some((7, 30), (11, 26), (2, 6), (5, 22), (0.1, 2))
        district = District(
            plot_m, rng.uniform(0.8, 1), depth_m, setback_m, 3, height_m, rng.uniform(0.8, 1.5), industry
        )
    else:
        roads = plans.surfaced(
            plans.blocks((35, 110), between(3, 30, rng), rng), (3.5, 7.5), rng.choice([0.1, 1, 1]), rng
        )
        plot_m, depth_m, setback_m, height_m = some((7, 16), (7, 15), (0.7, 2.5), (3.5, 13))
        district = District(plot_m, rng.uniform(0.75, 1), depth_m, setback_m, 4, height_m, rng.uniform(0.7, 1.5), 0.15)
    if roads and rng.random() < (0.08 if kind == "country" else 0.45):
        roads = plans.with_avenue(roads, rng)
    for chance in {"country": (0.1,), "city": (0.55, 0.12)}.get(kind, (0.25,)):
        if rng.random() < chance:
            roads = plans.with_highway(roads, rng, elevated=rng.random() < (0.15 if kind == "country" else 0.5))
    return roads, district


def _tree_chance(clear_m: Pixels, crown_m: float, wooded: float, rng: np.random.Generator) -> Pixels:
    """Lone trees or scrub, woods, and trees along the roads."""
    woods = smooth_noise(SIZE_M, between(30, 200, rng), rng) > rng.uniform(-1, 2.5) / wooded**0.5 + 1 - wooded
    avenues = (clear_m < crown_m + 3) & (smooth_noise(SIZE_M, 40, rng) > rng.uniform(-1, 2))
    cover = between(0.003, 0.25, rng) + woods * between(0.4, 2.5, rng) + avenues * between(0.1, 1, rng)
    return np.asarray(cover / (np.pi * crown_m**2), np.float32)


def _strips(roads: list[Road], width_m: float | None = None) -> NDArray[np.uint8]:
    """255 on the roads, drawn at one width or else at their own."""
    sheet = Sheet(1)
    for road in roads:
        sheet.strip(road.line, width_m or road.width_m, (255,))
    return sheet.averaged()


def _deck_heights(highways: list[Road]) -> Pixels:
    sheet = Sheet(1)
    for road in highways:
        sheet.strip(road.line, road.width_m + 1, (road.height_m,))
    return sheet.averaged().astype(np.float32)


def _widths(roads: list[Road]) -> Pixels:
    width_m = np.zeros((SIZE_M, SIZE_M), np.float32)
    for road in sorted(roads, key=lambda road: road.width_m):
        cv2.polylines(width_m, [road.line.astype(np.int32)], False, (road.width_m,), 4)
    return width_m
