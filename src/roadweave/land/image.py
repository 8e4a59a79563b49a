"""A multispectral image, from one file or from a file for each band."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, Resampling
from rasterio.warp import reproject

from roadweave.errors import InputError, first_few, require_between
from roadweave.geo.grid import Grid, Window
from roadweave.imagery.bands import has_mask, true_alpha
from roadweave.imagery.files import RasterFile, RasterSource, open_rasters
from roadweave.imagery.placement import Placement, stated_placement
from roadweave.land.band_names import BAND, NIR, RED, role_of
from roadweave.land.legend import MAX_PIXELS
from roadweave.land.tables import listed

log = logging.getLogger(__name__)

MAX_BANDS = 32
# Files that share less of their ground are tiles of a mosaic, not bands of one image.
MIN_OVERLAP = 0.8
# No measurement is this low, and files that do not declare their nodata use such values for it.
UNTAGGED_FILL = -9999
Planes = NDArray[np.float32]


@dataclass(frozen=True)
class BandFile:
    """The bands of one file, and what marks its empty pixels."""

    file: RasterFile
    placement: Placement
    indexes: list[int]
    nodata: float | None
    masked: bool
    alpha: int | None

    @classmethod
    def open(cls, file: RasterFile, crs: str | None) -> "BandFile":
        """`crs` serves a file that has none."""
        placement = stated_placement(file, crs)
        if not (placement.anchored and placement.crs and np.isfinite(placement.pixel_size_m)):
            raise InputError(f"{file.name} has no georeference to lay the zones on; give it one, or name its --crs.")
        if placement.control_points:
            raise InputError(f"{file.name} is placed by control points; warp it to a regular grid, as with gdalwarp.")
        file.keep_open()
        with file.open() as dataset:
            if ColorInterp.palette in dataset.colorinterp:
                raise InputError(
                    f"{file.name} holds a palette's numbers; give the measured bands, or expand it to RGB."
                )
            alpha = true_alpha(dataset, [1])
            # Sentinel-2 and Landsat leave their empty corners at zero, often with no tag. Elsewhere it is a value.
            nodata = 0 if dataset.nodata is None and dataset.dtypes[0] == "uint16" else dataset.nodata
            return cls(file, placement, [at for at in dataset.indexes if at != alpha], nodata, has_mask(dataset), alpha)

    def read(self, grid: Grid, window: Window) -> Planes:
        """On a window of any grid, with NaN where there is no picture."""
        own = self.placement.grid
        if (own.crs, own.transform, own.whole) == (grid.crs, grid.transform, grid.whole):
            return self._read(window)
        target = grid.part(window)
        outline = Placement(*window.shape, target.crs, target.transform).outline(own.crs)
        source = Window.around(self.placement.to_pixels(outline, own.crs)).grown(2).clipped(own.whole)
        planes = np.full((len(self.indexes), *window.shape), np.nan, np.float32)
        if all(source.shape):
            places = {"src_transform": own.part(source).transform, "dst_transform": target.transform}
            systems = {"src_crs": own.crs, "dst_crs": grid.crs, "src_nodata": np.nan, "dst_nodata": np.nan}
            reproject(self._read(source), planes, resampling=Resampling.bilinear, **places, **systems)
        return planes

    def _read(self, window: Window) -> Planes:
        with self.file.open() as dataset:
            planes = dataset.read(self.indexes, window=window.ranges, out_dtype="float32")
            with np.errstate(over="ignore"):
                is_fill = planes == np.float32(np.nan if self.nodata is None else self.nodata)
            # Where the fill is zero, one dark band is still a picture.
            empty = is_fill.all(0) if self.nodata == 0 else is_fill.any(0)
            empty |= (planes <= UNTAGGED_FILL).any(0)
            if self.masked:
                empty |= dataset.read_masks(1, window=window.ranges) == 0
            if self.alpha:
                empty |= dataset.read(self.alpha, window=window.ranges) == 0
        planes[:, empty] = np.nan
        return planes


@dataclass(frozen=True)
class Image:
    """All bands on the grid of the finest."""

    name: str
    files: list[BandFile]
    placement: Placement
    # The positions of red and near-infrared, if both are known.
    red_nir: tuple[int, int] | None

    def read(self, window: Window) -> tuple[Planes, NDArray[np.bool_]]:
        """The bands, and the pixels that have them all."""
        planes = np.concatenate([file.read(self.placement.grid, window) for file in self.files])
        return planes, np.isfinite(planes).all(0)


def open_image(source: RasterSource, crs: str | None, red: int | None, nir: int | None) -> Image:
    """`red` and `nir` count from 1 through the files' bands."""
    files = [BandFile.open(file, crs) for file in _band_files(source)]
    name = first_few([one.file.name for one in files], 1)
    finest = min(files, key=lambda file: round(file.placement.pixel_size_m, 3))
    count, placement = sum(len(file.indexes) for file in files), finest.placement
    if placement.rows * placement.columns > MAX_PIXELS or count > MAX_BANDS:
        raise InputError(
            f"{name} has over {MAX_PIXELS:,} pixels or {MAX_BANDS} bands, the limit; cut out what you need."
        )
    ground = placement.grid.whole.box
    for one in files:
        outline = shapely.make_valid(
            shapely.Polygon(placement.to_pixels(one.placement.outline(placement.crs), placement.crs))
        )
        if not outline.intersection(ground).area >= MIN_OVERLAP * ground.area:
            raise InputError(
                f"{one.file.name} and {finest.file.name} show different ground; give the bands of one scene, "
                "or join tiles first, as with gdalbuildvrt."
            )
    red_nir = _red_and_nir(files, red, nir, count)
    chosen = "no NDVI, as --red and --nir are unknown" if not red_nir else "red is {}, near-infrared {}"
    numbers = (at + 1 for at in red_nir or ())
    log.info("%s: %d bands at %.3g m; %s.", name, count, placement.pixel_size_m, chosen.format(*numbers))
    return Image(name, files, placement, red_nir)


def _band_files(source: RasterSource) -> list[RasterFile]:
    """A product's folder also holds previews and quality masks, which are not named as bands are."""
    files = list({file.path or file: file for file in open_rasters(source)}.values())
    items = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    bands = [file for file in files if BAND.search(Path(file.name).stem)]
    if len(bands) in (0, 1, len(files)) or not all(
        isinstance(one, str | os.PathLike) and Path(one).is_dir() for one in items
    ):
        return files
    log.info("%s are not named as bands, and are left out.", listed(file.name for file in files if file not in bands))
    return bands


def _red_and_nir(files: list[BandFile], red: int | None, nir: int | None, count: int) -> tuple[int, int] | None:
    require_between("--red", red, 1, count)
    require_between("--nir", nir, 1, count)
    described, tagged = [], []
    for one in files:
        with one.file.open() as dataset:
            stem = Path(one.file.name).stem if len(one.indexes) == 1 else ""
            described += [(dataset.descriptions[at - 1] or "", stem, dataset.tags(at)) for at in one.indexes]
            tagged += [dataset.colorinterp[at - 1].name for at in one.indexes]
    context = " ".join([*(one.file.name for one in files), *(text for text, _, _ in described)])
    roles = [role_of(text, tags, context) or role_of(stem, {}, context) for text, stem, tags in described]
    found = [
        asked - 1 if asked else next((names.index(role) for names in (roles, tagged) if role in names), None)
        for role, asked in ((RED, red), (NIR, nir))
    ]
    if found[0] is None or found[1] is None or found[0] == found[1]:
        if red or nir:
            raise InputError("--red and --nir must be two different bands; give both numbers.")
        return None
    return found[0], found[1]
