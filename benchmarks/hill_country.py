"""Simulated hill country for validation. It shares no code, palette or method with the landscapes that train the model.

The terrain is filtered noise, the roads are its cheapest paths, and the fields are Voronoi cells.
"""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial import KDTree
from skimage.color import hsv2rgb
from skimage.graph import MCP_Geometric

SIZE_PX, PIXEL_M = 1600, 0.5
# Routes are found on cells of this many pixels.
CELL_PX = 8

Plane = NDArray[np.float64]


def _fractal(size_px: int, slope: float, rng: np.random.Generator) -> Plane:
    frequency = np.hypot(np.fft.fftfreq(size_px)[:, None], np.fft.rfftfreq(size_px)) + 2 / size_px
    noise = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(size_px, size_px))) / frequency**slope)
    return np.asarray((noise - noise.mean()) / noise.std())


def _cheapest(cost: Plane, starts: NDArray[np.int64], end: NDArray[np.int64]) -> Plane:
    """A smoothed path as (column, row) pixels."""
    search = MCP_Geometric(cost)
    search.find_costs(starts, [end])
    cells = np.array(search.traceback(tuple(end)), float)
    padded = np.pad(cells, ((12, 12), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray((gaussian_filter1d(padded, 2.5, axis=0)[12:-12, ::-1] + 0.5) * CELL_PX)


def _near(lines: list[Plane]) -> Plane:
    """The distance to some lines in metres."""
    canvas = np.ones((SIZE_PX, SIZE_PX), np.uint8)
    cv2.polylines(canvas, [line.astype(np.int32) for line in lines], False, (0,))
    return np.asarray(cv2.distanceTransform(canvas, cv2.DIST_L2, 5) * PIXEL_M)


def draw(seed: int) -> tuple[NDArray[np.uint8], list[shapely.LineString], float]:
    """The picture, its roads in pixels, and their width in metres."""
    rng, cells = np.random.default_rng(seed), SIZE_PX // CELL_PX
    terrain = _fractal(cells, 2.2, rng)
    cost = 1 + 15 * np.hypot(*np.gradient(gaussian_filter(terrain, 3)))
    roads = [_cheapest(cost, np.array([[0, rng.integers(cells)]]), np.array([cells - 1, rng.integers(cells)]))]
    while len(roads) < 7:
        end, built = rng.integers(cells, size=2), np.vstack(roads)
        if KDTree(built).query(end[::-1] * CELL_PX)[0] * PIXEL_M > 80:
            branch = _cheapest(cost, (built[:, ::-1] // CELL_PX).astype(int), end)
            branch[0] = built[KDTree(built).query(branch[0])[1]]
            roads.append(branch)
    stream = _cheapest(np.exp(2 * terrain + _fractal(cells, 1.2, rng)), np.array([[90, 0]]), np.array([110, cells - 1]))
    road_m, stream_m = _near(roads), _near([stream])
    grain, mottle = _fractal(SIZE_PX, 0.9, rng), _fractal(SIZE_PX, 1.6, rng)

    def colours(hues: tuple[float, float], values: tuple[float, float], count: int = 1) -> Plane:
        return np.asarray(hsv2rgb(np.c_[tuple(rng.uniform(*span, count) for span in (hues, (0.15, 0.45), values))]))

    def cover(opacity: Plane, colour: Plane, roughness: float) -> None:
        picture[:] += np.clip(opacity, 0, 1)[..., None] * (colour * (1 + roughness * grain[..., None]) - picture)

    sites = rng.uniform(0, SIZE_PX, (rng.integers(30, 400), 2))
    apart_px, field = KDTree(sites).query(np.indices((SIZE_PX, SIZE_PX)).T, k=2, p=rng.choice([1, 2]))
    picture = colours((0.07, rng.uniform(0.14, 0.33)), (0.33, 0.58), len(sites))[field[..., 0]]
    picture *= (1 + 0.06 * grain + 0.06 * mottle)[..., None]
    cover(0.6 - np.ptp(apart_px, axis=-1) / 7, colours((0.08, 0.25), (0.25, 0.65)), 0.1)
    cover(rng.uniform(2, 5) + mottle - stream_m, colours((0.1, 0.45), (0.2, 0.45)), 0.02)
    width_m = rng.uniform(2.8, 6)
    surface = np.clip(width_m / 2 + 0.5 + 0.3 * grain - road_m, 0, 1) * np.clip(0.75 + 0.15 * mottle, 0.3, 1)
    cover(surface, colours((0.04, 0.12), (0.58, 0.8)), 0.04)
    roofs = np.zeros((SIZE_PX, SIZE_PX), np.uint8)
    for row, column in rng.permutation(np.argwhere((road_m > 10) & (road_m < 30) & (mottle > 0.6)))[:90]:
        roof = cv2.boxPoints(((float(column), float(row)), rng.uniform(10, 24, 2).tolist(), rng.uniform(0, 90)))
        cv2.fillConvexPoly(roofs, roof.astype(np.int32), (int(rng.integers(90, 250)),))
    crowns = gaussian_filter(rng.normal(size=road_m.shape), 4)
    woods = crowns / crowns.std() + _fractal(SIZE_PX, 1.7, rng) - rng.uniform(0.3, 1.8) - 2 * np.exp(-road_m / 3)
    picture *= 1 - 0.5 * np.roll((woods > 0) | (roofs > 0), (4, 3), (0, 1))[..., None]
    cover(roofs * 1.0, roofs[..., None] / 255 * np.ones(3), 0.03)
    cover(woods * 4, colours((0.22, 0.36), (0.22, 0.36)) * (1 + 12 * np.gradient(crowns)[0][..., None]), 0.15)
    rgb = cv2.convertScaleAbs(gaussian_filter(picture.clip(0), (0.7, 0.7, 0)), alpha=255)
    return np.asarray(rgb, np.uint8), [shapely.LineString(road) for road in roads], width_m
