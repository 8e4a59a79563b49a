"""A simulated city as a satellite sees it, with zones, their trips, and labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from scipy.spatial import KDTree

from roadweave.geo.grid import Window
from roadweave.imagery.files import OUTPUT_TAG, SIMULATED_IMAGERY
from roadweave.simulation.texture import smooth_noise
from roadweave.simulation.town import CRS, SOUTH, WEST

PIXEL_M = 10
USES = np.array(["residential", "mixed", "working"])
COVERS = np.array(["urban", "vegetation", "water"])
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2", "rededge1", "rededge2", "rededge3", "narrow")
# By cover and band, in ten-thousandths.
REFLECTANCE = np.array([
    [1100, 1250, 1350, 1950, 2100, 1800, 1500, 1700, 1850, 1950],
    [450, 750, 550, 3100, 1800, 950, 1100, 2400, 2900, 3200],
    [650, 620, 450, 330, 200, 150, 420, 380, 350, 320],
], np.float32)  # fmt: skip
LABEL_PX = 4
FILES = ("image.tif", "zones.geojson", "demand.csv", "zone-labels.csv", "cover-labels.geojson")


@dataclass(frozen=True)
class Districts:
    """The truth, from which every input is drawn."""

    # Positions in COVERS.
    cover: NDArray[np.uint8]
    # With `zone_id` and the true `label`.
    zones: gpd.GeoDataFrame
    seed: int

    @property
    def transform(self) -> Affine:
        """Of the image."""
        return Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, SOUTH + len(self.cover) * PIXEL_M)

    def trips(self) -> pd.DataFrame:
        """A week as `time`, `origin`, `destination` and `trips`. People go to work at about 8, and home at about 18."""
        rng, count = np.random.default_rng(self.seed), 400 * len(self.zones)
        jobs = self.zones.label.map(dict(zip(USES, (0.2, 0.5, 0.8), strict=True))) + rng.normal(
            0, 0.05, len(self.zones)
        )
        size, jobs = rng.lognormal(0, 0.4, len(jobs)), jobs.to_numpy().clip(0.02, 0.98)
        home, work, here, there = (
            rng.choice(self.zones.zone_id, count, p=weight / weight.sum())
            for weight in (size * (1 - jobs), size * jobs, size, size)
        )
        hours = [rng.integers(0, days, count) * 24 + rng.normal(*peak, count) % 24 for days, peak in
                 ((5, (8, 1.2)), (5, (18, 1.5)), (7, (14, 4.5)))]  # fmt: skip
        time = pd.Timestamp("2024-05-06") + pd.to_timedelta(np.concatenate(hours).astype(int), "h")
        rows = pd.DataFrame({"time": time, "origin": np.r_[home, work, here], "destination": np.r_[work, home, there]})
        return rows.groupby(list(rows)).size().reset_index(name="trips")

    def cover_labels(self, count: int, seed: int) -> gpd.GeoDataFrame:
        """Up to so many small squares of each cover."""
        rng = np.random.default_rng(seed)
        top, left = rng.integers(0, len(self.cover) - LABEL_PX, (2, 40 * count))
        seen = np.array([self.cover[top + y, left + x] for y in range(LABEL_PX) for x in range(LABEL_PX)])
        boxes = shapely.box(*self.transform @ (left, top + LABEL_PX), *self.transform @ (left + LABEL_PX, top))
        squares = gpd.GeoDataFrame({"label": COVERS[seen[0]]}, geometry=boxes, crs=CRS)[(seen == seen[0]).all(0)]
        return squares.groupby("label").head(count).reset_index(drop=True)

    def write_image(self, path: Path, band_count: int = 4) -> None:
        """Homes and offices look alike. Gardens and bare fields make single pixels mislead."""
        size = len(self.cover)
        layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
        with rasterio.open(path, "w", "GTiff", size, size, band_count, CRS, self.transform, "uint16", **layout) as file:
            file.descriptions = BANDS[:band_count]
            file.update_tags(**{OUTPUT_TAG: SIMULATED_IMAGERY})
            for window, planes in self._pictures(band_count):
                file.write(planes, window=window.ranges)

    def _pictures(self, band_count: int) -> Iterator[tuple[Window, NDArray[np.uint16]]]:
        rng, whole = np.random.default_rng(self.seed), Window(0, 0, *self.cover.shape)
        for window in whole.cut_by(1024):
            cover, (rows, columns) = self.cover[window.within(whole)], window.shape
            mixed, shade = (smooth_noise(max(rows, columns), 1.5, rng)[:rows, :columns] for _ in range(2))
            share = (0.25 + 0.25 * mixed).clip(0, 1)[..., None]
            own, other = (REFLECTANCE[order, :band_count].take(cover, axis=0) for order in ([0, 1, 2], [1, 0, 2]))
            picture = (own + share * (other - own)) * (1 + 0.15 * shade[..., None])
            picture += 60 * rng.standard_normal(picture.shape, np.float32)
            yield window, np.moveaxis(picture, -1, 0).clip(1, 10_000).astype(np.uint16)

    def write_inputs(self, folder: Path, band_count: int = 4) -> None:
        """FILES, with half of each use's zones labelled."""
        image, zones, demand, zone_labels, cover_labels = (folder / name for name in FILES)
        self.write_image(image, band_count)
        self.zones.drop(columns="label").to_file(zones)
        self.trips().to_csv(demand, index=False)
        labels = pd.DataFrame(self.zones[["zone_id", "label"]])
        labels[labels.groupby("label").cumcount() % 2 == 0].to_csv(zone_labels, index=False)
        self.cover_labels(2 * len(self.zones), self.seed).to_file(cover_labels)


def draw_districts(size_px: int = 256, zone_count: int = 36, seed: int = 0) -> Districts:
    """Parks and lakes, and zones that leave a margin of the image free."""
    rng, side_m = np.random.default_rng(seed), size_px * PIXEL_M
    green, wet = smooth_noise(size_px, 20, rng), smooth_noise(size_px, 50, rng)
    cover = np.select([wet > np.quantile(wet[::8, ::8], 0.88), green > 0.6], np.array([2, 1], np.uint8), np.uint8(0))
    centres = rng.uniform(0.08, 0.92, (4 * zone_count, 2)) * side_m + (WEST, SOUTH)
    # The most isolated points make zones of like size.
    centres = centres[np.argsort(-KDTree(centres).query(centres, 2)[0][:, 1])[:zone_count]].round()
    town = shapely.box(WEST, SOUTH, WEST + side_m, SOUTH + side_m).buffer(-0.06 * side_m)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=town))
    columns = {"zone_id": np.arange(zone_count) + 1, "label": USES[rng.permutation(zone_count) % len(USES)]}
    zones = gpd.GeoDataFrame(columns, geometry=shapely.intersection(cells, town), crs=CRS)
    return Districts(np.asarray(cover, np.uint8), zones, seed)
