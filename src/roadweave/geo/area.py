"""The polygons of `--area` or `--hazard`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import shapely
from pyproj import CRS
from shapely.affinity import translate

from roadweave.errors import InputError
from roadweave.geo.crs import reproject
from roadweave.geo.grid import Grid, apply_affine
from roadweave.geo.vectors import read_layers, require_on_earth
from roadweave.outputs import StrPath

AreaSource: TypeAlias = "StrPath | gpd.GeoDataFrame | gpd.GeoSeries"


@dataclass(frozen=True)
class Area:
    """The ground that a user wants mapped or scored, or that a hazard covers."""

    name: str
    path: Path | None
    outline: shapely.Geometry
    crs: CRS | None

    def within(self, frame: shapely.Geometry, crs: CRS | None, framed_name: str) -> shapely.Geometry:
        """The part of the outline inside a frame, in the frame's CRS. A far part might not project at all."""
        if (self.crs is None) != (crs is None):
            lacking = self.name if self.crs is None else framed_name
            raise InputError(f"{self.name} cannot be placed on {framed_name}, since {lacking} has no CRS; assign one.")
        middle = shapely.get_coordinates(frame.envelope.centroid)
        own_x = None if crs and crs.is_geographic else reproject(middle, crs, self.crs)[0, 0]
        frame = shapely.transform(
            frame.segmentize(frame.length / 100), lambda xy: reproject(xy, crs, self.crs, near_x=own_x)
        )
        step, frame = frame.length / 1000, shapely.make_valid(frame)
        if self.crs and self.crs.is_geographic:  # the outline may lie on both sides of the antimeridian
            frame = shapely.union_all([translate(frame, turn) for turn in (-360, 0, 360)])
        near = self.outline if frame.covers(self.outline.envelope) else self.outline.intersection(frame)
        # Long sides bend when they are reprojected. Cutting them up is slow for an outline that has none.
        xy, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(near)), return_index=True)
        if (np.hypot(*np.diff(xy, axis=0).T)[ring[:-1] == ring[1:]] > step).any():
            near = near.segmentize(step)
        return shapely.transform(near, lambda xy: reproject(xy, self.crs, crs, near_x=middle[0, 0]))

    def on_grid(self, grid: Grid) -> shapely.Geometry:
        """The outline in a grid's pixel coordinates."""
        frame = shapely.transform(grid.whole.grown(100).box, lambda xy: apply_affine(grid.transform, xy))
        return shapely.transform(
            self.within(frame, grid.crs, "the raster"), lambda xy: apply_affine(~grid.transform, xy)
        )


def read_area(source: AreaSource, frame_name: str = "The area") -> Area:
    """Read and merge the polygons of a vector file or frame."""
    if isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries):
        name, path, shapes = frame_name, None, source.geometry
    else:
        path = Path(source)
        name, layers = path.name, read_layers(path, skipping="Point|Line")
        if len(layers) > 1:
            raise InputError(f"{name} has several layers ({', '.join(layers)}); save the polygons on their own.")
        shapes = next((layer.geometry for layer in layers.values()), gpd.GeoSeries())
    require_on_earth(shapes, name)
    parts = shapely.get_parts(shapely.make_valid(shapely.force_2d(shapes.to_numpy()), method="structure"))
    outline = shapely.disjoint_subset_union_all(parts[shapely.get_dimensions(parts) == 2])
    if outline.is_empty:
        raise InputError(f"{name} holds no polygon; draw the area as one.")
    return Area(name, path, outline, shapes.crs)
