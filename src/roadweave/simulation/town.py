"""A small simulated town, whose true roads are known."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize
from shapely import affinity

from roadweave.geo.crs import WGS84, parse_crs, reproject
from roadweave.geo.curves import cubic_curves
from roadweave.imagery.files import OUTPUT_TAG, SIMULATED_IMAGERY
from roadweave.simulation.streets import Streets
from roadweave.simulation.texture import Pixels, blend, smooth_noise, tinted
from roadweave.simulation.traffic import Fleet, simulate

SIZE_M = 720
PIXEL_M = 0.5
SIZE_PX = round(SIZE_M / PIXEL_M)
# Open ocean, so that nobody takes it for a real place.
CRS = "EPSG:32625"
WEST, SOUTH = 500_000, 3_400_000
ROOFS = [(150, 85, 70), (95, 95, 100), (185, 180, 172), (120, 105, 92)]
# Real ground has texture at every scale, and the model is unreliable on ground that has none.
GRAINS_PX = (2, 5, 12, 40)
LAWN, ASPHALT, LEAVES = (112, 128, 84), (150, 150, 152), (58, 84, 52)
TREE_SPOTS = 25_000
SHADOW_OFFSET_M = (-1.8, 2.2)
# A lane through the wood inside the crescent, wholly under its trees. Its ends overshoot the streets that it joins.
HIDDEN_LANE = shapely.LineString(cubic_curves([(260, 360.5), (260, 270), (190, 250), (200, 153.5)], 40))
FLEET = Fleet(trips=400, routes=400, hubs=60, unevenness=0.3, shunned=0, interval_s=5, depots=1, shift_m=(3, -2))
TRACES_TITLE = "# Traces simulated by roadweave demo; no real vehicle drove them."


@dataclass(frozen=True)
class Town:
    """The picture as (rows, columns, 3), and in `CRS` the centrelines of the roads that it shows, and of one more."""

    rgb: NDArray[np.uint8]
    roads: shapely.Geometry
    hidden_lane: shapely.Geometry

    def write_image(self, path: Path) -> None:
        """Save the picture as a GeoTIFF."""
        transform = Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, SOUTH + SIZE_M)
        with rasterio.open(path, "w", "GTiff", SIZE_PX, SIZE_PX, 3, CRS, transform, "uint8", tiled=True) as file:
            file.write(np.moveaxis(self.rgb, -1, 0))
            file.update_tags(**{OUTPUT_TAG: SIMULATED_IMAGERY})

    def write_traces(self, path: Path, seed: int = 2) -> None:
        """Save a simulated fleet's fixes as CSV."""
        fixes, _ = simulate(Streets.from_lines([self.roads, self.hidden_lane]), FLEET, np.random.default_rng(seed))
        lon_lat = reproject(fixes.xy, parse_crs(CRS), WGS84)
        header = f"{TRACES_TITLE}\ntrip_id,seconds,lon,lat"
        np.savetxt(path, np.c_[fixes.trip, fixes.time_s, lon_lat], "%d,%d,%.6f,%.6f", header=header, comments="")


def is_our_traces(path: Path) -> bool:
    """Whether `write_traces` wrote a file."""
    with path.open("rb") as file:
        return file.read(len(TRACES_TITLE)) == TRACES_TITLE.encode()


def _street_plan() -> shapely.Geometry:
    """A grid of blocks, a roundabout, a crescent, closes and a country lane, in metres from the corner."""
    roundabout = shapely.Point(450, 360).buffer(22)
    streets = [
        shapely.LineString([(0, 360), (SIZE_M, 360)]),
        shapely.LineString([(450, 0), (450, SIZE_M)]),
        shapely.LineString([(90, 360), (90, 630), (450, 630)]),
        shapely.LineString([(90, 495), (450, 495)]),
        *(shapely.LineString([(x, 360), (x, 630)]) for x in (205, 320)),
        shapely.LineString(cubic_curves([(90, 360), (90, 90), (320, 80), (320, 360)], 40)),
        shapely.LineString([(450, 200), (560, 200), (620, 160)]),
        shapely.LineString([(600, 360), (600, 270)]),
        shapely.LineString(cubic_curves([(450, 495), (600, 495), (560, 660), (SIZE_M, 640)], 40)),
    ]
    return shapely.union_all([shapely.union_all(streets).difference(roundabout), roundabout.exterior])


def _houses(roads: shapely.Geometry, rng: np.random.Generator) -> list[shapely.Geometry]:
    houses: list[shapely.Geometry] = []
    for frontage in shapely.get_parts(roads.buffer(21).boundary):
        for along_m in np.arange(0, frontage.length - 20, 26):
            here, ahead = frontage.interpolate(along_m), frontage.interpolate(along_m + 1)
            house = shapely.box(-rng.uniform(5, 8), -rng.uniform(4, 5), rng.uniform(5, 8), rng.uniform(4, 5))
            house = affinity.rotate(house, np.arctan2(ahead.y - here.y, ahead.x - here.x), use_radians=True)
            if rng.random() < 0.8 and here.distance(HIDDEN_LANE) > 14:
                houses.append(affinity.translate(house, here.x, here.y))
    return houses


def _trees(roads: shapely.Geometry, houses: list[shapely.Geometry], rng: np.random.Generator) -> NDArray[np.object_]:
    """Woods away from the streets, and a few trees near enough to hang over them."""
    spots = shapely.points(rng.uniform(0, SIZE_M, (TREE_SPOTS, 2)))
    from_road_m = shapely.distance(roads, spots)
    is_open = (from_road_m < 45) & (shapely.distance(HIDDEN_LANE, spots) > 25)
    planted = rng.random(len(spots)) < np.select([from_road_m < 6, is_open], [0, 0.15], 1)
    planted[shapely.STRtree(spots).query(houses, "dwithin", 4)[1]] = False
    return shapely.buffer(spots[planted], rng.uniform(3, 6.5, planted.sum()), quad_segs=3)


def draw_town(seed: int = 0) -> Town:
    """Draw lawns, streets, houses, trees and their shadows."""
    rng = np.random.default_rng(seed)
    roads = _street_plan()
    houses = _houses(roads, rng)
    trees = _trees(roads, houses, rng)

    def surface(colour: tuple[int, int, int], roughness: float) -> Pixels:
        shade = 1 + roughness * np.sum([smooth_noise(SIZE_PX, grain_px, rng) for grain_px in GRAINS_PX], axis=0)
        return tinted(shade, colour)

    def cover(shapes: "list[shapely.Geometry] | NDArray[np.object_]", shift_m: tuple[float, float] = (0, 0)) -> Pixels:
        transform = Affine(PIXEL_M, 0, -shift_m[0], 0, -PIXEL_M, SIZE_M - shift_m[1])
        hard = rasterize(shapes, (SIZE_PX, SIZE_PX), transform=transform, dtype="float32")
        return np.asarray(cv2.GaussianBlur(hard, (3, 3), 0), np.float32)

    picture = blend(surface(LAWN, 0.06), surface(ASPHALT, 0.015), cover([roads.buffer(3.8)]))
    picture *= 1 - 0.5 * cover([*houses, *trees], SHADOW_OFFSET_M)[..., None]
    for index, colour in enumerate(ROOFS):
        picture = blend(picture, surface(colour, 0.03), cover(houses[index :: len(ROOFS)]))
    picture = blend(picture, surface(LEAVES, 0.09), cover(trees))
    placed = (affinity.translate(lines, WEST, SOUTH) for lines in (roads, HIDDEN_LANE))
    return Town(np.asarray(cv2.convertScaleAbs(picture), np.uint8), *placed)
