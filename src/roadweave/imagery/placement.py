"""Where a raster's pixels lie on the ground."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer, from_gcps

from roadweave.errors import InputError, require_between
from roadweave.geo.crs import ground_distance_m, parse_crs, reproject
from roadweave.geo.grid import Grid, Points, Window, apply_affine
from roadweave.imagery.files import RasterFile

log = logging.getLogger(__name__)

FINEST_PIXEL_M = 0.002


@dataclass(frozen=True)
class Placement:
    """A raster's size and georeference. With control points, `transform` only approximates them."""

    rows: int
    columns: int
    crs: CRS | None
    transform: Affine
    control_points: tuple[GroundControlPoint, ...] = ()
    # False where nothing says how the raster lies relative to any other.
    anchored: bool = True

    def to_ground(self, pixels: Points, crs: CRS | None) -> Points:
        """(column, row) positions as coordinates in a CRS."""
        if not self.control_points:
            return reproject(apply_affine(self.transform, pixels), self.crs, crs)
        with GCPTransformer(self.control_points) as fit:
            return reproject(np.column_stack(fit.xy(pixels[:, 1], pixels[:, 0], offset="ul")), self.crs, crs)

    def to_pixels(self, points: Points, crs: CRS | None) -> Points:
        """Coordinates in a CRS as (column, row) positions."""
        middle_x, _ = self.transform @ (self.columns / 2, self.rows / 2)
        points = reproject(points, crs, self.crs, near_x=middle_x)
        if not self.control_points:
            return apply_affine(~self.transform, points)
        with GCPTransformer(self.control_points) as fit:
            return np.column_stack(fit.rowcol(points[:, 0], points[:, 1], op=float)[::-1])

    def outline(self, crs: CRS | None) -> Points:
        """Points around the raster's edge."""
        edge = Window(0, 0, self.rows, self.columns).box.segmentize(max(self.rows, self.columns) / 8)
        return self.to_ground(np.array(edge.exterior.coords), crs)

    @cached_property
    def pixel_sizes_m(self) -> tuple[float, float]:
        """The ground width and height of the middle pixel."""
        middle = np.array([[self.columns / 2, self.rows / 2]] * 2)
        starts, ends = self.to_ground(middle, self.crs), self.to_ground(middle + np.eye(2), self.crs)
        width_m, height_m = ground_distance_m(starts, ends, self.crs)
        return float(width_m), float(height_m)

    @property
    def grid(self) -> Grid:
        """The raster's own cells."""
        return Grid(self.crs, self.transform, self.rows, self.columns, self.pixel_size_m)

    @property
    def pixel_size_m(self) -> float:
        """The side of a square with a pixel's area."""
        return float(np.sqrt(np.prod(self.pixel_sizes_m)))


def place(
    file: RasterFile, *, pixel_size_m: float | None, crs: str | None, coarsest_m: float, trust_file: bool = False
) -> Placement:
    """Settle a file's georeference.

    `pixel_size_m` gives local metres to a file whose georeference is missing, implausible or, unless
    `trust_file`, more than 10% different. `crs` serves only files that have none.
    """
    require_between("--pixel-size", pixel_size_m, FINEST_PIXEL_M, coarsest_m)
    stated = stated_placement(file, crs)
    found_m = stated.pixel_size_m if stated.crs else np.nan
    plausible = FINEST_PIXEL_M <= found_m <= coarsest_m * 1.02  # a projection's scale must not tip a file over
    if plausible and (pixel_size_m is None or trust_file or abs(found_m / pixel_size_m - 1) < 0.1):
        return stated
    if pixel_size_m is None:
        raise InputError(f"{file.name} {_why_unusable(stated, found_m, coarsest_m)}.")
    if stated.crs:
        log.warning("%s: --pixel-size replaces its georeference, so the result is in local metres.", file.name)
    elif stated.anchored and not stated.control_points:
        to_metres = Affine.scale(pixel_size_m / abs(stated.transform.determinant) ** 0.5)
        return Placement(stated.rows, stated.columns, None, to_metres @ stated.transform)
    local = Affine(pixel_size_m, 0, 0, 0, -pixel_size_m, stated.rows * pixel_size_m)
    return Placement(stated.rows, stated.columns, None, local, anchored=False)


def _why_unusable(stated: Placement, found_m: float, coarsest_m: float) -> str:
    if not stated.anchored:
        return "has no georeference; pass --pixel-size with the metres that one pixel covers"
    if stated.crs is None:
        return "has coordinates but no CRS; name it with --crs (such as EPSG:3857), or pass --pixel-size"
    if found_m > coarsest_m:
        cause = f"has {found_m:,.4g} m pixels, too coarse to show roads (the limit is {coarsest_m:g} m)"
    elif found_m < FINEST_PIXEL_M:
        cause = f"has {found_m:.2g} m pixels, too fine to be overhead imagery (the limit is {FINEST_PIXEL_M:g} m)"
    else:
        cause = f"has coordinates that are not on the Earth in {stated.crs.name}"
    return f"{cause}; if its georeference is wrong, correct it or pass --pixel-size"


def stated_placement(file: RasterFile, fallback_crs: str | None) -> Placement:
    """A file's georeference, plausible or not."""
    with file.open() as dataset:
        (rows, columns), transform, crs = dataset.shape, dataset.transform, dataset.crs
        control_points, control_crs = dataset.gcps
    if transform.is_identity and len(control_points) >= 3:
        transform, crs = from_gcps(control_points), control_crs
    else:
        control_points = ()
    if transform.is_identity or transform.is_degenerate:
        return Placement(rows, columns, None, transform, anchored=False)
    text = crs.to_wkt() if crs else fallback_crs
    if not text and file.crs_file:
        text = file.crs_file.read_text("utf-8-sig", errors="replace").strip()
    try:
        parsed = parse_crs(text) if text else None
    except CRSError as error:
        origin = f"--crs {fallback_crs}" if fallback_crs else f"The CRS of {file.name}"
        raise InputError(f"{origin} is not a known coordinate system; give --crs a code such as EPSG:3857.") from error
    on_earth = parsed is not None and (parsed.is_projected or parsed.is_geographic)
    return Placement(rows, columns, parsed if on_earth else None, transform, tuple(control_points))
