"""Files laid out on one working grid for each far-apart cluster of them."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.area import Area
from roadweave.geo.components import cluster_labels
from roadweave.geo.crs import MAX_EXTENT_KM, earth_centred_m, local_utm, metres_per_unit
from roadweave.geo.grid import Grid, Window
from roadweave.imagery.burn import burn_area
from roadweave.imagery.layer import Layer, Patch

MAX_GROUND_KM2 = 1_000_000
# A file's own pixels are used as they are when this close to the size wanted.
NATIVE_TOLERANCE = 0.03
# Two abutting files each lose a fringe and a resampled pixel at their collars.
MAX_FILLED_GAP_PX = 6


@dataclass(frozen=True)
class Mosaic:
    """Layers on a grid; where they overlap, the earlier one shows."""

    grid: Grid
    layers: tuple[Layer, ...]
    # In pixel coordinates; None means everywhere.
    area: shapely.Geometry | None = None

    @property
    def source_crs(self) -> CRS | None:
        """The CRS that results are given in."""
        return self.layers[0].placement.crs

    @cached_property
    def footprints(self) -> shapely.STRtree:
        """Each layer's outline in pixel coordinates."""
        return shapely.STRtree([shapely.Polygon(layer.footprint_px(self.grid)) for layer in self.layers])

    @cached_property
    def wanted(self) -> shapely.Geometry:
        """The ground to map, in pixel coordinates."""
        covered = shapely.union_all(self.footprints.geometries)
        return covered if self.area is None else covered.intersection(self.area)

    def windows(self, size_px: int) -> list[Window]:
        """The windows that have ground to map."""
        return self.grid.windows(size_px, self.wanted)

    def inside_area(self, window: Window) -> NDArray[np.bool_]:
        """Which pixels of a window the user asked for."""
        return burn_area(self.area, window)

    def patches(self, window: Window, dtypes: Container[str] | None = None) -> Iterator[tuple[Layer, Patch]]:
        """The parts of a window in each layer, or each of some data types; the one that should show comes last."""
        for index in sorted(self.footprints.query(window.box), reverse=True):
            layer = self.layers[index]
            if dtypes is not None and layer.bands.dtype not in dtypes:
                continue
            reach = Window.around(shapely.get_coordinates(self.footprints.geometries[index])).grown(2)
            if 0 not in window.clipped(reach).shape:
                yield from ((layer, patch) for patch in layer.read(self.grid, window.clipped(reach)))

    def compose(
        self, window: Window, to_rgba: Callable[[Layer, Patch], NDArray[np.uint8]], dtypes: Container[str] | None = None
    ) -> NDArray[np.uint8]:
        """A window as (rows, columns, 4) bytes, all zero where nothing was observed.

        Specks and hairlines of missing data are filled from their neighbours, so that they cut no road.
        """
        wider = window.grown(MAX_FILLED_GAP_PX)
        picture = np.zeros((*wider.shape, 4), np.uint8)
        valid = np.zeros(wider.shape, np.uint8)
        for layer, patch in self.patches(wider, dtypes):
            place = patch.window.within(wider)
            cv2.copyTo(to_rgba(layer, patch), patch.valid, picture[place])
            valid[place] |= patch.valid
        core, square = window.within(wider), (MAX_FILLED_GAP_PX + 1,) * 2
        if valid[core].all():
            return picture[core]
        specks = cv2.morphologyEx(valid, cv2.MORPH_BLACKHAT, np.ones(square, np.uint8))
        if specks[core].any():
            gaps = np.divmod(np.flatnonzero(specks), specks.shape[1])
            sums = cv2.boxFilter(picture, cv2.CV_16U, square, normalize=False)[gaps]
            picture[gaps] = 255.0 * sums / np.maximum(sums[:, 3:], 1)
        return picture[core]


