"""The files of `--places` and `--hubs`: points, polygons, or a table of coordinates."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from roadweave.errors import InputError
from roadweave.geo.crs import WGS84, parse_crs
from roadweave.geo.vectors import read_layers, require_file, require_on_earth
from roadweave.network.sketch import Floats
from roadweave.outputs import StrPath
from roadweave.traces.readers import values
from roadweave.traces.readers.amounts import amounts
from roadweave.traces.readers.columns import COORDINATE_ROLES, ROLES, find_roles, has_coordinates, plain_name
from roadweave.traces.readers.delimited import HEAD_CHARS, find_layout

log = logging.getLogger(__name__)

PlaceSource: TypeAlias = "StrPath | pd.DataFrame | gpd.GeoSeries"

MAX_TABLE_BYTES = 2**29
MAX_PLACES = 5_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
NAME_COLUMNS = ("name", "placename", "place", "label", "title", "nom", "nombre", "village")
ONLY_COORDINATES = dict.fromkeys(set(ROLES) - COORDINATE_ROLES)
# As East Asian keyboards type digits and signs.
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


@dataclass(frozen=True)
class PlaceTable:
    """The user's rows with their own columns. A row without a position has no geometry."""

    name: str
    path: Path | None
    table: gpd.GeoDataFrame

    def population(self, column: str) -> Floats:
        """A column as numbers of people; blanks count as none."""
        spelt = [name for name in self.table.columns if name == column or plain_name(name) == plain_name(column)]
        if not spelt:
            known = ", ".join(self.table.columns.drop("geometry")[:12]) or "none"
            raise InputError(f"{self.name} has no column {column!r} for --population; its columns are {known}.")
        cells = self.table[column if column in spelt else spelt[0]]
        is_numeric = pd.api.types.is_numeric_dtype(cells)
        given = pa.array(cells.to_numpy(float, na_value=np.nan)) if is_numeric else _as_arrow(cells)
        people = amounts(given, self.name, column, are_whole=True)
        if blank := int(np.isnan(people).sum()):
            log.warning(
                "%s: %d of %d places have no %s, and count as no people.", self.name, blank, len(people), column
            )
        return np.nan_to_num(people)


def read_places(source: PlaceSource, role: str, crs: str | None, map_crs: CRS | None) -> PlaceTable:
    """`role` is "places" or "hubs". `crs` serves a source that has none; a table is otherwise in degrees."""
    try:
        stated = parse_crs(crs) if crs else None
    except CRSError:
        raise InputError(f"--places-crs cannot be {crs!r}; give a code such as EPSG:3857.") from None
    path = None if isinstance(source, pd.DataFrame | gpd.GeoSeries) else Path(source)
    name = path.name if path else f"The table of {role}"
    if path:
        table = _read_table(path) if path.suffix.lower() in TABLE_SUFFIXES else _read_layer(path, role)
    else:
        table = gpd.GeoDataFrame(geometry=source) if isinstance(source, gpd.GeoSeries) else source
    if not 0 < len(table) <= MAX_PLACES:
        raise InputError(f"{name} holds {len(table):,} {role}; give from 1 to {MAX_PLACES:,}.")
    table = table.reset_index(drop=table.index.name in (None, *table.columns))
    if isinstance(table, gpd.GeoDataFrame):
        shapes, table = table.geometry, pd.DataFrame(table.drop(columns=table.geometry.name))
    else:
        shapes = gpd.GeoSeries(_shapes_of(table, name), crs=stated or (map_crs and WGS84))
    shapes = (shapes if shapes.crs else shapes.set_crs(stated)).force_2d()
    shapes = shapes.mask(shapes.is_empty)
    if (shapes.crs is None) != (map_crs is None):
        raise InputError(f"{name} and the roads cannot be laid on each other; give both a CRS, or pass --places-crs.")
    require_on_earth(shapes, name, "pass --places-crs")
    if shapes.isna().all():
        raise InputError(f"{name} holds no readable position; write them like -58.38 or 58.38W.")
    if shapes.isna().any():
        log.warning("%s: %d of %d %s have no position.", name, shapes.isna().sum(), len(shapes), role)
    table = table.set_axis(_distinct(list(map(str, table.columns))), axis=1)
    return PlaceTable(name, path, gpd.GeoDataFrame(table, geometry=shapes.rename("geometry")))


