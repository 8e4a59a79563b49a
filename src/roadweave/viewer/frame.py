"""The flat coordinates that a map is drawn in."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.crs import ELLIPSOID, metric_crs, parse_crs, reproject
from roadweave.geo.grid import Grid, Points

MARGIN_M = 30


@dataclass(frozen=True)
class Frame:
    """Metres right and down from the corner of a result's extent. Places far apart are drawn in Web Mercator."""

    crs: CRS | None
    west: float
    north: float
    width: float
    height: float
    is_mercator: bool

    @classmethod
    def around(cls, xy: Points, own_crs: CRS | None) -> "Frame":
        """Some coordinates."""
        try:
            crs, is_mercator = metric_crs(xy, own_crs, ""), False
        except InputError:
            crs, is_mercator = parse_crs("EPSG:3857"), True
        xy = reproject(xy, own_crs, crs) if len(xy) else np.zeros((1, 2))
        (west, south), (east, north) = np.floor(xy.min(0)) - MARGIN_M, np.ceil(xy.max(0)) + MARGIN_M
        return cls(crs, float(west), float(north), float(east - west), float(north - south), is_mercator)

    @property
    def ground_share(self) -> float:
        """The metres of ground in one of the frame's, at its middle."""
        return float(1 / np.cosh((self.north - self.height / 2) / ELLIPSOID.a)) if self.is_mercator else 1.0

    def place(self, xy: Points, crs: CRS | None) -> Points:
        """Coordinates in the frame."""
        return (reproject(xy, crs, self.crs) - (self.west, self.north)) * (1, -1)

    def grid(self, pixel: float) -> Grid:
        """Over the whole frame."""
        rows, columns = (int(np.ceil(side / pixel)) for side in (self.height, self.width))
        return Grid(
            self.crs, Affine(pixel, 0, self.west, 0, -pixel, self.north), rows, columns, pixel * self.ground_share
        )
