"""The imagery under a map."""

import base64
import glob
import io
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from roadweave.errors import InputError
from roadweave.geo.grid import Window
from roadweave.imagery.files import RasterSource
from roadweave.imagery.layer import Layer
from roadweave.imagery.mosaic import Mosaic
from roadweave.imagery.scene import Scene, open_layers
from roadweave.imagery.stretch import Stretch
from roadweave.viewer.frame import Frame
from roadweave.work import map_in_order, usable_cores

log = logging.getLogger(__name__)

TILE_PX = 512
# Larger imagery is coarsened, so that a page can still be mailed and opened on a phone.
MAX_PIXELS = 25e6
WEBP_QUALITY = 70


@dataclass(frozen=True)
class Backdrop:
    """Imagery files on a frame, and the part of it to show: that near the result, and nothing else that they hold."""

    layers: tuple[Layer, ...]
    frame: Frame
    shown: shapely.Geometry

    @classmethod
    def open(
        cls, source: RasterSource, options: Mapping[str, Any], frame: Frame, shown: shapely.Geometry
    ) -> "Backdrop":
        """With the options that the result was made with. `shown` is in the frame's coordinates."""
        layers = open_layers(source, options.get("pixel_size_m"), options.get("bands"), options.get("crs"))
        grid = frame.grid(1)
        near = tuple(
            one for one in layers if (one.placement.crs is None) == (frame.crs is None) and one.overlaps(grid, shown)
        )
        if not near:
            raise InputError(f"{layers[0].file.name} does not overlap the result; name its own imagery.")
        return cls(near, frame, shown)

    def scene(self, pixel: float) -> Scene:
        """With pixels of a size in the frame's metres."""
        area = shapely.transform(self.shown, lambda xy: xy / pixel)
        return Scene.of(Mosaic(self.frame.grid(pixel), self.layers, area), fit=_for_the_eye)

    @property
    def own_pixel(self) -> float:
        """The files' finest pixel, in the frame's metres."""
        return min(layer.placement.pixel_size_m for layer in self.layers) / self.frame.ground_share

    @property
    def finest_allowed(self) -> float:
        """The pixel at which it reaches the limit."""
        return float(Mosaic(self.frame.grid(1), self.layers, self.shown).wanted.area / MAX_PIXELS) ** 0.5

    def tiles(self, pixel: float, levels: int) -> dict[str, str]:
        """Data URLs by `zoom/column/row`. Zoom 0 has this size of pixel, and each one below is half as fine."""
        scene, urls = self.scene(pixel), dict[str, str]()
        windows = scene.mosaic.windows(TILE_PX)
        cells = [(window.left // TILE_PX, window.top // TILE_PX) for window in windows]
        pictures = map_in_order(lambda one: _tile(scene, one), windows, workers=usable_cores(), label="Reading imagery")
        level = dict(zip(cells, pictures, strict=True))
        for zoom in range(0, -levels - 1, -1):
            encoded = map_in_order(_data_url, list(level.values()), workers=usable_cores(), label=None)
            urls |= {f"{zoom}/{column}/{row}": url for (column, row), url in zip(level, encoded, strict=True)}
            above: dict[tuple[int, int], Image.Image] = defaultdict(_blank)
            for (column, row), picture in level.items():
                above[column // 2, row // 2].paste(
                    picture.reduce(2), (column % 2 * TILE_PX // 2, row % 2 * TILE_PX // 2)
                )
            level = above
        return urls


def picture_of(scene: Scene, window: Window) -> Image.Image:
    """Transparent outside the ground to show."""
    return Image.fromarray(scene.read(window) * scene.mosaic.inside_area(window)[..., None].view(np.uint8))


def files_beside(names: Sequence[str], folder: Path) -> list[Path]:
    """Results record only their inputs' names. Those files, if each is in a folder or just once in its subfolders."""
    found = []
    for name in (Path(name).name for name in names):
        places = [folder / name] if (folder / name).is_file() else list(folder.glob(f"*/{glob.escape(name)}"))
        if len(places) != 1:
            log.info("%s is not beside the result, so it is not shown; name it with --imagery or --before.", name)
            return []
        found += places
    return found


def _for_the_eye(samples: NDArray[Any]) -> Stretch:
    """Bytes are already meant to be looked at."""
    return (
        Stretch((0,) * 3, (255,) * 3, 1)
        if samples.dtype == np.uint8
        else replace(Stretch.keeping_hue(samples), gamma=0.8)
    )


def _blank() -> Image.Image:
    return Image.new("RGBA", (TILE_PX, TILE_PX))


def _tile(scene: Scene, window: Window) -> Image.Image:
    tile = _blank()
    tile.paste(picture_of(scene, window))
    return tile


def _data_url(picture: Image.Image) -> str:
    picture.save(buffer := io.BytesIO(), "WEBP", quality=WEBP_QUALITY, method=1)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