def lay_out(layers: Sequence[Layer], pixel_size_m: float, area: Area | None = None) -> list[Mosaic]:
    """Give each cluster of layers a grid, keeping the clusters that the area touches."""
    mosaics = []
    for cluster in _clusters(layers):
        grid = _choose_grid(cluster, pixel_size_m)
        mosaic = Mosaic(grid, tuple(cluster), area.on_grid(grid) if area else None)
        if area is None or mosaic.wanted.area:
            mosaics.append(mosaic)
    first = layers[0].file.name
    if area and not mosaics:
        raise InputError(f"{area.name} does not overlap {first}; check its CRS, and that longitude comes first.")
    ground_km2 = sum(mosaic.wanted.area * mosaic.grid.pixel_size_m**2 for mosaic in mosaics) / 1e6
    if ground_km2 > MAX_GROUND_KM2:
        raise InputError(f"{first} covers {ground_km2:,.0f} km² (the limit is {MAX_GROUND_KM2:,}); pass --area.")
    return mosaics


def lay_out_as_it_is(layer: Layer, area: Area | None) -> Mosaic:
    """A layer on its own pixels, whatever their shape, for counting them."""
    grid = layer.placement.grid
    return Mosaic(grid, (layer,), area.on_grid(grid) if area else None)


def _clusters(layers: Sequence[Layer]) -> list[list[Layer]]:
    if len(layers) == 1:
        return [list(layers)]
    placed = [layer for layer in layers if layer.placement.crs]
    for layer in layers:
        if not layer.placement.anchored or (placed and not layer.placement.crs):
            raise InputError(f"{layer.file.name} has no georeference to place it among the other files; run it alone.")
    if not placed:
        return [list(layers)]
    outlines = [_earth_centred_outline(layer) for layer in layers]
    centres = np.array([outline.mean(0) for outline in outlines])
    diameters_m = np.array([np.linalg.norm(np.ptp(outline, axis=0)) for outline in outlines])
    clusters: dict[int, list[Layer]] = {}
    for layer, label in zip(layers, cluster_labels(centres, diameters_m.max()), strict=True):
        clusters.setdefault(label, []).append(layer)
    return [sorted(cluster, key=_rounded_size_m) for cluster in clusters.values()]


def _rounded_size_m(layer: Layer) -> float:
    return float(f"{layer.placement.pixel_size_m:.1e}")


def _earth_centred_outline(layer: Layer) -> NDArray[np.float64]:
    crs = layer.placement.crs
    assert crs is not None
    return earth_centred_m(layer.placement.outline(crs), crs)


def _choose_grid(layers: Sequence[Layer], pixel_size_m: float) -> Grid:
    """The first layer's CRS where it is true to shape, or else the local UTM zone; and its pixels where they suit."""
    first = layers[0].placement
    crs = first.crs
    points = np.vstack([layer.placement.outline(crs) for layer in layers])
    ground = np.vstack([_earth_centred_outline(layer) for layer in layers]) if crs else points
    if not np.ptp(ground, axis=0).max() <= MAX_EXTENT_KM * 1000:
        raise InputError(f"{layers[0].file.name} and its neighbours span over {MAX_EXTENT_KM:,} km; run them in parts.")
    low, high = points.min(0), points.max(0)
    unit_m = metres_per_unit(np.array([low, high, [low[0], high[1]], [high[0], low[1]]]), crs)
    if unit_m is None:
        crs, unit_m = local_utm(ground), 1.0
        points = np.vstack([layer.placement.outline(crs) for layer in layers])
    # Rounded, so that the same ground in other files gets the same grid.
    step = float(f"{pixel_size_m / unit_m:.2e}")
    transform = Affine.scale(step, -step)
    own = first.transform
    square = np.isclose(own.a, -own.e, rtol=1e-3) and not (own.b or own.d or first.control_points)
    if crs is first.crs and square and abs(own.a / step - 1) < NATIVE_TOLERANCE:
        transform = own
    extent = Window.around(((points - (transform.c, transform.f)) / (transform.a, transform.e)).round(2))
    transform @= Affine.translation(extent.left, extent.top)
    return Grid(crs, transform, *extent.shape, round(transform.a * unit_m, 3))
