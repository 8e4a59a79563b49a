"""Print the three tables that docs/papers.md holds: python recipes/compare_networks.py DATA WORK.

Each network trains on one core, so as many run at once as there are cores. Models and figures stay in WORK, and the
same command goes on from them.
"""

import argparse
import json
import logging
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import rasterio
import torch
from rasterio.features import rasterize

import roadweave
from roadweave.learning.networks.light import plain
from roadweave.work import limited_to, usable_cores

# One tile, since validating a heavy network takes as long as measuring it.
HELD_OUT = "*11128870*"
LABEL_M = 7
REPAIRS = ("none", "tr2rm", "default")
PIXELS = ["pixel_accuracy", "pixel_precision", "pixel_recall", "pixel_iou", "pixel_f1"]
Figures = dict[str, float]


class Run(NamedTuple):
    """One row's training. Without an `arch`, it is the shipped model."""

    name: str
    arch: str | None
    preset: str = "tr2rm"
    sources: str = "imagery"
    # Whether to go on for a row of its own.
    goes_on: bool = False


RUNS = [
    *(Run(arch, arch, goes_on=True) for arch in ("ad-linknet", "d-linknet")),
    *(Run(f"ad-linknet, {sources}", "ad-linknet", sources=sources) for sources in ("both", "traces")),
    *(Run(arch, arch, "unet") for arch in ("unet", "segnet-vgg16", "fcn-vgg16", "fcn")),
    *(Run(arch, arch) for arch in ("segnet", "densenet", "deeplabv3plus", "linknet", "nl-linknet")),
    Run("plain", "plain", "default"),
    Run("shipped", None, "default"),
]


def measure(model: roadweave.Model, scene: Path, sources: str, *, with_repairs: bool) -> Figures:
    """On one scene."""
    with rasterio.open(scene / "mask.tif") as file:
        truth, transform, crs = file.read(1) > 0, file.transform, file.crs
    area, imagery = scene / "area.geojson", None if sources == "traces" else scene / "image.tif"
    # The simulated vehicles have no homes to give away.
    traces = {} if sources == "imagery" else {"gps": scene / "traces_simulated.csv", "keep_private": True}
    with tempfile.TemporaryDirectory() as scratch:
        probability, started = Path(scratch, "probability.tif"), time.perf_counter()
        roads = roadweave.extract(imagery, model=model, probability=probability, **traces)
        figures = {"seconds_per_km2": (time.perf_counter() - started) / (truth.size * abs(transform.determinant) / 1e6)}
        figures |= vars(roadweave.score(probability, scene / "mask.tif").pixels)
        figures["apls"] = roadweave.score(roads, scene / "truth.geojson", area=area).graph.apls_spacenet
        for repair in REPAIRS if with_repairs else ():
            roads = roadweave.vectorize(probability, repair=repair)
            graph = roadweave.score(roads, scene / "truth.geojson", area=area).graph
            drawn = rasterize(roads.edges.to_crs(crs).buffer(LABEL_M / 2), truth.shape, transform=transform) > 0
            figures[f"{repair} iou"] = (drawn & truth).sum() / (drawn | truth).sum()
            figures |= {f"{repair} {name}": value or 0 for name, value in vars(graph).items()}
    return figures


def complete(run: Run, data: Path, work: Path, minutes: float, more_minutes: float) -> None:
    """Train and measure whatever WORK lacks of a run."""
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    scenes = sorted(data.glob("scenes/massachusetts_*"))
    scenes = [scene for scene in scenes if run.sources == "imagery" or (scene / "traces_simulated.csv").exists()]
    options: dict[str, Any] = {"arch": run.arch, "preset": run.preset, "hold_out": HELD_OUT, "minutes": minutes}
    options |= {} if run.sources == "imagery" else {"simulate_traces": True, "sources": run.sources}
    for name in (run.name, f"{run.name}, longer")[: 1 + (run.goes_on and more_minutes > 0)]:
        folder, results = work / name, work / f"{name}.json"
        with limited_to(1):
            if run.arch and not folder.exists():
                roadweave.train(data / "train/massachusetts", folder, **options)
            if not results.exists():
                model = roadweave.Model.open(folder if run.arch else "default")
                with_repairs = name in ("ad-linknet, both", "shipped")
                figures = {one.name: measure(model, one, run.sources, with_repairs=with_repairs) for one in scenes}
                results.write_text(json.dumps({"training": model.manifest.training, "scenes": figures}))
        options |= {"start_from": folder, "minutes": more_minutes, "seed": 1}


def crops_of(training: dict[str, Any] | None) -> int:
    """With those of the models that it started from."""
    return training["crops"] + crops_of(training.get("started_from")) if training else 0


def print_tables(data: Path, work: Path) -> None:
    """Of the rows that are finished; each cell is a mean over scenes."""
    results = {path.stem: json.loads(path.read_text()) for path in sorted(work.glob("*.json"))}
    scenes = {name: pd.DataFrame(result["scenes"]).T for name, result in results.items()}
    driven = [path.parent.name for path in data.glob("scenes/massachusetts_*/traces_simulated.csv")]

    def row(*cells: object) -> None:
        print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")

    print("\nSources:", *PIXELS, "apls")
    for name in (name for name in ("ad-linknet", "ad-linknet, traces", "ad-linknet, both") if name in scenes):
        row(name, *scenes[name].loc[driven, [*PIXELS, "apls"]].mean())
    print("\nNetworks: millions of parameters, crops, seconds per km²,", *PIXELS, "apls")
    for name in (name for name in scenes if not name.endswith(("traces", "both"))):
        training, means = results[name]["training"], scenes[name].mean()
        parameters = training.get("parameters") or sum(one.numel() for one in plain(pretrained=False).parameters())
        sizes = f"{parameters / 1e6:.1f}", f"{crops_of(training):,}", f"{means.seconds_per_km2:.1f}"
        row(name, *sizes, *means[[*PIXELS, "apls"]])
    columns = ["iou", "geometric_correctness", "geometric_completeness", "topological_correctness"]
    columns += ["true_junctions_found", "apls_spacenet"]
    print("\nRepairs:", *columns)
    for name in (name for name in scenes if "none iou" in scenes[name]):
        for repair in REPAIRS:
            row(name, repair, *scenes[name][[f"{repair} {column}" for column in columns]].mean())


def main(data: Path, work: Path, minutes: float, more_minutes: float, only: str) -> None:
    """The longest runs go first."""
    work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [run for run in RUNS if re.search(only, run.name)]
        for future in [pool.submit(complete, run, data, work, minutes, more_minutes) for run in runs]:
            future.result()
    print_tables(data, work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--more-minutes", type=float, default=30, help="for the longer rows; 0 leaves them out")
    parser.add_argument("--only", default="", help="a regular expression that the runs' names must hold")
    main(**vars(parser.parse_args()))
