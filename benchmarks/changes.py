"""Measure `compare` against true maps with a tenth of their lines removed: python benchmarks/changes.py DATA."""

import argparse
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

import roadweave

NEAR_M = 5
STEP_M = 2
DRAWS = 10


def points_along(lines: gpd.GeoSeries) -> NDArray[np.object_]:
    """Evenly spaced, so that counting them measures length."""
    steps = [(line, at_m) for line in lines.explode() for at_m in np.arange(STEP_M / 2, line.length, STEP_M)]
    return shapely.line_interpolate_point(*zip(*steps, strict=True)) if steps else np.empty(0, object)


def gaps_m(points: NDArray[np.object_], lines: gpd.GeoSeries) -> NDArray[np.float64]:
    """From each point to the nearest line."""
    if lines.empty:
        return np.full(len(points), np.inf)
    return lines.sindex.nearest(points, return_all=False, return_distance=True)[1]


def measure(scene: Path) -> NDArray[np.float64]:
    """Metres: removed and found, and of those new; the same without lines near a kept one; kept, and of those new."""
    found = roadweave.extract(scene / "image.tif")
    found = found.to_crs(crs := found.coverage.estimate_utm_crs())
    truth, totals = gpd.read_file(scene / "truth.geojson").to_crs(crs).geometry, np.zeros(6)
    for seed in range(DRAWS):
        removed = truth.sample(frac=0.1, random_state=seed)
        kept = truth.drop(removed.index)
        new = roadweave.compare(found, kept).new_roads.geometry
        lost, claimed = points_along(removed), points_along(new)
        is_found, is_new = gaps_m(lost, found.edges.geometry) <= NEAR_M, gaps_m(lost, new) <= NEAR_M
        is_own = is_found & (gaps_m(lost, kept) > 2 * NEAR_M)
        is_false = (gaps_m(claimed, kept) <= NEAR_M) & (gaps_m(claimed, removed) > NEAR_M)
        counts = is_found, is_found & is_new, is_own, is_own & is_new, [kept.length.sum() / STEP_M], is_false
        totals += [STEP_M * np.sum(count) for count in counts]
    return totals


def main(data: Path) -> None:
    """Print the table that docs/compare.md holds."""
    groups: dict[str, NDArray[np.float64]] = {}
    for scene in sorted(data.glob("scenes/*")):
        totals = measure(scene)
        for name in (scene.name.split("_")[0], "all"):
            groups[name] = groups.get(name, 0) + totals
    for name, totals in groups.items():
        print(f"| {name} |", *(f"{share:.1%} |" for share in totals[1::2] / np.maximum(totals[::2], 1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)
