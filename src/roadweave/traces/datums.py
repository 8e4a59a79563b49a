"""China's GCJ-02 and Baidu's BD-09, which shift WGS 84 by hundreds of metres and which PROJ does not carry."""

import re

import numpy as np
from pyproj.exceptions import CRSError

from roadweave.errors import InputError
from roadweave.geo.crs import WGS84, parse_crs, reproject
from roadweave.geo.grid import Points

# The Krasovsky ellipsoid.
RADIUS_M = 6_378_245.0
ECCENTRICITY_SQUARED = 0.006693421622965943
# West, south, east, north. Outside this box GCJ-02 is WGS 84.
CHINA = (72.004, 0.8293, 137.8347, 55.8271)


def in_china(lon_lat: Points) -> np.typing.NDArray[np.bool_]:
    """Where the shift applies."""
    return np.asarray(((lon_lat >= CHINA[:2]) & (lon_lat <= CHINA[2:])).all(1))


def from_gcj02(lon_lat: Points) -> Points:
    """To WGS 84. The shift varies so slowly that three rounds undo it to a centimetre."""
    true = lon_lat
    for _ in range(3):
        true = lon_lat - _gcj02_shift(true)
    return np.where(in_china(lon_lat)[:, None], true, lon_lat)


def from_bd09(lon_lat: Points) -> Points:
    """To WGS 84, by way of GCJ-02."""
    place = (lon_lat - (0.0065, 0.006)) @ (1, 1j)
    wave = np.pi * 3000 / 180
    place = (np.abs(place) - 2e-5 * np.sin(place.imag * wave)) * np.exp(
        1j * (np.angle(place) - 3e-6 * np.cos(place.real * wave))
    )
    return from_gcj02(np.column_stack([place.real, place.imag]))


def _gcj02_shift(lon_lat: Points) -> Points:
    x, y = (lon_lat - (105, 35)).T

    def waves(along: Points, *terms: tuple[float, float]) -> Points:
        return np.asarray(sum(size * np.sin(np.pi * along * rate) for size, rate in terms)) * 2 / 3

    shared = waves(x, (20, 6), (20, 2))
    east_m = 300 + x + 2 * y + 0.1 * (x * x + x * y + np.sqrt(np.abs(x))) + shared
    east_m += waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * np.sqrt(np.abs(x)) + shared
    north_m += waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    lat = np.radians(lon_lat[:, 1])
    flattening = 1 - ECCENTRICITY_SQUARED * np.sin(lat) ** 2
    east = east_m * np.sqrt(flattening) / (RADIUS_M * np.cos(lat))
    north = north_m * flattening**1.5 / (RADIUS_M * (1 - ECCENTRICITY_SQUARED))
    return np.degrees(np.column_stack([east, north]))


DATUMS = {"GCJ02": from_gcj02, "BD09": from_bd09}


def in_degrees(xy: Points, crs: str | None) -> Points:
    """Coordinates as WGS 84, from the value of `--gps-crs` or a file's own CRS."""
    if datum := DATUMS.get(re.sub(r"\W|_", "", crs or "").upper()):
        return datum(xy)
    try:
        parsed = parse_crs(crs) if crs else WGS84
    except CRSError:
        raise InputError(f"--gps-crs cannot be {crs!r}; give a code such as EPSG:3857, GCJ-02 or BD-09.") from None
    return xy if parsed.equals(WGS84, ignore_axis_order=True) else reproject(xy, parsed, WGS84)
