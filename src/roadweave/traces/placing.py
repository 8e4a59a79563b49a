"""Laying fixes on a grid, the imagery's or one of their own, and cleaning them there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.area import Area
from roadweave.geo.cells import cell_corners, cell_keys
from roadweave.geo.components import cluster_labels
from roadweave.geo.crs import MAX_EXTENT_KM, WGS84, earth_centred_m, ground_distance_m, local_utm, reproject
from roadweave.geo.grid import Grid, Points, Window, apply_affine
from roadweave.traces.cleaning import IMPOSSIBLE_STEPS, STEPS, clean
from roadweave.traces.datums import in_china
from roadweave.traces.files import TraceFile
from roadweave.traces.fixes import Fixes, lengths, trip_batches
from roadweave.traces.readers.columns import NamedColumns
from roadweave.traces.reading import Ledger, read_traces
from roadweave.work import map_in_order, usable_cores

# A far-off group with fewer fixes is a receiver's fault, not another town.
MIN_CLUSTER_FIXES = 20
# Fixes this far outside the ground to map still end steps that cross it.
REACH_M = 1000
# A grid's corner lies on this lattice, so that one more fix does not move every pixel.
LATTICE_PX = 256
# Windows are run where a cell of this size holds a fix or lies beside one that does.
GROUND_CELL_M = 500
# With a larger share of impossible steps, the rows are not one vehicle's way.
MAX_IMPOSSIBLE_SHARE = 0.5


@dataclass(frozen=True)
class TraceGround:
    """A grid for traces alone, and the ground near them."""

    grid: Grid
    fixes: Fixes
    # In pixel coordinates; None means everywhere.
    area: shapely.Geometry | None

    @property
    def source_crs(self) -> CRS | None:
        """The CRS that results are given in."""
        return self.grid.crs

    @cached_property
    def wanted(self) -> shapely.Geometry:
        """The ground to map, in pixel coordinates."""
        corners = cell_corners(pd.unique(cell_keys(self.fixes.xy, GROUND_CELL_M)), GROUND_CELL_M)
        boxes = np.c_[corners - GROUND_CELL_M, corners + 2 * GROUND_CELL_M] / self.grid.pixel_size_m
        near = shapely.union_all(shapely.box(*boxes.T))
        return near if self.area is None else near.intersection(self.area)

    def windows(self, size_px: int) -> list[Window]:
        """The windows that have ground to map, or else one pixel, which maps as no road."""
        return self.grid.windows(size_px, self.wanted) or [Window(0, 0, 1, 1)]


def lay_out_traces(
    files: list[TraceFile], columns: NamedColumns | None, crs: str | None, pixel_size_m: float, area: Area | None
) -> tuple[list[TraceGround], Ledger]:
    """Read traces, and give each far-apart cluster of them a grid in its own UTM zone."""
    fixes, ledger = read_traces(files, columns, crs)
    if area:
        fixes = _near_area(fixes, ledger, area)
    cell, keys = pd.factorize(cell_keys(fixes.xy, 0.1))
    centres = earth_centred_m(cell_corners(keys, 0.1) + 0.05, WGS84)
    cluster_of_cell = cluster_labels(centres, 0)
    sizes = np.bincount(cluster_of_cell, np.bincount(cell))
    placed = []
    for label in _not_stray(sizes, ledger):
        ground = centres[cluster_of_cell == label]
        if np.ptp(ground, axis=0).max() > MAX_EXTENT_KM * 1000:
            raise InputError(f"{ledger.name} has traces that span over {MAX_EXTENT_KM:,} km; map them with --area.")
        origin = Grid(local_utm(ground), Affine.scale(pixel_size_m, -pixel_size_m), 0, 0, pixel_size_m)
        rows = np.flatnonzero((cluster_of_cell == label)[cell])
        placed.append((origin, _cleaned_on_grid(fixes, rows, origin, ledger)))
    del fixes, cell
    sizes, steps = np.array([np.sum([(len(part), part.joined().sum()) for part in parts], 0) for _, parts in placed]).T
    # A fault that recurs, such as a longitude of zero, gathers many fixes but hardly a step.
    kept = _not_stray(sizes, ledger, steps >= min(MIN_CLUSTER_FIXES / 2, steps.max()))
    grounds = [_with_extent(placed[index][0], _joined(placed[index][1]), area) for index in kept]
    return [ground for ground in grounds if not ground.wanted.is_empty] or grounds[:1], ledger


def place_traces(
    files: list[TraceFile], columns: NamedColumns | None, crs: str | None, grids: Sequence[Grid], imagery_name: str
) -> tuple[list[Fixes], Ledger]:
    """Read traces, and give the cleaned fixes on and around each grid of some imagery."""
    if not any(grid.crs for grid in grids):
        raise InputError(f"{imagery_name} has no georeference to place traces on; give it one, or use --crs.")
    fixes, ledger = read_traces(files, columns, crs)
    near = [np.flatnonzero(_near_grid(fixes.xy, grid, REACH_M)) for grid in grids]
    if not any(_near_grid(fixes.xy[rows], grid, 0).any() for rows, grid in zip(near, grids, strict=True)):
        raise InputError(f"{ledger.name} has no fix on {imagery_name}; {_why_apart(fixes.xy, grids[0])}.")
    ledger.counts["away from the imagery"] += len(fixes) - int(np.count_nonzero(np.bincount(np.concatenate(near))))
    placed = [_joined(_cleaned_on_grid(fixes, rows, grid, ledger)) for rows, grid in zip(near, grids, strict=True)]
    return placed, ledger


def _why_apart(lon_lat: Points, grid: Grid) -> str:
    if _near_grid(lon_lat[:, ::-1], grid, REACH_M).any():
        return "it would with longitude and latitude swapped, so name them the other way round with --columns"
    if any(_near_grid(lon_lat * signs, grid, REACH_M).any() for signs in ((-1, 1), (1, -1), (-1, -1))):
        return "it would with the other sign, so make western longitudes and southern latitudes negative"
    middle = np.median(lon_lat, axis=0, keepdims=True)
    centre = reproject(apply_affine(grid.transform, np.array([[grid.columns, grid.rows]]) / 2), grid.crs, WGS84)
    apart_km = ground_distance_m(middle, centre, WGS84)[0] / 1000
    if apart_km < 20 and in_china(middle)[0]:
        return f"they lie {apart_km:.1f} km away, so if they are in GCJ-02 or BD-09, say so with --gps-crs"
    return f"they lie {apart_km:,.1f} km away, so check the imagery's CRS and --gps-crs, and that both show one place"


def _near_grid(lon_lat: Points, grid: Grid, margin_m: float) -> NDArray[np.bool_]:
    frame = grid.whole.grown(round(margin_m / grid.pixel_size_m)).box
    outline = apply_affine(grid.transform, shapely.get_coordinates(frame.segmentize(frame.length / 100)))
    return _within_box(lon_lat, outline, grid.crs, 0)


def _within_box(lon_lat: Points, outline: Points, crs: CRS | None, margin_degrees: float) -> NDArray[np.bool_]:
    outline = reproject(outline, crs, WGS84, near_x=reproject(outline[:1], crs, WGS84)[0, 0])
    (west, south), (east, north) = outline.min(0) - margin_degrees, outline.max(0) + margin_degrees
    return np.asarray(
        ((lon_lat[:, 0] - west) % 360 <= east - west) & (lon_lat[:, 1] >= south) & (lon_lat[:, 1] <= north)
    )


def _near_area(fixes: Fixes, ledger: Ledger, area: Area) -> Fixes:
    if area.crs is None:
        raise InputError(f"{area.name} cannot be placed on {ledger.name}, since it has no CRS; assign one.")
    outline = shapely.get_coordinates(area.outline.segmentize(area.outline.length / 100))
    near = _within_box(fixes.xy, outline, area.crs, 0.02)
    if not near.any():
        raise InputError(f"{area.name} does not overlap {ledger.name}; check its CRS, and that longitude comes first.")
    return fixes.without(~near, "outside the area", ledger.counts)


def _not_stray(
    sizes: NDArray[np.number], ledger: Ledger, may_stay: NDArray[np.bool_] | bool = True
) -> NDArray[np.int64]:
    """The clusters to map, largest first."""
    order = np.argsort(-sizes * may_stay, kind="stable")
    count = max(1, np.count_nonzero(may_stay & (sizes >= MIN_CLUSTER_FIXES)))
    ledger.counts["far from the rest"] += int(sizes[order[count:]].sum())
    return order[:count]


def _cleaned_on_grid(fixes: Fixes, rows: NDArray[np.intp], grid: Grid, ledger: Ledger) -> list[Fixes]:
    """Some rows in metres from the grid's corner, cleaned in batches that `_joined` puts together."""
    rows = rows[np.argsort(fixes.trip[rows], kind="stable")]
    to_metres = Affine.scale(grid.pixel_size_m) @ ~grid.transform

    def cleaned(batch: slice) -> tuple[Fixes, Counter[str]]:
        part, counts = fixes.take(rows[batch]), Counter[str]()
        part = part.moved(apply_affine(to_metres, reproject(part.xy, WGS84, grid.crs)))
        if not ledger.has_ids and _is_unordered(part):
            part = part.cut(part.joined())
        return clean(part, counts), counts

    batches = trip_batches(fixes.trip[rows])
    results = list(map_in_order(cleaned, batches, workers=min(usable_cores(), 8), label="Cleaning"))
    counts = sum((counts for _, counts in results), Counter[str]())
    steps, impossible = counts.pop(STEPS, 0), counts.pop(IMPOSSIBLE_STEPS, 0)
    if steps >= MIN_CLUSTER_FIXES and impossible > MAX_IMPOSSIBLE_SHARE * steps:
        raise InputError(
            f"{ledger.name} jumps faster than any vehicle in {impossible / steps:.0%} of its steps, so it mixes "
            "vehicles or its times are rounded; name the right columns, as in --columns vehicle=NAME,time=NAME."
        )
    ledger.counts.update(counts)
    return [part for part, _ in results]


