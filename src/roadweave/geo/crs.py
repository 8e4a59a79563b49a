"""Moving between coordinate systems, and measuring on the ground whatever their units."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS, Geod, Transformer

from roadweave.errors import InputError
from roadweave.geo.grid import Grid, Points, apply_affine

WGS84 = CRS.from_epsg(4326)
# One flat grid is true to within about 1% over this distance.
MAX_EXTENT_KM = 1_500
ELLIPSOID = Geod(ellps="WGS84")


@lru_cache(maxsize=64)
def parse_crs(text: str) -> CRS:
    """A horizontal CRS; cached, since the files of a mosaic repeat one."""
    return CRS.from_user_input(text).to_2d()


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def _axes(points: Points) -> Any:
    """For pyproj, which takes an array of one point for a scalar."""
    return points.T.tolist() if len(points) == 1 else points.T


def reproject(points: Points, source: CRS | None, target: CRS | None, *, near_x: float | None = None) -> Points:
    """Move (n, 2) points to another CRS. Longitudes stay within 180 degrees of `near_x`, to cross the antimeridian."""
    if source is None or target is None:
        return points
    if source is not target:
        points = np.column_stack(_transformer(source.srs, target.srs).transform(*_axes(points)))
    if near_x is not None and target.is_geographic:
        points = np.column_stack([points[:, 0] - 360 * np.round((points[:, 0] - near_x) / 360), points[:, 1]])
    return points


def to_grid_px(points: Points, crs: CRS | None, grid: Grid) -> Points:
    """Coordinates in a CRS as (column, row) positions on a grid."""
    return apply_affine(~grid.transform, reproject(points, crs, grid.crs))


def ground_distance_m(starts: Points, ends: Points, crs: CRS | None) -> NDArray[np.float64]:
    """Geodesic distances between pairs of points; NaN where a point is not on the Earth."""
    if crs is None:
        return np.hypot(*(ends - starts).T)
    lon_lat = np.c_[reproject(starts, crs, WGS84), reproject(ends, crs, WGS84)]
    return np.asarray(ELLIPSOID.inv(*_axes(lon_lat))[2])


def earth_centred_m(points: Points, crs: CRS) -> NDArray[np.float64]:
    """(n, 3) positions on a spherical Earth, where nearness has no seam at 180 degrees."""
    lon, lat = np.radians(reproject(points, crs, WGS84)).T
    return ELLIPSOID.a * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def local_utm(earth_centred: NDArray[np.float64]) -> CRS:
    """The UTM zone, or polar projection, at the middle of these positions."""
    x, y, z = (earth_centred.min(0) + earth_centred.max(0)) / 2
    lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    zone = int((lon + 180) // 6) % 60 + 1 if -80 <= lat <= 84 else 61
    return parse_crs(f"EPSG:{(32600 if lat >= 0 else 32700) + zone}")


def metric_crs(points: Points, crs: CRS | None, name: str) -> CRS | None:
    """A CRS in which to measure these points: their own if its unit is a ground metre, or else the local UTM zone."""
    if crs is None or not len(points):
        return crs
    extremes = points[np.r_[points.argmin(0), points.argmax(0), 0 : len(points) : len(points) // 1000 + 1]]
    ground = earth_centred_m(extremes, crs)
    if not np.ptp(ground, axis=0).max() <= MAX_EXTENT_KM * 1000:
        raise InputError(f"{name} spans over {MAX_EXTENT_KM:,} km, the limit; remove stray lines, or check its CRS.")
    return crs if abs((metres_per_unit(extremes[:4], crs) or 0) - 1) < 0.001 else local_utm(ground)


def metres_per_unit(points: Points, crs: CRS | None) -> float | None:
    """The scale of a CRS, if it is the same within 2% at all these points and in every direction."""
    if crs is not None and not crs.is_projected:
        return None
    steps = np.array([[1, 0], [0, 1], [0.5**0.5, 0.5**0.5]])
    scales = np.concatenate([ground_distance_m(points, points + step, crs) for step in steps])
    return float(scales.min() + scales.max()) / 2 if scales.max() < 1.02 * scales.min() else None
