"""Time the whole `extract` command beside D-LinkNet-34's forward pass: python benchmarks/extract_speed.py DATA.

DATA holds scenes/massachusetts_*/image.tif. Three are tiled into 36 km² at 1 m, as one JPEG-compressed GeoTIFF.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, product
from pathlib import Path

from timing import time_python

SIDE_PX = 6000
TILE_PX = 1024
REPEATS = 5


def write_scenes(data: Path, folder: Path) -> None:
    """The large scene, and the same ground in degrees."""
    import rasterio.shutil
    from rasterio.enums import Resampling
    from rasterio.vrt import WarpedVRT

    tiles = sorted(data.glob("scenes/massachusetts_*/image.tif"))[:3]  # the ones with no collar
    with rasterio.open(tiles[-1]) as first:
        profile, step = first.profile | {"width": SIDE_PX, "height": SIDE_PX, "jpeg_quality": 90}, first.width
    with rasterio.open(folder / "large.tif", "w", **profile) as scene:
        for (top, left), path in zip(product(range(0, SIDE_PX, step), repeat=2), cycle(tiles)):
            with rasterio.open(path) as tile:
                scene.write(
                    tile.read(out_shape=(step, step), resampling=Resampling.cubic),
                    window=((top, top + step), (left, left + step)),
                )
    with (
        rasterio.open(folder / "large.tif") as scene,
        WarpedVRT(scene, crs="EPSG:4326", resampling=Resampling.cubic) as view,
    ):
        rasterio.shutil.copy(view, folder / "degrees.tif", "COG", compress="jpeg", quality=90)


def time_python_call(image: Path) -> float:
    """The median seconds of `roadweave.extract`, once its libraries are imported."""
    from timeit import repeat

    from roadweave import extract

    return statistics.median(repeat(lambda: extract(image), number=1, repeat=REPEATS))


def time_d_linknet() -> float:
    """Seconds for forward passes over as many pixels as the scene has: PyTorch, float32, RGB, every core."""
    import torch

    from roadweave.learning.dlinknet import DLinkNet
    from roadweave.work import usable_cores

    torch.set_num_threads(usable_cores())
    network = DLinkNet(pretrained=False)
    network.encoder[0][0] = torch.nn.Conv2d(3, 64, 7, 2, 3, bias=False)  # as published, without trace channels
    tile, tile_count = torch.rand(1, 3, TILE_PX, TILE_PX), SIDE_PX**2 / TILE_PX**2
    seconds = []
    with torch.inference_mode():
        for _ in range(round(tile_count)):
            started = time.perf_counter()
            network.eval()(tile)
            seconds.append(time.perf_counter() - started)
    return statistics.median(seconds) * tile_count


def main(data: Path) -> None:
    """Print the table that docs/performance.md holds."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other,
    ):
        folder = Path(scratch)
        other.submit(write_scenes, data, folder).result()
        large, small = folder / "large.tif", max(data.glob("scenes/massachusetts_*/image.tif"))
        runs = {
            "`extract`, 36 km²": ("extract", large),
            "with `--precision float`": ("extract", large, "--precision", "float"),
            "with `--quality best`": ("extract", large, "--quality", "best"),
            "with `--probability`": ("extract", large, "--probability", folder / "p.tif"),
            "the same ground in degrees": ("extract", folder / "degrees.tif"),
            "`vectorize`, that probability": ("vectorize", folder / "p.tif"),
            "`extract`, one 1,500 px tile": ("extract", small),
        }
        output = folder / "roads.gpkg"
        timed = {
            name: time_python("-m", "roadweave", *words, "-o", output, output=output) for name, words in runs.items()
        }
        calls = {
            name: other.submit(time_python_call, path).result()
            for name, path in (("36 km²", large), ("one tile", small))
        }
        yardstick_s = other.submit(time_d_linknet).result()
    print("| Run | Seconds | Peak MB | Times as fast |\n| --- | --- | --- | --- |")
    print(f"| D-LinkNet-34's forward pass, 36 km² | {yardstick_s:.1f} | | 1 |")
    for name, (seconds, peak_mb) in timed.items():
        comparable = runs[name][0] == "extract" and small not in runs[name]
        print(f"| {name} | {seconds:.2f} | {peak_mb:.0f} | {f'{yardstick_s / seconds:.1f}' if comparable else ''} |")
    for name, seconds in calls.items():
        print(f"| `roadweave.extract` after import, {name} | {seconds:.2f} | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    main(parser.parse_args().data)
