"""Reading and writing a network in the format that its suffix names."""

import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
from shapely.errors import ShapelyError

from roadweave.errors import InputError, OutputError
from roadweave.formats import geojson, geopackage, geoparquet
from roadweave.formats.record import FORMAT_VERSION, Record, checksum
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged

FORMATS = {
    ".gpkg": geopackage,
    ".geojson": geojson,
    ".json": geojson,
    ".parquet": geoparquet,
    ".geoparquet": geoparquet,
}
UNREADABLE = (OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError, ShapelyError)


def _format_of(path: Path, error: type[InputError | OutputError]) -> ModuleType:
    if path.suffix.lower() not in FORMATS:
        raise error(f"{path} has no known suffix; end its name in .gpkg, .geojson or .parquet.")
    return FORMATS[path.suffix.lower()]


def _read(path: Path) -> tuple[RoadNetwork, Record]:
    format_ = _format_of(path, InputError)
    if not path.is_file():
        raise InputError(f"{path} does not exist; check the path.")
    try:
        record = format_.read_record(path)
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer release; upgrade roadweave.")
        network = format_.read(path, record)
    except UNREADABLE as error:
        raise InputError(
            f"{path} is damaged or is not a roadweave network; name a file that roadweave wrote."
        ) from error
    if not np.isfinite(network.edges.length_m).all():
        raise InputError(f"{path} has edges with no length_m; fill it in, or delete those edges.")
    return network, record


def read_network(path: StrPath) -> RoadNetwork:
    """Read a file that roadweave wrote, with any edits made since."""
    return _read(Path(path))[0]


def read_if_untouched(path: Path) -> RoadNetwork | None:
    """The network in a file, if its tables are as roadweave wrote them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            network, record = _read(path)
    except InputError:
        return None
    return network if record.get("sha256") == checksum(network) else None


def is_untouched(path: Path, first_layer: str) -> bool:
    """Whether a GeoPackage that is no network holds just the tables that we wrote."""
    try:
        return not geopackage.has_users_work(path, first_layer)
    except UNREADABLE:
        return False


def is_network(path: Path) -> bool:
    """Whether roadweave wrote a file, edited since or not."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return "format_version" in FORMATS[path.suffix.lower()].read_record(path)
    except UNREADABLE:
        return False


def _holds_only_our_work(path: Path) -> bool:
    stat = path.stat()
    return _is_untouched(path.absolute(), (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=8)
def _is_untouched(path: Path, _version: object) -> bool:
    """Cached, since a run asks before its work and again after, and the answer takes reading the whole file."""
    is_geopackage = FORMATS[path.suffix.lower()] is geopackage
    return read_if_untouched(path) is not None and not (is_geopackage and geopackage.has_users_work(path))


def check_network_target(path: Path, *, has_crs: bool, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a place or format that a network cannot or must not be written to."""
    if _format_of(path, OutputError) is geojson and not has_crs:
        raise OutputError(f"{path} would need longitude and latitude, but the input has no CRS; write a .gpkg instead.")
    check_target(path, is_ours=_holds_only_our_work, overwrite=overwrite, inputs=inputs)
    geopackage.require_closed(path)


def write_network(
    network: RoadNetwork, path: StrPath, *, overwrite: bool, tables: Mapping[str, pd.DataFrame] | None = None
) -> None:
    """Write whole or not at all. Only a GeoPackage holds further `tables`."""
    path = Path(path)
    check_network_target(path, has_crs=network.crs is not None, overwrite=overwrite)
    with staged(path) as draft:
        _format_of(path, OutputError).write(network, draft, *([tables] if tables else []))