def _distinct(names: list[str], taken: tuple[str, ...] = ("geometry", "geom", "fid")) -> list[str]:
    """Column names that a GeoPackage can hold, since it ignores their case."""
    used, distinct = set(taken), []
    for name in names:
        name = name.strip() or "column"
        while name.casefold() in used:
            name += "_own"
        used.add(name.casefold())
        distinct.append(name)
    return distinct


def labels_of(table: pd.DataFrame, names: tuple[str, ...] = (*NAME_COLUMNS, "id")) -> pd.Series:
    """What to call each place: the first of some columns, or else its row's number."""
    numbers = pd.Series([f"row {number + 1}" for number in range(len(table))], table.index, "string")
    columns = {plain_name(column): column for column in table.columns[::-1]}
    column = next((columns[name] for name in names if name in columns), None)
    return numbers if column is None else table[column].astype("string").replace("", None).fillna(numbers)


def beside(table: gpd.GeoDataFrame, results: pd.DataFrame) -> gpd.GeoDataFrame:
    """The user's columns and then ours. One of theirs with one of our names, such as OSM's `access`, gains `_own`."""
    own = pd.DataFrame(table.drop(columns="geometry"))
    own = own.set_axis(_distinct(list(own.columns), tuple(results.columns)), axis=1)
    own = own.astype({name: "string" for name in own.columns if own[name].dtype.kind in "Om"})
    return gpd.GeoDataFrame(pd.concat([own, results], axis=1), geometry=table.geometry)


def _read_layer(path: Path, role: str) -> gpd.GeoDataFrame:
    layers = {name: layer for name, layer in read_layers(path, skipping="Line").items() if len(layer)}
    layers = {role: layers[role]} if role in layers else layers
    if len(layers) != 1:
        found = f"several layers ({', '.join(layers)})" if layers else "no points or polygons"
        raise InputError(f"{path.name} has {found}; save the {role} in a file of their own, or as CSV.")
    return next(iter(layers.values()))


def _read_table(path: Path) -> pd.DataFrame:
    """Every cell stays text, so that an id such as 007 survives."""
    require_file(path, MAX_TABLE_BYTES)
    try:
        with path.open(encoding="utf-8-sig") as file:
            try:
                layout = find_layout(file.read(HEAD_CHARS), ONLY_COORDINATES, path.name)
            except InputError:
                raise _no_coordinates(path.name) from None
            file.seek(0)
            for _ in range(layout.lines_before - 1):
                file.readline()
            cells = pd.read_csv(file, sep=layout.delimiter, header=None, dtype="string", keep_default_na=False)
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8.") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path.name} has a row with more cells than its header, or a quotation mark that is never closed; "
            "put quotation marks around names with commas in them."
        ) from error
    rows = cells.iloc[1:].replace("", None).dropna(how="all").set_axis(cells.iloc[0].fillna(""), axis=1)
    return rows.loc[:, (rows.columns != "") | rows.notna().any().to_numpy()].rename_axis(columns=None)


def _as_arrow(cells: pd.Series) -> pa.Array:
    text = cells.astype("string").str.translate(FULL_WIDTH)
    return pa.array(text.to_numpy(object, na_value=None), pa.string())


def _no_coordinates(name: str) -> InputError:
    return InputError(f"{name} needs a header with one column named like lon and one like lat; rename its columns.")


def _shapes_of(table: pd.DataFrame, name: str) -> list[shapely.Geometry | None]:
    try:
        roles = find_roles(list(map(str, table.columns)), ONLY_COORDINATES, name)
    except InputError:
        roles = {}
    if not has_coordinates(roles):
        raise _no_coordinates(name)
    cells = {role: _as_arrow(table.iloc[:, at]) for role, at in roles.items()}
    if "lon" in cells and "lat" in cells:
        xy = np.c_[values.degrees(cells["lon"]), values.degrees(cells["lat"])]
        for axis, mark in enumerate(("ew", "ns")):
            if mark in cells:
                xy[:, axis] = np.where(values.is_negative_mark(cells[mark]), -np.abs(xy[:, axis]), xy[:, axis])
    elif "lonlat" in cells and any(shapes := shapely.from_wkt(cells["lonlat"].to_pylist(), "ignore")):
        return list(shapes)
    else:
        xyz, row, _ = values.vertices(cells.get("lonlat", cells.get("latlon")))
        xy = np.full((len(table), 2), np.nan)
        xy[row] = xyz[:, :2] if "lonlat" in cells else xyz[:, 1::-1]
    return list(np.where(np.isfinite(xy).all(1), shapely.points(np.nan_to_num(xy)), None))
