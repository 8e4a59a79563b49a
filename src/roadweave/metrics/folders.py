"""Matching two folders' tiles by name."""

import logging
import os
from pathlib import Path

from roadweave.errors import InputError
from roadweave.imagery.suffixes import RASTER_SUFFIXES
from roadweave.maps.reading import OSM_SUFFIXES

log = logging.getLogger(__name__)

VECTOR_SUFFIXES = (
    ".gpkg",
    ".geojson",
    ".json",
    ".shp",
    ".zip",
    ".fgb",
    ".parquet",
    ".geoparquet",
    ".kml",
    ".gml",
    ".gpx",
)


def is_raster(source: object) -> bool:
    """Whether a source is a raster file or an open raster dataset."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in RASTER_SUFFIXES
    return hasattr(source, "read_masks")


def pair_tiles(predicted: Path, truth: Path) -> dict[str, tuple[Path | None, Path]]:
    """Each true tile by name, with the prediction of that name whatever its suffix or letter case."""
    found, real = _tiles(predicted), _tiles(truth)
    if not real:
        raise InputError(f"{truth} holds no lines or masks to score against; name the folder that does.")
    if extra := sorted(found.keys() - real.keys()):
        log.warning(
            "%d prediction(s), such as %s, have no truth and are not scored.", len(extra), found[extra[0]][1].name
        )
    return {name: (found[key][1] if key in found else None, path) for key, (name, path) in real.items()}


def _tiles(folder: Path) -> dict[str, tuple[str, Path]]:
    tiles: dict[str, tuple[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        suffixes = (*OSM_SUFFIXES, *VECTOR_SUFFIXES, *RASTER_SUFFIXES)
        suffix = next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), None)
        if suffix and not path.name.startswith("."):
            name = path.name[: -len(suffix)]
            if tiles.setdefault(name.casefold(), (name, path))[1] != path:
                raise InputError(f"{folder} has two files named {name}; remove one.")
    return tiles
