"""Finding trace files, and choosing the reader for each."""

import csv
import os
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa

from roadweave.errors import InputError
from roadweave.formats.by_suffix import is_network
from roadweave.geo.vectors import require_file
from roadweave.outputs import StrPath
from roadweave.traces.readers import delimited, kml, nmea, tables
from roadweave.traces.readers.columns import Batch, NamedColumns

TraceSource: TypeAlias = "StrPath | pd.DataFrame | Sequence[StrPath | pd.DataFrame]"
TraceFile: TypeAlias = "Path | pd.DataFrame"

COMPRESSED = (".gz", ".bz2", ".zst")
PARQUET = (".parquet", ".geoparquet", ".pq")
KML = (".kml", ".kmz")
VECTOR = (".gpx", ".geojson", ".json", ".geojsonl", ".geojsons", ".gpkg", ".shp", ".fgb", ".gml", ".sqlite", ".tab")
TEXT = (".csv", ".tsv", ".txt", ".plt", ".nmea", ".nma", ".log", ".dat")
SUFFIXES = PARQUET + KML + VECTOR + TEXT
# Lists and notes that come with published sets of traces.
NOT_TRACES = ("readme", "license", "licence", "labels")


def name_of(file: TraceFile) -> str:
    """What messages call a source."""
    return file.name if isinstance(file, Path) else "The data frame"


def find_files(source: TraceSource, kind: str = "traces", suffixes: tuple[str, ...] = SUFFIXES) -> list[TraceFile]:
    """Each file once, with folders searched at every depth."""
    files: dict[object, TraceFile] = {}
    for item in [source] if isinstance(source, str | os.PathLike | pd.DataFrame) else source:
        if isinstance(item, pd.DataFrame):
            files[id(item)] = item
            continue
        path = Path(item)
        require_file(path, delimited.MAX_TEXT_BYTES)
        found = [path]
        if path.is_dir():
            found = [file for file in sorted(path.rglob("*")) if suffix_of(file) in suffixes and _is_data(file, path)]
        if not found:
            raise InputError(f"{path} holds no file of {kind}, such as .csv, .parquet or .gpx; check the folder.")
        files |= {file.resolve(): file for file in found}
    if not files:
        raise InputError(f"No file of {kind} was given; name one, or a folder of them.")
    return list(files.values())


def read_batches(file: TraceFile, named: NamedColumns) -> Iterator[Batch]:
    """A file's rows, some at a time."""
    # GDAL warns with remarks on schemas.
    with refusing_damaged(file, "a file of traces"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield from _reader(file, named)


@contextmanager
def refusing_damaged(file: TraceFile, expected: str) -> Iterator[None]:
    """Turn any library's failure to read a file into an error that names it."""
    try:
        yield
    except (
        OSError,
        RuntimeError,
        ValueError,
        pa.ArrowException,
        csv.Error,
        ElementTree.ParseError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{name_of(file)} is cut short, damaged or not {expected}; export it again.") from error


def suffix_of(path: Path) -> str:
    """Less that of its compression."""
    return Path(path.stem if path.suffix.lower() in COMPRESSED else path.name).suffix.lower()


def _is_data(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    return not hidden and path.stem.lower() not in NOT_TRACES and path.is_file() and not is_network(path)


def _reader(file: TraceFile, named: NamedColumns) -> Iterator[Batch]:
    if not isinstance(file, Path):
        return tables.read_frame(file, named, name_of(file))
    suffix = suffix_of(file)
    if suffix in PARQUET:
        return tables.read_parquet(file, named)
    if suffix in KML:
        return kml.read_kml(file)
    if suffix in (*VECTOR, ".zip"):
        return tables.read_vector(file, named)
    if suffix == ".plt":
        return delimited.read_geolife(file)
    head = delimited.read_head(file)
    if nmea.SENTENCE.search(head):
        return nmea.read_nmea(file)
    return delimited.read_rows(file, delimited.find_layout(head, named, file.name))
