"""Score models on ground that they did not learn from: python benchmarks/travel.py DATA FOLDER [MODEL...].

DATA holds train/, as for the recipe. The scenes are written to FOLDER, once, in four groups: held-out Massachusetts
tiles, the same under changes that training never makes, the two held-out scenes of Dubai, and simulated hill country.
"""

import argparse
import runpy
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import cv2
import geopandas as gpd
import hill_country
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from scipy.stats import mannwhitneyu

import roadweave
from roadweave.geo.grid import apply_affine
from roadweave.learning.surfaces import from_surfaces
from roadweave.learning.tiles import WIDTH_STEPS_PER_PX, Reading, Tile, hold_out, load_tiles

Picture = NDArray[np.uint8]

CRS = "EPSG:32625"
MIN_ROAD_PX = 5000
MIN_ROAD_KM = 0.5
HILL_COUNTRIES = 8


def _equalised(rgb: Picture) -> Picture:
    return np.dstack([cv2.createCLAHE(4, (8, 8)).apply(band) for band in cv2.split(rgb)])


def _hue_turned(rgb: Picture) -> Picture:
    return np.asarray(
        cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL) + np.uint8([70, 0, 0]), cv2.COLOR_HSV2RGB_FULL)
    )


def _dithered(rgb: Picture) -> Picture:
    return np.asarray(Image.fromarray(rgb).convert("P").convert("RGB"))


def _smeared(rgb: Picture) -> Picture:
    return np.asarray(cv2.filter2D(rgb, -1, np.eye(3) / 3))


def _striped(rgb: Picture) -> Picture:
    return np.asarray(cv2.convertScaleAbs(rgb * np.random.default_rng(0).normal(1, 0.04, (len(rgb), 1, 1))))


def _bands_apart(rgb: Picture) -> Picture:
    return np.dstack([np.roll(rgb[..., band], band - 1, (0, 1)) for band in range(3)])


SHIFTS: list[Callable[[Picture], Picture]] = [_equalised, _hue_turned, _dithered, _smeared, _striped, _bands_apart]


def _write(path: Path, pixels: NDArray[np.uint8], valid: NDArray[np.bool_], pixel_m: float = 1) -> Affine:
    bands, transform = np.moveaxis(np.atleast_3d(pixels), -1, 0), Affine(pixel_m, 0, 500_000, 0, -pixel_m, 3_400_000)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *valid.shape[::-1], len(bands), CRS, transform, "uint8") as file:
        file.write(bands)
        file.write_mask(valid)
    return transform


def _write_tile(folder: Path, tile: Tile, rgb: Picture) -> None:
    _write(folder / "image.tif", rgb, tile.valid)
    _write(folder / "mask.tif", tile.road, tile.known > 127)
    truth = roadweave.vectorize(folder / "mask.tif", folder / "truth.gpkg", repair="none", max_value=255)
    truth.coverage.to_file(folder / "area.gpkg")
    if tile.width is not None:
        _write(folder / "width.tif", tile.width, tile.valid)


def _held_out(data: Path, name: str) -> Iterator[Tile]:
    patterns = runpy.run_path(str(Path(__file__).parents[1] / "recipes/train_default.py"))["HELD_OUT"]
    tiles = hold_out(load_tiles(data / "train" / name, Reading(pixel_size_m=1)), patterns)[1]
    return (tile for tile in tiles if tile.road_px >= MIN_ROAD_PX)