def _joined(batches: list[Fixes]) -> Fixes:
    """As one set, with trips numbered on. The list is emptied, to free its memory."""
    first = 0
    for batch in batches:
        np.add(batch.trip, first, out=batch.trip)
        np.subtract(batch.vehicle, first, out=batch.vehicle, where=batch.vehicle < 0)
        first = int(batch.trip.max(initial=first)) + 1
    fixes = Fixes.concat(batches)
    batches.clear()
    return fixes


def _is_unordered(fixes: Fixes) -> bool:
    """Whether rows without times are no nearer to the next row than to any other."""
    if len(fixes) < MIN_CLUSTER_FIXES or np.isfinite(fixes.time_s).any():
        return False
    others = np.random.default_rng(0).permutation(fixes.xy[:10_000])
    return bool(np.median(fixes.step_m()[:10_000]) > 0.7 * np.median(lengths(fixes.xy[:10_000] - others)))


def _with_extent(origin: Grid, fixes: Fixes, area: Area | None) -> TraceGround:
    size_m = origin.pixel_size_m
    bounds = np.array([[axis.min(), axis.max()] for axis in fixes.xy.T]).T if len(fixes) else np.array([[5e5, 0]])
    top, left, bottom, right = Window.around(bounds / size_m).grown(LATTICE_PX // 2)
    top, left = top - top % LATTICE_PX, left - left % LATTICE_PX
    grid = origin.part(Window(top, left, bottom, right))
    np.subtract(fixes.xy, (left * size_m, top * size_m), out=fixes.xy)
    return TraceGround(grid, fixes, area.on_grid(grid) if area else None)
