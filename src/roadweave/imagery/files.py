"""Finding raster files and opening them safely from any thread."""

import os
import re
import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReaderBase

from roadweave.errors import InputError
from roadweave.imagery.remote import GDAL_OPTIONS, RemoteFile, is_url
from roadweave.imagery.suffixes import RASTER_SUFFIXES
from roadweave.outputs import StrPath

RasterSource: TypeAlias = "StrPath | DatasetReaderBase | Sequence[StrPath | DatasetReaderBase]"

# Marks the rasters that roadweave writes, and says what each is.
OUTPUT_TAG = "ROADWEAVE_OUTPUT"
SIMULATED_IMAGERY = "simulated imagery"
LAND_USE = "land use"
MAX_FILE_PIXELS = 10**12
MAX_BLOCK_BYTES = 2**32
# These decode only from the top, so opening a large one anew for each window would take quadratic time.
SEQUENTIAL_DRIVERS = ("JPEG", "PNG", "WEBP")
KEEP_OPEN_PIXELS = 2**24
REMOTE = re.compile(r"://|/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs|hdfs)")

# A missing georeference gets its own message. The filter is global because `catch_warnings` is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


class RasterFile:
    """A raster on disk or on a web server, or a dataset that the caller opened."""

    def __init__(self, source: "StrPath | DatasetReaderBase") -> None:
        self.lock = threading.RLock()
        self._is_callers = isinstance(source, DatasetReaderBase)
        self._shared = source if self._is_callers else None
        self._remote = RemoteFile(str(source)) if is_url(source) else None
        self._keeps_open, self._driver = False, None
        if self._remote:
            self.path, self.name = None, self._remote.name
        else:
            self.path = Path(source.name if isinstance(source, DatasetReaderBase) else source).absolute()
            self.name = self.path.name.partition("?")[0]
            if not (self._is_callers or self.path.exists()):
                raise InputError(f"{source} does not exist; give the path of an image or folder, or an https address.")
        with self.open() as dataset:
            self._check_limits(dataset)
            self._driver = dataset.driver
            self.parts = [] if self._remote else list(map(Path, dataset.files))
            if self.path and not self._is_callers:
                self.parts = self._local_parts(dataset, set())
            self.written_as: str | None = dataset.tags().get(OUTPUT_TAG)
            sequential = dataset.driver in SEQUENTIAL_DRIVERS or dataset.block_shapes[0] == dataset.shape
            self._keeps_open = sequential and dataset.width * dataset.height > KEEP_OPEN_PIXELS

    def __getstate__(self) -> dict[str, Any]:
        if self._is_callers:
            raise InputError(f"{self.name} is an open dataset, which cannot go to a cluster; give its path instead.")
        return vars(self) | {"lock": None, "_shared": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    @property
    def crs_file(self) -> Path | None:
        """The `.prj` beside the file, if there is one."""
        return sidecar if self.path and (sidecar := self.path.with_suffix(".prj")).is_file() else None

    def keep_open(self) -> None:
        """Share one handle from now on, so that GDAL decodes a block once for all the windows that touch it."""
        self._keeps_open = True

    def version(self) -> object:
        """Changes whenever the pixels may have; new each time where that cannot be told."""
        if self._remote or self._is_callers or not all(map(Path.exists, self.parts)):
            return (self._remote and self._remote.version()) or uuid.uuid4()
        stats = {part.resolve(): part.stat() for part in self.parts}
        return [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()]

    def _local_parts(self, dataset: DatasetReaderBase, seen: set[Path]) -> list[Path]:
        """The files that a dataset reads, through any VRT inside it. None may need a connection."""
        if dataset.driver in ("WMS", "WMTS", "WCS") or any(map(REMOTE.search, dataset.files)):
            raise InputError(f"{self.name} refers to remote data; download it first, or give its own address.")
        parts = list(map(Path, dataset.files))
        seen.add(Path(dataset.name).resolve())
        for path in [path for path in parts if path.suffix.lower() == ".vrt"]:
            if path.resolve() not in seen:
                with rasterio.open(path) as inner:
                    parts += self._local_parts(inner, seen)
        return parts

    def _check_limits(self, dataset: DatasetReaderBase) -> None:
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
    def open(self, *, for_pixels: bool = False) -> Iterator[DatasetReaderBase]:
        """A handle for this thread alone. Any failure to decode becomes an error that names the file."""
        # Looking up a GeoTIFF's CRS takes longer than reading a small window of it.
        options = {"GEOREF_SOURCES": "NONE"} if for_pixels and self._driver == "GTiff" else {}
        try:
            # Without the first two, GDAL fills the missing part of a truncated picture and carries on.
            with rasterio.Env(
                GDAL_ERROR_ON_LIBJPEG_WARNING=True,
                GDAL_PNG_WHOLE_IMAGE_OPTIM=False,
                GDAL_READDIR_LIMIT_ON_OPEN=100,
                **(GDAL_OPTIONS if self._remote else {}),
            ):
                if self._is_callers or self._keeps_open:
                    with self.lock:
                        self._shared = self._shared or self._opened()
                        yield self._shared
                else:
                    with self._opened(**options) as dataset:
                        yield dataset
        except RasterioError as error:
            if self._remote:
                raise self._remote.failure() from None  # GDAL's message holds the whole address
            raise InputError(
                f"{self.name} cannot be read, since it is truncated, damaged, missing a part or not an image; "
                "copy or export it again, or give GPS traces with --gps."
            ) from error

    def _opened(self, **options: str) -> DatasetReaderBase:
        # Another format could send GDAL on to other addresses, or to this machine's files.
        path, driver = (self._remote.gdal_path, "GTiff") if self._remote else (self.path, self._driver)
        return rasterio.open(path, driver=driver, **options)


def is_our_raster(path: Path) -> bool:
    """Whether roadweave wrote a file. Users correct land-use maps, so only `landuse`, which can tell, replaces one."""
    try:
        return RasterFile(path).written_as not in (None, LAND_USE)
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
        if isinstance(item, DatasetReaderBase) or is_url(item) or not Path(item).is_dir():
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
