"""Finding raster files and opening them safely from any thread."""

import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReaderBase

from roadweave.errors import InputError
from roadweave.imagery.suffixes import RASTER_SUFFIXES
from roadweave.outputs import StrPath

RasterSource: TypeAlias = "StrPath | DatasetReaderBase | Sequence[StrPath | DatasetReaderBase]"

# Marks the rasters that roadweave writes, and says what each is.
OUTPUT_TAG = "ROADWEAVE_OUTPUT"
SIMULATED_IMAGERY = "simulated imagery"
MAX_FILE_PIXELS = 10**12
MAX_BLOCK_BYTES = 2**32
# These decode only from the top, so opening a large one anew for each window would take quadratic time.
SEQUENTIAL_DRIVERS = ("JPEG", "PNG", "WEBP")
KEEP_OPEN_PIXELS = 2**24
REMOTE = re.compile(r"://|/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs|hdfs)")

# A missing georeference gets its own message. The filter is global because `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RasterFile:
    """A raster on disk, or a dataset that the caller opened."""

    def __init__(self, source: "StrPath | DatasetReaderBase") -> None:
        self._lock = threading.Lock()
        self._shared = source if isinstance(source, DatasetReaderBase) else None
        self.path = Path(source.name if isinstance(source, DatasetReaderBase) else source)
        self.name = self.path.name.partition("?")[0]
        if self._shared is None and not self.path.exists():
            raise InputError(f"{source} does not exist; give the path of a local image or folder.")
        with self.open() as dataset:
            self._check_limits(dataset)
            self.parts = [Path(name) for name in dataset.files]
            self.written_as: str | None = dataset.tags().get(OUTPUT_TAG)
            sequential = dataset.driver in SEQUENTIAL_DRIVERS or dataset.block_shapes[0] == dataset.shape
            if self._shared is None and sequential and dataset.width * dataset.height > KEEP_OPEN_PIXELS:
                self._shared = rasterio.open(self.path)

    def _check_limits(self, dataset: DatasetReaderBase) -> None:
        if self._shared is None and _is_remote(dataset, {self.path.resolve()}):
            raise InputError(f"{self.name} refers to remote data, and roadweave works offline; download it first.")
        if not dataset.count or dataset.dtypes[0].startswith("complex"):
            raise InputError(f"{self.name} has no ordinary image band; export the picture as a GeoTIFF.")
        if dataset.width * dataset.height > MAX_FILE_PIXELS:
            raise InputError(
                f"{self.name} claims {dataset.width:,} by {dataset.height:,} pixels "
                f"(the limit is {MAX_FILE_PIXELS:,} in all); cut it into parts."
            )
        if np.prod(dataset.block_shapes[0]) * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
            raise InputError(f"{self.name} has blocks of more than 4 GiB; save it as a tiled GeoTIFF.")

    @contextmanager
    def open(self) -> Iterator[DatasetReaderBase]:
        """A handle for this thread alone. Any failure to decode becomes an error that names the file."""
        try:
            # Without the first two, GDAL fills the missing part of a truncated picture and carries on.
            with rasterio.Env(
                GDAL_ERROR_ON_LIBJPEG_WARNING=True,
                GDAL_PNG_WHOLE_IMAGE_OPTIM=False,
                GDAL_READDIR_LIMIT_ON_OPEN=100,
            ):
                if self._shared is None:
                    with rasterio.open(self.path) as dataset:
                        yield dataset
                else:
                    with self._lock:
                        yield self._shared
        except RasterioError as error:
            raise InputError(
                f"{self.name} cannot be read, since it is truncated, damaged, missing a part or not an image; "
                "copy or export it again, or give GPS traces with --gps."
            ) from error


def _is_remote(dataset: DatasetReaderBase, seen: set[Path]) -> bool:
    """Whether reading a dataset, or a VRT inside it, would open a connection."""
    if dataset.driver in ("WMS", "WMTS", "WCS") or any(map(REMOTE.search, dataset.files)):
        return True
    for path in {Path(name).resolve() for name in dataset.files if name.lower().endswith(".vrt")} - seen:
        seen.add(path)
        with rasterio.open(path) as inner:
            if _is_remote(inner, seen):
                return True
    return False


def is_our_raster(path: Path) -> bool:
    """Whether roadweave wrote a file."""
    try:
        return RasterFile(path).written_as is not None
    except InputError:
        return False


def rasters_in(folder: Path) -> list[Path]:
    """The raster files directly inside a folder, less hidden ones."""
    paths = sorted(folder.iterdir())
    return [path for path in paths if path.suffix.lower() in RASTER_SUFFIXES and not path.name.startswith(".")]


def open_rasters(source: RasterSource) -> list[RasterFile]:
    """Open files, datasets and the contents of folders, passing over roadweave's own results in a folder."""
    files = []
    for item in [source] if isinstance(source, str | os.PathLike | DatasetReaderBase) else source:
        if isinstance(item, DatasetReaderBase) or not Path(item).is_dir():
            files.append(RasterFile(item))
        elif found := [
            file for file in map(RasterFile, rasters_in(Path(item))) if file.written_as in (None, SIMULATED_IMAGERY)
        ]:
            files += found
        else:
            raise InputError(f"{item} holds no image ({', '.join(RASTER_SUFFIXES)}); name the folder that does.")
    if not files:
        raise InputError("No image was given; name a file or a folder.")
    return files