def write_scenes(data: Path, folder: Path) -> None:
    """A folder for each scene, holding `image.tif` and `truth.gpkg`, inside one for its group."""
    home = [*_held_out(data, "massachusetts"), *_held_out(data, "massachusetts_crops")]
    for number, (tile, shift) in enumerate(zip(home, cycle(SHIFTS))):
        rgb = np.ascontiguousarray(tile.rgba[..., :3])
        _write_tile(folder / f"massachusetts/{number}", tile, rgb)
        _write_tile(folder / f"shifted/{number}", tile, shift(rgb))
    for number, tile in enumerate(_held_out(data, "dubai")):
        _write_tile(folder / f"dubai/{number}", from_surfaces(tile, 1), tile.rgba[..., :3])
    for seed in range(HILL_COUNTRIES):
        rgb, roads, width_m = hill_country.draw(seed)
        path = folder / f"simulated/{seed}/image.tif"
        transform = _write(path, rgb, np.ones(rgb.shape[:2], bool), hill_country.PIXEL_M)
        lines = shapely.get_parts(
            shapely.transform(shapely.union_all(roads), lambda xy, to=transform: apply_affine(to, xy))
        )
        gpd.GeoDataFrame({"width_m": np.full(len(lines), width_m)}, geometry=lines, crs=CRS).to_file(
            path.with_name("truth.gpkg")
        )


def _judged_edges(found: roadweave.RoadNetwork, truth: roadweave.RoadNetwork, scene: Path) -> pd.DataFrame:
    """Each edge on labelled ground: the share of it within 10 m of the truth, and its true width where known."""
    edges = found.edges
    if (scene / "area.gpkg").exists():
        edges = edges[edges.interpolate(0.5, normalized=True).within(gpd.read_file(scene / "area.gpkg").union_all())]
    points = shapely.line_interpolate_point(
        edges.geometry.to_numpy()[:, None], np.linspace(0.05, 0.95, 19), normalized=True
    )
    right = shapely.dwithin(truth.edges.union_all(), points, 10).mean(1)
    true_m = np.full(len(edges), np.nan)
    if scene.parent.name == "simulated":
        true_m[:] = gpd.read_file(scene / "truth.gpkg").width_m[0]
    elif (scene / "width.tif").exists() and len(edges):
        with rasterio.open(scene / "width.tif") as file:
            widths = np.reshape([*file.sample(shapely.get_coordinates(points))], points.shape) / WIDTH_STEPS_PER_PX
        true_m = pd.DataFrame(widths).replace(0, np.nan).median(axis=1).to_numpy()
    return edges[["length_m", "confidence", "width_m"]].assign(
        right=right, true_m=np.where(right > 0.9, true_m, np.nan)
    )


def _edge_figures(edges: pd.DataFrame) -> dict[str, float]:
    is_right, known = edges.right > 0.5, edges[edges.true_m.notna()]
    ranks = mannwhitneyu(edges.confidence[is_right], edges.confidence[~is_right]).statistic
    fifths = edges.groupby(pd.qcut(edges.confidence.rank(method="first"), 5), observed=True)
    return {
        "confidence: AUC": ranks / is_right.sum() / (~is_right).sum(),
        "confidence: mean gap": (fifths.confidence.mean() - fifths.right.mean()).abs().mean(),
        "width: share given": edges.length_m[is_right & edges.width_m.notna()].sum() / edges.length_m[is_right].sum(),
        "width: median error": (known.width_m - known.true_m).abs().median(),
        "width: median truth": known.true_m.median(),
    }


def score_group(model: str, group: Path) -> dict[str, float]:
    """A group's scores. Scenes are weighted by the square root of their length of road, and edges equally."""
    scores, weights, edges = [], [], []
    for scene in sorted(group.iterdir()):
        truth, area = roadweave.read_map(scene / "truth.gpkg"), scene / "area.gpkg"
        if truth.length_km < MIN_ROAD_KM:
            continue
        found = roadweave.extract(scene / "image.tif", model=model)
        graph = roadweave.score(found, truth, area=area if area.exists() else None).graph
        assert graph is not None
        scores.append((graph.topo_f1, graph.apls_spacenet or 0))
        weights.append(truth.length_km**0.5)
        edges.append(_judged_edges(found, truth, scene))
    topo_f1, apls = np.average(scores, axis=0, weights=weights)
    return {"TOPO F1": topo_f1, "APLS": apls} | _edge_figures(pd.concat(edges))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=["default"])
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        write_scenes(arguments.data, arguments.folder)
    for name in arguments.models:
        groups = {group.name: score_group(name, group) for group in sorted(arguments.folder.iterdir())}
        print(name, pd.DataFrame(groups).round(3), sep="\n")
