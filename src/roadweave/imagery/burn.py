"""Polygons as pixels."""

from collections.abc import Iterable

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from roadweave.geo.grid import Window


def burn(polygons: Iterable[shapely.Geometry], window: Window, *, all_touched: bool = False) -> NDArray[np.bool_]:
    """Which pixels of a window have their centre, or else any part, in some polygon, given in pixel coordinates."""
    solid = [polygon for polygon in polygons if polygon.area]
    transform = Affine.translation(window.left, window.top)
    return np.asarray(rasterize(solid, window.shape, transform=transform, all_touched=all_touched, dtype="uint8"), bool)


def burn_near(lines: shapely.STRtree, radius_px: float, window: Window) -> NDArray[np.bool_]:
    """Which pixels of a window lie within a distance of some lines."""
    return burn(shapely.buffer(lines.geometries[lines.query(window.box.buffer(radius_px))], radius_px), window)


def burn_area(area: shapely.Geometry | None, window: Window) -> NDArray[np.bool_]:
    """Which pixels of a window lie in an area of any size; None means everywhere."""
    if area is None or area.covers(window.box):
        return np.ones(window.shape, bool)
    return burn([area.intersection(window.box)], window)
