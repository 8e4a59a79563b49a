"""Folders of `images/` and `masks/`, read into memory at the model's scale and split for validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.geo.grid import Grid, Window
from roadweave.imagery.files import RasterFile, open_rasters, rasters_in
from roadweave.imagery.masks import COARSEST_MASK_M, find_coding, mask_layer
from roadweave.imagery.mosaic import Mosaic, lay_out
from roadweave.imagery.placement import Placement, place
from roadweave.imagery.scene import COARSEST_IMAGERY_M, Scene, imagery_layer, plan_scenes
from roadweave.inference.channels import IMAGERY_VALID
from roadweave.learning.labels import line_labels, mask_labels, place_mask
from roadweave.network.probability import Estimator
from roadweave.network.road_network import RoadNetwork
from roadweave.simulation.streets import Streets
from roadweave.traces.fixes import Fixes
from roadweave.work import map_in_order, usable_cores

MAX_TRAINING_PIXELS = 2 * 10**9
# Larger images become several tiles, which bounds the memory that validating one takes.
MAX_TILE_PX = 2304
# Imagery labelled by lines has no tiles of its own, so it is cut small enough to hold some out.
LINE_TILE_PX = 512
HOLD_OUT_ONE_IN = 10
# A byte of `Tile.width` counts these parts of a pixel.
WIDTH_STEPS_PER_PX = 4


@dataclass(frozen=True, eq=False)
class Tile:
    """A stretched picture with validity in its fourth band, and its road mask from 0 to 255."""

    name: str
    rgba: NDArray[np.uint8]
    road: NDArray[np.uint8]
    grid: Grid | None = None
    # The user's own traces, in metres from the tile's corner.
    fixes: Fixes | None = None
    # The trace channels of one fleet, and the part of `road` that it drove.
    traces: NDArray[np.uint8] | None = None
    driven: NDArray[np.uint8] | None = None
    # Along the middle of the roads whose width is known, and 0 elsewhere.
    width: NDArray[np.uint8] | None = None
    # How far the mask is to be believed, from 0 to 255; None believes all of it.
    weight: NDArray[np.uint8] | None = None

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Where the mask and some source were observed."""
        return np.asarray((self.rgba if self.traces is None else self.rgba | self.traces)[..., IMAGERY_VALID] > 0)

    @property
    def known(self) -> NDArray[np.uint8]:
        """Each pixel's weight in the loss, from 0 to 255."""
        return self.valid * (np.uint8(255) if self.weight is None else self.weight)

    @property
    def road_px(self) -> int:
        """The number of road pixels."""
        return int(np.count_nonzero(self.road > 127))

    def part(self, rows: slice, columns: slice) -> "Tile":
        """A window of the tile, without its traces."""
        (top, bottom, _), (left, right, _) = rows.indices(len(self.road)), columns.indices(self.road.shape[1])
        grid = self.grid and self.grid.part(Window(top, left, bottom, right))
        width, weight = (None if layer is None else layer[rows, columns] for layer in (self.width, self.weight))
        rgba, road = (np.ascontiguousarray(layer[rows, columns]) for layer in (self.rgba, self.road))
        return Tile(self.name, rgba, road, grid, width=width, weight=weight)


