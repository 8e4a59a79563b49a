"""Train the shipped model: python recipes/train_default.py DATA MODEL_DIR.

DATA holds train/massachusetts, train/massachusetts_crops, train/dubai and train/road_layouts
(see docs/model.md). To ship the result, copy it over src/roadweave/models/default.
"""

import argparse
import logging
from pathlib import Path

import roadweave

SHARES = {"massachusetts": 0.43, "massachusetts_crops": 0.45, "dubai": 0.12}
TERMS = (
    "Massachusetts Roads (Mnih 2013): public MassGIS imagery and OpenStreetMap contributors' roads (ODbL), "
    "with seven masks recovered from overlays by Lian and Huang 2022; no licence text for the set was found. "
    "Dubai (Humans in the Loop, with MBRSC imagery): published as open access; text not verified."
)


def train(data: Path, output: Path, arch: str | None, minutes: float, start_from: str | None = None) -> roadweave.Model:
    """Train on the shipped model's data, with painted roads and simulated traces."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("roadweave").setLevel(logging.INFO)
    return roadweave.train(
        [data / "train" / name for name in SHARES],
        output,
        simulate_traces=True,
        arch=arch,
        start_from=start_from,
        minutes=minutes,
        pixel_size_m=1,
        layouts=data / "train" / "road_layouts",
        shares=list(SHARES.values()),
        terms=TERMS,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--arch")
    parser.add_argument("--minutes", type=float, default=105)
    parser.add_argument("--from", dest="start_from")
    arguments = parser.parse_args()
    print(train(**vars(arguments)).manifest.training["pixel_f1"])
