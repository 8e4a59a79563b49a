"""Parquet, data frames, and points or lines in any vector file, GPX among them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyogrio

from roadweave.errors import InputError
from roadweave.traces.readers.columns import (
    COORDINATE_ROLES,
    Batch,
    NamedColumns,
    by_role,
    find_roles,
    has_coordinates,
    no_coordinates,
)

BATCH_ROWS = 250_000
MAX_FIXES = 300_000_000
# A GPX file's routes are plans and its waypoints are places, so only its tracks were travelled.
GPX_LAYER = "track_points"


def require_few_enough(count: int, name: str) -> None:
    """Refuse more fixes than one machine can hold."""
    if count > MAX_FIXES:
        raise InputError(f"{name} brings the fixes to over {MAX_FIXES:,}, the limit; split the data by area.")


def read_parquet(path: Path, named: NamedColumns) -> Iterator[Batch]:
    """A plain table or GeoParquet."""
    with pyarrow.parquet.ParquetFile(path) as file:
        require_few_enough(file.metadata.num_rows, path.name)
        geo = json.loads((file.schema_arrow.metadata or {}).get(b"geo", "{}"))
        geometry = geo.get("primary_column")
        headers = _headers(file.schema_arrow.names, geometry, named, path.name)
        crs = geo["columns"][geometry].get("crs") if geometry and headers.get("lonlat") == geometry else None
        for rows in file.iter_batches(BATCH_ROWS, columns=list(set(headers.values()))):
            yield by_role(rows, headers, crs=crs and json.dumps(crs))


def read_frame(frame: pd.DataFrame, named: NamedColumns, name: str) -> Iterator[Batch]:
    """A DataFrame or GeoDataFrame, whose index may hold the times or ids."""
    geometry = frame.active_geometry_name if isinstance(frame, gpd.GeoDataFrame) else None
    frame = with_index_as_columns(frame)
    headers = _headers(list(frame.columns), geometry, named, name)
    return frame_batches(frame, headers, frame.crs if geometry and headers.get("lonlat") == geometry else None)


def with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """And with text for the columns' names."""
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.name is None:
        frame = frame.rename_axis("timestamp")
    frame = frame.reset_index(drop=any(level in frame for level in frame.index.names) or not any(frame.index.names))
    return frame.rename(columns=str)


def frame_batches(frame: pd.DataFrame, headers: dict[str, str], crs: object = None) -> Iterator[Batch]:
    """The columns of these names, by role."""

    def as_arrow(column: pd.Series) -> pa.Array:
        if column.dtype == "geometry":
            return pa.array(gpd.GeoSeries(column).to_wkb().to_numpy(), pa.binary())
        values = pa.array(column.astype("string") if column.dtype == object else column)
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values

    for first in range(0, len(frame), BATCH_ROWS):
        rows = frame.iloc[first : first + BATCH_ROWS]
        yield Batch({role: as_arrow(rows[header]) for role, header in headers.items()}, headers, crs)


def read_vector(path: Path, named: NamedColumns) -> Iterator[Batch]:
    """The layer of points or lines in a file that GDAL reads."""
    layers = {name: kind for name, kind in pyogrio.list_layers(path) if kind and "Polygon" not in kind}
    names = [GPX_LAYER] if GPX_LAYER in layers else list(layers)
    if len(names) != 1:
        found = f"several layers ({', '.join(names)})" if names else "no points or lines"
        raise InputError(f"{path.name} has {found}; save the traces in a file of their own.")
    with pyogrio.open_arrow(path, layer=names[0], batch_size=BATCH_ROWS, use_pyarrow=True) as (about, blocks):
        geometry = about["geometry_name"] or "wkb_geometry"
        headers = _headers(blocks.schema.names, geometry, {} if names == [GPX_LAYER] else named, path.name)
        for rows in blocks:
            yield by_role(rows, headers, crs=about["crs"] if headers.get("lonlat") == geometry else None)


def _headers(names: Sequence[str], geometry: str | None, named: NamedColumns, file_name: str) -> dict[str, str]:
    """Each role's column. Geometry comes before any columns of coordinates, unless the user named those."""
    if geometry and not COORDINATE_ROLES & set(named):
        named = {**named, "lonlat": names.index(geometry) + 1}
    positions = find_roles(names, named, file_name)
    if not has_coordinates(positions):
        raise no_coordinates(names, file_name)
    return {role: names[position] for role, position in positions.items()}