def coded_widths(width_px: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Widths as `Tile.width` holds them."""
    return np.rint(np.clip(width_px * WIDTH_STEPS_PER_PX, 0, 255)).astype(np.uint8)


@dataclass(frozen=True)
class Reading:
    """How to read training images."""

    model_pixel_size_m: float = 1.0
    pixel_size_m: float | None = None
    bands: Sequence[int] | None = None
    crs: str | None = None

    def place(self, file: RasterFile, coarsest_m: float) -> Placement:
        """One run may mix sources, so `pixel_size_m` serves only the files that have no georeference."""
        return place(file, pixel_size_m=self.pixel_size_m, crs=self.crs, coarsest_m=coarsest_m, trust_file=True)


def pair_files(folder: Path) -> list[tuple[Path, Path]]:
    """Each image with the mask of the same name, whatever their suffixes."""
    if not (folder / "images").is_dir() or not (folder / "masks").is_dir():
        raise InputError(f"{folder} is not a folder with images/ and masks/ inside; put the training files there.")
    masks: dict[str, Path] = {}
    for path in rasters_in(folder / "masks"):
        if masks.setdefault(path.stem.casefold(), path) != path:
            raise InputError(f"{folder / 'masks'} has two masks named {path.stem}; remove one.")
    images = rasters_in(folder / "images")
    if not images:
        raise InputError(f"{folder / 'images'} holds no image; put the training images there.")
    for image in images:
        if image.stem.casefold() not in masks:
            raise InputError(f"{image} has no mask of the same name in {folder / 'masks'}; add one or remove it.")
    return [(image, masks[image.stem.casefold()]) for image in images]


def load_tiles(folder: Path, reading: Reading, *, room_px: int = MAX_TRAINING_PIXELS) -> list[Tile]:
    """Read a training folder, unless it has more than `room_px` pixels at the model's scale."""
    layers = []
    for image_path, mask_path in pair_files(folder):
        image, mask = RasterFile(image_path), RasterFile(mask_path)
        placement = reading.place(image, COARSEST_IMAGERY_M)
        layers.append((imagery_layer(image, placement, reading.bands), mask_layer(mask, place_mask(mask, placement))))
    mosaics = [lay_out([picture], reading.model_pixel_size_m)[0] for picture, _ in layers]
    _require_room(mosaics, folder, room_px)

    def load(index: int) -> list[Tile]:
        picture, mask = layers[index]
        scene = Scene.of(mosaics[index])
        return _cut_tiles(scene, mask_labels(mask, scene), f"{folder.resolve().name}/{picture.file.name}")

    loaded = map_in_order(load, range(len(layers)), workers=usable_cores(), label=f"Reading {folder.name}")
    return [tile for tiles in loaded for tile in tiles]


def load_tiles_with_roads(
    imagery: Path, roads: RoadNetwork, reading: Reading, *, room_px: int = MAX_TRAINING_PIXELS
) -> list[Tile]:
    """Read an image or a folder of them, labelled by road lines."""
    files = open_rasters(imagery / "images" if (imagery / "images").is_dir() else imagery)
    layers = [imagery_layer(file, reading.place(file, COARSEST_IMAGERY_M), reading.bands) for file in files]
    scenes = plan_scenes(layers, reading.model_pixel_size_m)
    _require_room([scene.mosaic for scene in scenes], imagery, room_px)
    if any((scene.mosaic.grid.crs is None) != (roads.crs is None) for scene in scenes):
        raise InputError(f"{imagery} and the map of --roads cannot be laid on each other; give both a CRS.")
    name = imagery.resolve().name
    return [
        tile
        for scene in scenes
        for tile in _cut_tiles(scene, line_labels(roads, scene.mosaic.grid), name, LINE_TILE_PX)
    ]


def _require_room(mosaics: Sequence[Mosaic], source: Path, room_px: int) -> None:
    if sum(mosaic.wanted.area for mosaic in mosaics) > room_px:
        raise InputError(f"{source} takes the training data past {MAX_TRAINING_PIXELS:,} pixels; use less imagery.")


def _cut_tiles(scene: Scene, labels: Estimator, name: str, tile_px: int = MAX_TILE_PX) -> list[Tile]:
    tiles = []
    for window in scene.mosaic.windows(tile_px):
        probability, labelled, _ = labels(window)
        rgba = scene.read(window) * labelled[..., None]
        road = cv2.convertScaleAbs(probability * (rgba[..., IMAGERY_VALID] > 0), alpha=255)
        tiles.append(Tile(name, rgba, np.asarray(road, np.uint8), scene.mosaic.grid.part(window)))
    return [tile for tile in tiles if tile.valid.any()]


def is_named(tile: Tile, patterns: Sequence[str]) -> bool:
    """Whether a pattern such as `north_*` or `towns/north_*` matches the tile's file."""
    return any(PurePosixPath(tile.name).match(pattern) for pattern in patterns if pattern)


def hold_out(tiles: Sequence[Tile], patterns: Sequence[str] = ()) -> tuple[list[Tile], list[Tile]]:
    """Split into training and validation: the named files, else every tenth tile by road, or a fifth of a lone one."""
    if named := [tile for tile in tiles if is_named(tile, patterns)]:
        return [tile for tile in tiles if tile not in named], named
    if len(tiles) == 1:
        cut = tiles[0].road.shape[1] * 4 // 5
        return [tiles[0].part(slice(None), slice(cut))], [tiles[0].part(slice(None), slice(cut, None))]
    ranked = sorted(tiles, key=lambda tile: (-tile.road_px, tile.name))
    held = range(min(2, max(1, sum(tile.road_px > 0 for tile in tiles) // 2)), len(tiles), HOLD_OUT_ONE_IN)
    return [tile for rank, tile in enumerate(ranked) if rank not in held], [ranked[rank] for rank in held]


def load_layouts(folder: Path, reading: Reading) -> list[Streets]:
    """The roads of a folder of masks."""

    def centrelines(file: RasterFile) -> list[Streets]:
        layer = mask_layer(file, reading.place(file, COARSEST_MASK_M))
        (mosaic,), coding = lay_out([layer], reading.model_pixel_size_m), find_coding([layer])
        roads = (coding.read(mosaic, window)[0] > 0.5 for window in mosaic.windows(MAX_TILE_PX))
        return [Streets.from_mask(road, reading.model_pixel_size_m) for road in roads]

    found = map_in_order(centrelines, open_rasters(folder), workers=usable_cores(), label="Reading layouts")
    return [streets for parts in found for streets in parts if len(streets.links)]
