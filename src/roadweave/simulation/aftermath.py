"""Floods, landslides, cloud and smoke, painted over a picture with a record of what covers each pixel."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.inference.covers import Cover
from roadweave.simulation.chance import between, shade_of
from roadweave.simulation.daylight import in_sunlight
from roadweave.simulation.ground import SANDS, SOILS, WATERS
from roadweave.simulation.texture import Pixels, blend, distance_px, rough_noise, smooth_noise, tinted

SILTY = [(165, 148, 115), (135, 115, 85), (110, 88, 62), (120, 78, 58), (125, 115, 98), (150, 135, 118), (98, 92, 68)]
MURKY = [(70, 68, 56), (58, 62, 52), (82, 78, 62), (66, 82, 54), (90, 95, 88), (48, 46, 40), (170, 175, 130)]
RUBBLE = [(125, 122, 118), (90, 82, 75), (165, 160, 150), (78, 62, 50)]
SMOKES = [(205, 205, 210), (165, 165, 172), (150, 160, 178), (180, 172, 162), (110, 112, 118)]
# The label of a pixel that is only partly covered, which training passes over.
UNSURE = 255


@dataclass(frozen=True)
class View:
    """Square ground at a metre a pixel: its colours, its roads from 0 to 1, what stands on it, and what covers it."""

    rgb: Pixels
    road: Pixels
    height_m: Pixels
    cover: NDArray[np.uint8]

    @property
    def size_px(self) -> int:
        """The length of a side."""
        return len(self.rgb)

    def under(self, picture: Pixels, opacity: Pixels, cover: Cover, unsure: tuple[float, float] = (0.3, 0.6)) -> "View":
        """With another picture laid on top. Between the `unsure` opacities, the label is neither old nor new."""
        labels = self.cover.copy()
        labels[opacity > unsure[0]] = UNSURE
        labels[opacity > unsure[1]] = cover
        return replace(self, rgb=blend(self.rgb, picture, opacity), cover=labels)

    def road_point(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """A random (column, row) position, on a road if there is one."""
        on_road = np.argwhere(self.road[::4, ::4] > 0.5)[:, ::-1] * 4.0
        return np.asarray(rng.choice(on_road) if len(on_road) else rng.uniform(0, self.size_px, 2))


def water_surface(size_px: int, rng: np.random.Generator) -> Pixels:
    """Water from glassy to glinting, with plumes of silt."""
    colour = shade_of(SILTY * 2 + MURKY * 2 + WATERS, rng)
    swell = smooth_noise(size_px, between(25, 200, rng), rng)
    texture = 1 + between(0.005, 0.06, rng) * swell + between(0.002, 0.025, rng) * rough_noise(size_px, rng)
    if rng.random() < 0.25:
        ripples = smooth_noise(size_px, between(1.1, 2.5, rng), rng)
        texture += between(0.015, 0.1, rng) * ripples * np.clip(swell * 0.4 + 0.7, 0, 1.5)
    water = tinted(texture, colour)
    if rng.random() < 0.3:
        plumes = np.clip(smooth_noise(size_px, between(40, 150, rng), rng) * between(0.3, 2, rng), 0, 1)
        water = blend(water, tinted(texture, shade_of(SILTY + MURKY, rng)), plumes * np.float32(0.7))
    return water


def flooded(view: View, rng: np.random.Generator) -> View:
    """Water up to a level. Roofs and crowns stand out of it, and roads may be causeways or channels."""
    size_px = view.size_px
    if rng.random() < 0.15:  # open country, or water deep enough to cover all but a few trees
        view = replace(view, height_m=view.height_m * (smooth_noise(size_px, 40, rng) > rng.uniform(0.5, 3)))
    level = smooth_noise(size_px, between(50, 350, rng), rng) + between(0.02, 0.25, rng) * rough_noise(size_px, rng)
    from_road_m, kind = distance_px(view.road > 0.5), rng.random()
    if kind < 0.3:
        raised = np.clip(smooth_noise(size_px, between(80, 300, rng), rng) + 0.7, 0, 1.5)
        level += between(1, 5, rng) * raised * np.clip(1 - from_road_m / rng.uniform(1.5, 7), 0, 1)
    elif kind < 0.5:
        level += between(0.3, 1.5, rng) * (np.minimum(from_road_m / between(8, 30, rng), 1) - 1)
    depth = np.float32(np.quantile(level[::8, ::8], min(1, rng.uniform(0.15, 1.4)))) - level
    opacity = np.clip(depth * between(4, 40, rng), 0, 1) * np.float32(min(1, rng.uniform(0.82, 1.4)))
    opacity *= np.clip(2.5 - view.height_m, 0, 1)
    water = water_surface(size_px, rng)
    if rng.random() < 0.7:
        water = blend(water, in_sunlight(water, view.height_m, rng), np.full_like(level, rng.uniform(0.2, 0.8)))
    return view.under(water, opacity, Cover.water)


def buried(view: View, rng: np.random.Generator) -> View:
    """A tongue of earth or rock across a road, streaked the way that it ran; or a sheet of mud."""
    size_px, angle = view.size_px, rng.uniform(0, 180)
    columns, rows = np.meshgrid(*(np.arange(size_px, dtype=np.float32) - np.float32(at) for at in view.road_point(rng)))
    cos, sin = np.float32(np.cos(np.radians(angle))), np.float32(np.sin(np.radians(angle)))
    along, across = columns * cos + rows * sin, rows * cos - columns * sin
    half_m, rough = between(7, 75, rng), rough_noise(size_px, rng)
    across += half_m * rng.uniform(0, 0.7) * smooth_noise(size_px, 3 * half_m, rng)
    inside = 1 - np.hypot(along / (half_m * between(1, 6, rng)), across / half_m) + between(0.04, 0.2, rng) * rough
    opacity = np.clip(inside * half_m / between(0.7, 4, rng), 0, 1)
    stretch = between(1, 12, rng)
    streaks = cv2.remap(rough, across, along / stretch, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    stones = smooth_noise(size_px, between(1.3, 4, rng), rng) * np.clip(rough[::-1] * 0.5 + 0.7, 0, 2)
    texture = 1 + between(0.03, 0.16, rng) * streaks + between(0.015, 0.16, rng) * stones
    earths = [tinted(texture, shade_of(SOILS * 2 + SANDS + RUBBLE * 2, rng)) for _ in "12"]
    earth = blend(earths[0], earths[1], np.clip(streaks.T * 0.25 + rng.uniform(-0.3, 0.4), 0, 1))
    view = view.under(earth, opacity, Cover.debris)
    return replace(view, height_m=view.height_m * (opacity < 0.5))


def clouded(view: View, rng: np.random.Generator) -> View:
    """Cloud and its shadow, or smoke: from a wisp to the whole picture."""
    size_px, is_smoke = view.size_px, rng.random() < 0.25
    shape = smooth_noise(size_px, between(30, 220, rng), rng) + between(0.1, 0.45, rng) * rough_noise(size_px, rng)
    shape = np.asarray(cv2.GaussianBlur(shape, (0, 0), between(2, 6, rng))) + np.float32(rng.uniform(-0.9, 2.2))
    opacity = np.clip(between(0.4, 1, rng) * shape if is_smoke else between(0.6, 6, rng) * shape, 0, 1)
    if rng.random() < 0.6:
        view = shaded(view, np.ascontiguousarray(opacity[::-1, ::-1]), rng)
    colour = shade_of(SMOKES, rng, 0.015) if is_smoke else rng.uniform(205, 275) * rng.normal(1, 0.012, 3)
    vapour = tinted(1 + between(0.005, 0.09, rng) * (shape.T - shape.mean()), colour)
    return view.under(vapour, opacity, Cover.cloud, (0.5, 0.75))


def shaded(view: View, shape: Pixels, rng: np.random.Generator) -> View:
    """Under a shadow, which hides the ground only if it is deep."""
    light = between(0.06, 0.55, rng)
    dark = view.rgb * np.float32(light) + (rng.uniform(4, 24) * np.array([0.8, 1, rng.uniform(1, 1.5)], np.float32))
    if light > 0.3:
        return replace(view, rgb=blend(view.rgb, dark.astype(np.float32), shape))
    return view.under(dark.astype(np.float32), shape, Cover.shadow, (0.5, 0.85))
