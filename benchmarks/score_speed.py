"""Time `score` as a whole process: python benchmarks/score_speed.py DATA [--beside SCRIPT].

DATA holds metrics/city and metrics/las_vegas. SCRIPT is another scorer, run as SCRIPT PREDICTED TRUTH --within AREA.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from timing import print_table, time_python

SIDE_TILES = 8
NAMES = ("proposal.parquet", "truth.parquet")


def write_large_city(city: Path, folder: Path) -> float:
    """Mirror the city's tile 72 times, so that roads meet across the edges; returns the truth's kilometres."""
    import geopandas as gpd
    import pandas as pd

    area = gpd.read_file(city / "area.geojson")
    crs = area.estimate_utm_crs()
    west, south, east, north = area.to_crs(crs).buffer(-30, join_style="mitre").total_bounds
    for name in NAMES:
        tile = gpd.read_parquet(city / name).to_crs(crs).clip_by_rect(west, south, east, north).translate(-west, -south)
        copies = [
            tile.scale((-1) ** column, (-1) ** row, origin=(0, 0)).translate(
                west + (column + column % 2) * (east - west), south + (row + row % 2) * (north - south)
            )
            for row, column in product(range(SIDE_TILES + 1), range(SIDE_TILES))
        ]
        lines = gpd.GeoDataFrame(geometry=pd.concat(copies, ignore_index=True))
        lines[~lines.is_empty].to_crs(4326).to_parquet(folder / name)
    return lines.length.sum() / 1000


def main(data: Path, beside: Path | None) -> None:
    """Print the table that docs/performance.md holds."""
    city, las_vegas, score = data / "metrics/city", data / "metrics/las_vegas", ("-m", "roadweave", "score")
    pair, area = [city / name for name in NAMES], city / "area.geojson"
    rows = {"`score`, a 2,048 m tile with 79 km of road": time_python(*score, *pair, "--area", area)}
    if beside:
        rows["the other scorer, the same tile"] = time_python(beside, *pair, "--within", area)
    rows["`score`, two folders of 7 small tiles"] = time_python(*score, las_vegas / "osm", las_vegas / "spacenet")
    with tempfile.TemporaryDirectory() as scratch:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
            length_km = other.submit(write_large_city, city, Path(scratch)).result()
        rows[f"`score`, {length_km:,.0f} km of road"] = time_python(
            *score, *(Path(scratch, name) for name in NAMES), repeats=1
        )
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--beside", type=Path)
    main(**vars(parser.parse_args()))
