"""Train the shipped model: python recipes/train_default.py DATA MODEL_DIR.

DATA holds train/massachusetts, train/massachusetts_crops, train/dubai, train/road_layouts and gps/athens_large
(see docs/model.md). To ship the result, copy it over src/roadweave/models/default.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

import roadweave

SHARES = {"massachusetts": 0.43, "massachusetts_crops": 0.45, "dubai": 0.12}
# Two whole scenes of Dubai, so that validation sees ground that training does not.
HELD_OUT = ("dubai/tile2_*", "dubai/tile5_*")
# Of Athens, as west, south, east and north: the ground that is measured on, with a margin, and the validation ground.
ATHENS_LEFT_OUT = shapely.box(23.785, 38.061, 23.84, 38.114) | shapely.box(23.848, 37, 25, 39)
IMAGERY_TERMS = (
    "Massachusetts Roads (Mnih 2013): public MassGIS imagery and OpenStreetMap contributors' roads (ODbL), "
    "with seven masks recovered from overlays by Lian and Huang 2022; no licence text for the set was found. "
    "Dubai (Humans in the Loop, with MBRSC imagery): published as open access; text not verified."
)
TERMS = (
    f"{IMAGERY_TERMS} Athens traces (Ahmed, Karagiorgou, Pfoser and Wenk 2015) "
    "and OpenStreetMap contributors' roads: ODbL."
)


def train(data: Path, output: Path, **options: Any) -> roadweave.Model:
    """Train on the shipped model's data, with simulated landscapes and traces, and real traces from Athens."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("roadweave").setLevel(logging.INFO)
    fixes, roads = (
        pd.read_csv(data / "gps/athens_large/traces.csv"),
        gpd.read_parquet(data / "gps/athens_large/osm.parquet"),
    )
    return roadweave.train(
        [data / "train" / name for name in SHARES],
        output,
        gps=fixes[~shapely.intersects_xy(ATHENS_LEFT_OUT, fixes.lon, fixes.lat)],
        gps_roads=roads[~roads.to_crs(4326).intersects(ATHENS_LEFT_OUT)],
        simulate_traces=True,
        pixel_size_m=1,
        layouts=data / "train" / "road_layouts",
        surfaces=data / "train" / "dubai",
        hold_out=HELD_OUT,
        shares=list(SHARES.values()),
        terms=TERMS,
        **options,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--arch")
    parser.add_argument("--minutes", type=float, default=105)
    parser.add_argument("--rate", type=float, default=0.0015)
    parser.add_argument("--from", dest="start_from")
    arguments = parser.parse_args()
    print(train(**vars(arguments)).manifest.training["pixel_f1"])
