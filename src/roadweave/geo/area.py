"""The polygons of `--area`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import shapely
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.crs import WGS84, reproject
from roadweave.geo.grid import Grid, apply_affine
from roadweave.outputs import StrPath

if TYPE_CHECKING:
    import geopandas

AreaSource: TypeAlias = "StrPath | geopandas.GeoDataFrame | geopandas.GeoSeries"
MAX_AREA_FILE_BYTES = 2**30


@dataclass(frozen=True)
class Area:
    """The ground that a user wants mapped."""

    name: str
    path: Path | None
    outline: shapely.Geometry
    crs: CRS | None

    def on_grid(self, grid: Grid) -> shapely.Geometry:
        """The outline in a grid's pixel coordinates."""
        if (self.crs is None) != (grid.crs is None):
            lacking = self.name if self.crs is None else "the imagery"
            raise InputError(f"{self.name} cannot be placed on the imagery, since {lacking} has no CRS; assign one.")
        # Clipped first, since a far part of a large area may not project at all.
        frame = shapely.transform(
            grid.whole.grown(100).box.segmentize(1000),
            lambda points: reproject(apply_affine(grid.transform, points), grid.crs, self.crs),
        )
        near = self.outline.intersection(shapely.make_valid(frame)).segmentize(frame.length / 1000)
        return shapely.transform(
            near, lambda points: apply_affine(~grid.transform, reproject(points, self.crs, grid.crs))
        )


def read_area(source: AreaSource) -> Area:
    """Read and merge the polygons of a vector file or frame."""
    import geopandas  # slow to import, and most runs have no area

    if isinstance(source, geopandas.GeoDataFrame | geopandas.GeoSeries):
        name, path, shapes = "The area", None, source.geometry
    else:
        path = Path(source)
        name, shapes = path.name, _read_shapes(path)
    parts = shapely.get_parts(shapely.make_valid(shapely.force_2d(shapes.to_numpy()), method="structure"))
    outline = shapely.union_all(parts[shapely.get_dimensions(parts) == 2])
    if outline.is_empty:
        raise InputError(f"{name} holds no polygon; draw the area as one.")
    if shapes.crs == WGS84 and np.abs(outline.bounds[1::2]).max() > 90:
        raise InputError(f"{name} has latitudes beyond 90 degrees; put longitude first, or save it with its true CRS.")
    return Area(name, path, outline, shapes.crs)


def _read_shapes(path: Path) -> "geopandas.GeoSeries":
    import geopandas

    if not path.exists():
        raise InputError(f"{path} does not exist; check the path given to --area.")
    if path.stat().st_size > MAX_AREA_FILE_BYTES:
        raise InputError(f"{path.name} is larger than 1 GiB, the limit for an area; simplify it.")
    try:
        if path.suffix.lower() in (".parquet", ".geoparquet"):
            return geopandas.read_parquet(path).geometry
        layers = geopandas.list_layers(path).dropna()
        polygonal = layers.name[~layers.geometry_type.str.contains("Point|Line")].tolist()
        if len(polygonal) > 1:
            raise InputError(f"{path.name} has several layers ({', '.join(polygonal)}); save the area on its own.")
        return (
            geopandas.read_file(path, layer=polygonal[0], columns=[]).geometry if polygonal else geopandas.GeoSeries()
        )
    except (RuntimeError, ValueError, shapely.errors.GEOSException) as error:
        raise InputError(
            f"{path.name} is not a readable vector file; save the area as GeoJSON or GeoPackage."
        ) from error
