"""Vector layers, and their shapes on an image's pixels."""

from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from roadweave.errors import InputError
from roadweave.geo.grid import Window
from roadweave.geo.vectors import read_layers, require_on_earth
from roadweave.imagery.placement import Placement
from roadweave.outputs import StrPath

LayerSource: TypeAlias = "StrPath | gpd.GeoDataFrame"
NO_SHAPE = -1


def read_layer(source: LayerSource, role: str, *, skipping: str = "^$") -> tuple[str, gpd.GeoDataFrame]:
    """What messages call it, and its features. Of several layers, the one named as its `role`."""
    if isinstance(source, gpd.GeoDataFrame):
        name, layers = f"The frame of {role}", {role: source}
    else:
        name, layers = Path(source).name, read_layers(Path(source), skipping=skipping)
    layers = {key: layer for key, layer in layers.items() if len(layer)}
    layers = {role: layers[role]} if role in layers else layers
    if len(layers) != 1:
        found = f"several layers ({', '.join(layers)})" if layers else "no shapes to use"
        raise InputError(f"{name} has {found}; save the {role} in a vector file of their own.")
    (layer,) = layers.values()
    if layer.crs is None:
        raise InputError(f"{name} has no CRS; assign its own.")
    require_on_earth(layer.geometry, name)
    shapes = shapely.make_valid(shapely.force_2d(layer.geometry.to_numpy()), method="structure", keep_collapsed=False)
    return name, layer.set_geometry(shapes, crs=layer.crs)


class PlacedShapes:
    """Shapes in an image's pixel coordinates, each with a value. The smaller lies over the larger."""

    def __init__(self, shapes: gpd.GeoSeries, values: NDArray[np.integer], placement: Placement) -> None:
        parts, owner = shapely.get_parts(shapes.to_numpy(), return_index=True)
        # Long sides bend when they are reprojected.
        lengths = shapely.length(parts)
        parts[lengths > 0] = shapely.segmentize(parts[lengths > 0], lengths[lengths > 0] / 32)
        with np.errstate(invalid="ignore"):  # far points do not project
            xy = placement.to_pixels(shapely.get_coordinates(parts), shapes.crs)
        parts = shapely.set_coordinates(parts, np.nan_to_num(xy, posinf=-1, neginf=-1, nan=-1))
        _, part = shapely.get_coordinates(parts, return_index=True)
        projects = np.bincount(part, ~np.isfinite(xy).all(1), len(parts)) == 0
        near = np.flatnonzero(projects & shapely.intersects(placement.grid.whole.box, parts))
        near = near[np.argsort(-shapely.area(parts[near]), kind="stable")]
        self.values, self._tree = values[owner[near]], shapely.STRtree(parts[near])

    def touch(self, window: Window) -> bool:
        """Whether any lies on a window."""
        return bool(len(self._tree.query(window.box, "intersects")))

    def burn(self, window: Window) -> NDArray[np.int32]:
        """Each pixel's value, or NO_SHAPE."""
        near = np.sort(self._tree.query(window.box))
        cut = shapely.clip_by_rect(self._tree.geometries[near], *window.grown(1).box.bounds)
        pairs = [pair for pair in zip(cut, self.values[near].tolist(), strict=True) if not pair[0].is_empty]
        corner = Affine.translation(window.left, window.top)
        return np.asarray(rasterize(pairs, window.shape, NO_SHAPE, transform=corner, dtype="int32"))
