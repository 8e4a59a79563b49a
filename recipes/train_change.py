"""Train the shipped change model: python recipes/train_change.py DATA MODEL_DIR.

DATA is as for train_default.py. Every flood, slide, cloud and season is simulated over its tiles (see docs/damage.md).
To ship the result, copy it over src/roadweave/models/change.
"""

import argparse
import logging
from pathlib import Path

from train_default import HELD_OUT, IMAGERY_TERMS, SHARES

from roadweave import Model
from roadweave.learning.change import train_change_model
from roadweave.learning.loop import Schedule
from roadweave.learning.surfaces import from_surfaces
from roadweave.learning.tiles import Reading, hold_out, load_layouts, load_tiles


def train(data: Path, output: Path, minutes: float, rate: float, seed: int, start_from: Path | None) -> Model:
    """Hold out the tiles that the road model does."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("roadweave").setLevel(logging.INFO)
    reading, training, held_out = Reading(pixel_size_m=1), [], []
    for name in SHARES:
        tiles = load_tiles(data / "train" / name, reading)
        kept, held = hold_out([from_surfaces(tile, 1) for tile in tiles] if name == "dubai" else tiles, HELD_OUT)
        training += kept
        held_out += held
    layouts = load_layouts(data / "train" / "road_layouts", reading)
    start = Model.open(start_from, "change") if start_from else Model.open()
    schedule = Schedule(minutes * 60, rate, seed, spare_cores=True)
    record = {"data": list(SHARES), "terms": IMAGERY_TERMS}
    return train_change_model(training, held_out, layouts, output, start, schedule, record)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--rate", type=float, default=0.003)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--from", dest="start_from", type=Path, help="a change model; by default, start afresh")
    print(train(**vars(parser.parse_args())).manifest.training["simulated_f1"])
