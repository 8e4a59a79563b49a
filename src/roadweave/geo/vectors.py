"""Reading the layers of any vector file."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from roadweave.errors import InputError

MAX_VECTOR_BYTES = 2**32


def require_file(path: Path, max_bytes: int = MAX_VECTOR_BYTES) -> None:
    """Refuse a file that is missing or past the limit."""
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path.")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path.name} is larger than {max_bytes / 2**30:g} GiB, the limit; cut out the part you need.")


def read_layers(path: Path, *, skipping: str) -> dict[str, gpd.GeoDataFrame]:
    """A file's layers by name, less those whose geometry type matches a pattern such as `Point|Line`."""
    require_file(path)
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            return {path.stem: gpd.read_parquet(path)}
        layers = gpd.list_layers(path).dropna()
        return {
            name: gpd.read_file(path, layer=name) for name in layers.name[~layers.geometry_type.str.contains(skipping)]
        }
    except (OSError, RuntimeError, ValueError, shapely.errors.GEOSException) as error:
        raise InputError(f"{path.name} is not a readable vector file; save it as GeoJSON or GeoPackage.") from error


def require_on_earth(shapes: gpd.GeoSeries, name: str, fix: str = "save it with its true CRS") -> None:
    """Refuse coordinates that cannot be what their CRS says."""
    xy = shapely.get_coordinates(shapes.to_numpy())
    if not np.isfinite(xy).all():
        raise InputError(f"{name} has coordinates that are not numbers; repair or delete those features.")
    if shapes.crs and shapes.crs.is_geographic and (np.abs(xy) > (360, 90)).any():
        raise InputError(f"{name} has coordinates that are not degrees; put longitude first, or {fix}.")
