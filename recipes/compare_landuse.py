"""Print the table of the six land-use methods that docs/landuse.md holds: python recipes/compare_landuse.py DATA."""

import argparse
import logging
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.features import shapes

import roadweave
from roadweave.land.choice import BASELINES, FUSED

DEMAND = {"san_francisco": "ridehail_hourly.csv", "new_york": "od_taxi.parquet"}
COVERS = {1: "urban", 2: "vegetation", 3: "water"}
BLOCK_PX = 8


def split_labels(city: Path, seed: int) -> dict[str, pd.DataFrame]:
    """Half of each use's zones and a quarter of the ground's blocks to learn from, and the rest to test on."""
    rng = np.random.default_rng(seed)
    zones = (
        pd.read_csv(city / "landuse_truth.csv", usecols=["zone_id", "label"]).dropna().sample(frac=1, random_state=rng)
    )
    is_taught = zones.groupby("label").cumcount() % 2 == 0
    with rasterio.open(city / "landcover_truth.tif") as file:
        cover, transform, crs = file.read(1), file.transform, file.crs
    rows, columns = np.indices(cover.shape) // BLOCK_PX
    in_taught_block = (rows + 2 * columns) % 4 == rng.integers(4)

    def polygons(chosen: np.ndarray) -> gpd.GeoDataFrame:
        found = shapes(cover, chosen & (cover > 0), transform=transform)
        rows = [(COVERS[int(value)], shapely.geometry.shape(shape)) for shape, value in found]
        return gpd.GeoDataFrame(rows, columns=["label", "geometry"], crs=crs)

    return {
        "zone_labels": zones[is_taught],
        "test_zone_labels": zones[~is_taught],
        "cover_labels": polygons(in_taught_block),
        "test_cover_labels": polygons(~in_taught_block),
    }


def main(data: Path, splits: int) -> None:
    """Each cell is the mean over the splits."""
    logging.disable(logging.WARNING)
    rows = []
    for name, demand in DEMAND.items():
        city = data / "landuse" / name
        for seed in range(splits):
            inputs = {"zones": city / "zones.gpkg", "demand": city / demand, **split_labels(city, seed)}
            for method in (*BASELINES, *FUSED, "auto"):
                accuracy = roadweave.landuse(city / "image.tif", method=method, **inputs).accuracy
                rows.append((method, name, accuracy.overall, accuracy.average, accuracy.kappa))
    table = pd.DataFrame(rows, columns=["method", "city", "overall", "average", "kappa"])
    for method, runs in table.groupby("method", sort=False):
        cells = [
            f"{one.overall.mean():.3f} | {one.average.mean():.3f} ± {one.average.std():.3f} | {one.kappa.mean():.2f}"
            for _, one in runs.groupby("city", sort=False)
        ]
        print(f"| `{method}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=10)
    main(**vars(parser.parse_args()))
