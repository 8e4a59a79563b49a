"""Time every feature, as a command and in Python, on a small and a large input: python benchmarks/speed.py DATA FOLDER.

DATA holds scenes/, disaster/, gps/, metrics/ and train/. The large inputs, 3.3 GB, are written to FOLDER once.
"""

import argparse
import multiprocessing
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import timing

SIDE_PX = 6000
ROME_PX, ROME_FIXES = (40_960, 30_464), 2_500_000
TENTH_PX = (12_953, 9_634)


class Run(NamedTuple):
    """One call, by the names that the command and the function share."""

    name: str
    command: str
    inputs: tuple[Path, ...] = ()
    options: dict[str, Any] | None = None
    # The longest runs are timed only as commands.
    in_python: bool = True


def write_inputs(data: Path, folder: Path) -> None:
    """Whichever are missing."""
    import inputs

    import roadweave

    writers = {
        "36.tif": lambda path: inputs.write_mosaic(data, path, SIDE_PX, SIDE_PX),
        "degrees.tif": lambda path: inputs.write_in_degrees(folder / "36.tif", path),
        "36_roads.tif": lambda path: roadweave.extract(folder / "36.tif", probability=path),
        "tenth.tif": lambda path: inputs.write_mosaic(data, path, *TENTH_PX),
        "tenth.csv": lambda path: inputs.write_mosaic_traces(data, path, *TENTH_PX, ROME_FIXES // 10),
        "rome.tif": lambda path: inputs.write_mosaic(data, path, *ROME_PX),
        "rome.csv": lambda path: inputs.write_mosaic_traces(data, path, *ROME_PX, ROME_FIXES),
        "fleet.csv": lambda path: inputs.write_fleet(path, 10**7),
        "truth.parquet": lambda _: inputs.write_large_city(data / "metrics/city", folder),
        "streets.gpkg": lambda path: inputs.write_streets(path, 5000),
        "few_streets.gpkg": lambda path: inputs.write_streets(path, 500),
        "5000.gpkg": lambda path: inputs.write_found(folder / "streets.gpkg", path),
        "500.gpkg": lambda path: inputs.write_found(folder / "few_streets.gpkg", path),
        "36.gpkg": lambda path: roadweave.extract(folder / "36.tif", path),
        "places.csv": lambda _: inputs.write_disaster(folder / "streets.gpkg", folder),
        "1.tif": lambda path: inputs.write_mosaic(data, path, 1024, 1024),
        "1_later.tif": lambda path: inputs.write_later(folder / "1.tif", path),
        "36_later.tif": lambda path: inputs.write_later(folder / "36.tif", path),
        "city_2000": lambda path: inputs.write_districts(path, 2000, 500),
        "city_10980": lambda path: inputs.write_districts(path, 10_980, 2000),
        "landuse.tif": lambda path: roadweave.landuse(*_city(folder, 2000)[0], path, **_city(folder, 2000)[1]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in writers.items():
        if not (folder / name).exists():
            write(folder / name)


def _city(folder: Path, size_px: int) -> tuple[tuple[Path], dict[str, Any]]:
    names = {"zones": "zones.geojson", "demand": "demand.csv", "zone_labels": "zone-labels.csv"}
    city, names["cover_labels"] = folder / f"city_{size_px}", "cover-labels.geojson"
    return (city / "image.tif",), {option: city / name for option, name in names.items()}


def list_runs(data: Path, folder: Path, scratch: Path) -> list[Run]:
    """The table's rows. Those whose name has "36 km²" and `extract` are set against the yardstick."""
    large, city, tile = (folder / "36.tif",), data / "metrics/city", max(data.glob("scenes/massachusetts_*"))
    athens = data / "gps/athens_large/traces.csv"
    bay, pair = data / "scenes/san_francisco_potrero", ("proposal.parquet", "truth.parquet")
    pair_047 = data / "disaster/harvey_163/before.tif", data / "disaster/harvey_163/after.tif"
    flood = {"roads": folder / "streets.gpkg", "hazard": folder / "flood.gpkg"}
    access = {"places": folder / "places.csv", "hubs": folder / "hubs.csv", "population": "people"}
    return [
        Run("`extract`, 36 km²", "extract", large),
        Run("`extract`, 36 km², `--precision float`", "extract", large, {"precision": "float"}),
        Run("`extract`, 36 km², `--quality best`", "extract", large, {"quality": "best"}),
        Run("`extract`, 36 km², `--probability`", "extract", large, {"probability": scratch / "roads.tif"}),
        Run("`extract`, 36 km² in degrees", "extract", (folder / "degrees.tif",)),
        Run("`extract`, one 1,500 px tile", "extract", (tile / "image.tif",)),
        Run("Traces: Chicago, 118,000 fixes", "extract", (), {"gps": data / "gps/chicago/traces.csv"}),
        Run("Traces: Athens, 72,000 fixes over 150 km", "extract", (), {"gps": athens}, False),
        Run("Traces: 10 million fixes", "extract", (), {"gps": folder / "fleet.csv"}, False),
        Run("Both: San Francisco", "extract", (bay / "image.tif",), {"gps": bay / "traces_simulated.csv"}),
        Run("Both: a tenth of Rome's size", "extract", (folder / "tenth.tif",), {"gps": folder / "tenth.csv"}, False),
        Run("Both: Rome's size", "extract", (folder / "rome.tif",), {"gps": folder / "rome.csv"}, False),
        Run("`damage`, a 1,024 px pair at 0.47 m", "damage", pair_047),
        Run("`damage`, the same without writing files", "damage", pair_047, {"output": None}),
        Run("`damage`, a 1,024 px pair at 1 m", "damage", (folder / "1.tif", folder / "1_later.tif")),
        Run("`damage`, a 36 km² pair", "damage", (*large, folder / "36_later.tif")),
        Run("`damage`, an outline on 5,000 km", "damage", (), flood),
        Run("`damage`, depths on 5,000 km", "damage", (), flood | {"hazard": folder / "depth.tif"}),
        Run("`damage`, the outline and 10,000 places", "damage", (), flood | access),
        *(run for runs in zip(*(_result_runs(folder, scratch, km) for km in (500, 5000)), strict=True) for run in runs),
        Run("`view`, 36 km² with imagery", "view", (folder / "36.gpkg",), {"output": scratch / "map.html"}),
        Run("`landuse`, 2,000 px, 10 bands, 500 zones", "landuse", *_city(folder, 2000)),
        Run("`landuse`, 10,980 px, 10 bands, 2,000 zones", "landuse", *_city(folder, 10_980), False),
        Run("`view`, 2,000 px of land use", "view", (folder / "landuse.tif",), {"output": scratch / "map.html"}),
        Run("`vectorize`, one mask", "vectorize", (min(data.glob("train/massachusetts/masks/*")),)),
        Run("`vectorize`, 36 km² of probability", "vectorize", (folder / "36_roads.tif",)),
        Run("`score`, 79 km of road", "score", tuple(city / name for name in pair), {"area": city / "area.geojson"}),
        Run("`score`, 5,653 km of road", "score", tuple(folder / name for name in pair), {}, False),
        Run("`train` for 6 s, 68 km²", "train", (data / "train/massachusetts",), {"minutes": 0.1}, False),
        Run("`demo`", "demo"),
        Run("`--help`", "--help", (), {}, False),
    ]


def _result_runs(folder: Path, scratch: Path, km: int) -> list[Run]:
    roads, size = (folder / f"{km}.gpkg",), f"{km:,} km"
    exports = {"osmnx": ".graphml", "josm": ".osm", "router": ".osm.pbf", "surface": ".gpkg"}
    on_grid = {"target": "surface", "output": scratch / "roads.tif", "grid": folder / f"{km}.tif"}
    return [
        Run(f"`compare`, {size}", "compare", (*roads, folder / f"{km}.map.gpkg")),
        *(
            Run(f"`view` as {kind}, {size}", "view", roads, {"output": scratch / f"map{kind}"})
            for kind in (".html", ".png")
        ),
        *(
            Run(
                f"`export --for {target}`, {size}",
                "export",
                roads,
                {"target": target, "output": scratch / f"roads{suffix}"},
            )
            for target, suffix in exports.items()
        ),
        Run(f"`export --for surface --grid`, {size}", "export", roads, on_grid),
    ]


def time_run(run: Run, scratch: Path, other: ProcessPoolExecutor) -> tuple[float | None, float | None, float | None]:
    """The command's seconds and peak megabytes, and the function's seconds. A command cannot run without an output."""
    options = dict(run.options or {})
    if run.command not in ("score", "--help"):
        names = {"train": "folder", "demo": "folder", "landuse": "landuse.tif"}
        options.setdefault("output", scratch / names.get(run.command, "roads.gpkg"))
    flags = {name: "--for" if name == "target" else f"--{name.replace('_', '-')}" for name in options}
    words = [word for name, value in options.items() for word in (flags[name], value)]

    def afresh(measure: Callable[[], timing.Measure]) -> list[timing.Measure]:
        def once() -> timing.Measure:
            shutil.rmtree(scratch)
            scratch.mkdir()
            return measure()

        return timing.repeated(once)

    seconds = peak_mb = call_s = None
    if options.get("output", scratch):
        spans_s, peaks_mb = zip(*afresh(lambda: timing.time_command(run.command, *run.inputs, *words)), strict=True)
        seconds, peak_mb = statistics.median(spans_s), max(peaks_mb)
    if run.in_python:
        calls = afresh(lambda: other.submit(timing.time_call, run.command, run.inputs, options).result())
        call_s = statistics.median(calls)
    return seconds, peak_mb, call_s


def main(data: Path, folder: Path, only: str) -> None:
    """Print the table that docs/performance.md holds."""
    # A child's peak counts its parent's memory at the fork, so heavy work stays in another process.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other,
    ):
        other.submit(write_inputs, data, folder).result()
        print("| Run | Command, s | Peak MB | Python, s | Times as fast |\n| --- | --- | --- | --- | --- |")
        yardstick_s = None
        for run in (run for run in list_runs(data, folder, Path(scratch)) if re.search(only, run.name)):
            is_compared = run.name.startswith("`extract`, 36 km²")
            if is_compared and not yardstick_s:
                yardstick_s = other.submit(timing.time_d_linknet, SIDE_PX**2).result()
                print(f"| D-LinkNet-34's forward pass, 36 km² | | | {yardstick_s:.2f} | 1 |")
            seconds, peak_mb, call_s = time_run(run, Path(scratch), other)
            figures = (seconds, 2), (peak_mb, 0), (call_s, 2), (is_compared and yardstick_s / seconds, 1)
            cells = (f"{value:.{digits}f}" if value else "" for value, digits in figures)
            print(f"| {run.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression that the rows' names must hold")
    main(**vars(parser.parse_args()))
