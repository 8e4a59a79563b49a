"""From probability to a first sketch: thinned window by window, then stitched."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import shapes
from skimage.morphology import skeletonize

from roadweave.geo.grid import Window
from roadweave.network.probability import CERTAIN, DECODED, ProbabilityRaster
from roadweave.network.scratch import UNOBSERVED, Codes
from roadweave.network.sketch import Floats, Sketch
from roadweave.work import map_in_order


@dataclass(frozen=True)
class Thinning:
    """Thresholds for the skeleton."""

    # Thinning a blob needs a halo of half its width, and no road is twice this wide.
    halo_m: float = 64
    # A smaller hole is a car or a shadow; the island of a small roundabout is larger.
    max_hole_m2: float = 40
    vertex_spacing_m: float = 3


class Fragment(NamedTuple):
    """A window's skeleton pixels, numbered across the grid, and the ground that it observed."""

    pixels: NDArray[np.int64]
    probability: Floats
    radius_px: Floats
    observed: list[shapely.Geometry]


def trace_skeleton(
    raster: ProbabilityRaster, threshold: float, workers: int, settings: Thinning
) -> tuple[Sketch, shapely.Geometry]:
    """The sketch of every road above a probability, and the observed ground in the sketch's metres."""
    grid = raster.grid
    fragments = list(
        map_in_order(
            lambda window: _thin(raster, window, threshold, settings), raster.windows, workers=workers, label="Tracing"
        )
    )
    pixels, probability, radius_px = map(np.concatenate, list(zip(*fragments, strict=True))[:3])
    order = np.argsort(pixels)  # so that the result does not depend on the windows
    rows_columns = np.column_stack(np.divmod(pixels[order], grid.columns))
    sketch = sketch_of_pixels(
        rows_columns, grid.pixel_size_m, settings.vertex_spacing_m, probability[order], radius_px[order]
    )
    return sketch, _joined([part.observed for part in fragments], grid.pixel_size_m)


def observed_ground(raster: ProbabilityRaster) -> shapely.Geometry:
    """The ground that a raster observed, in the sketch's metres."""
    outlines = [_outline(raster.read(window) != UNOBSERVED, window) for window in raster.windows]
    return _joined(outlines, raster.grid.pixel_size_m)


def _joined(outlines: list[list[shapely.Geometry]], pixel_size_m: float) -> shapely.Geometry:
    observed = shapely.union_all([polygon for part in outlines for polygon in part])
    observed = shapely.simplify(shapely.normalize(shapely.simplify(observed, 0)), 1)
    return shapely.transform(observed, lambda points: points * pixel_size_m)


def sketch_of_pixels(
    rows_columns: NDArray[np.int64],
    pixel_size_m: float,
    spacing_m: float,
    probability: Floats | None = None,
    radius_px: Floats | None = None,
) -> Sketch:
    """The graph of skeleton pixels in reading order, with a vertex about every `spacing_m`."""
    # The spare column keeps one row's end from neighbouring the next row's start.
    row_length = int(rows_columns[:, 1].max(initial=0)) + 2
    links, ones = _neighbours(rows_columns @ (row_length, 1), row_length), np.ones(len(rows_columns))
    sketch = Sketch(
        (rows_columns[:, ::-1] + 0.5) * pixel_size_m,
        ones if probability is None else probability,
        (ones if radius_px is None else radius_px) * pixel_size_m,
        links,
        np.zeros(len(links), bool),
    )
    return _thinned_out(sketch, round(spacing_m / pixel_size_m))


def _thin(raster: ProbabilityRaster, window: Window, threshold: float, settings: Thinning) -> Fragment:
    pixel_size_m = raster.grid.pixel_size_m
    context = window.grown(round(settings.halo_m / pixel_size_m)).clipped(raster.grid.whole.grown(1))
    codes, core = raster.read(context), window.within(context)
    observed = codes != UNOBSERVED
    road = _road_mask(codes * observed, threshold, pixel_size_m, settings) & observed
    rows, columns = np.divmod(np.flatnonzero(skeletonize(road)[core]), window.shape[1])
    radius_px = cv2.distanceTransform(road.view(np.uint8), cv2.DIST_L2, 5)[core][rows, columns]
    pixels = (rows + window.top) * raster.grid.columns + columns + window.left
    return Fragment(pixels, DECODED[codes[core][rows, columns]], radius_px, _outline(observed[core], window))


def _road_mask(codes: Codes, threshold: float, pixel_size_m: float, settings: Thinning) -> NDArray[np.bool_]:
    road = codes >= max(1, round(CERTAIN * threshold**0.5))
    canvas = road.view(np.uint8)
    outlines, hierarchy = cv2.findContours(canvas, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for outline, (*_, parent) in zip(outlines, hierarchy[0] if outlines else (), strict=True):
        # A hole's outline runs through the road pixels around it; Pick's theorem counts those inside.
        if parent >= 0 and (cv2.contourArea(outline) - len(outline) / 2 + 1) * pixel_size_m**2 <= settings.max_hole_m2:
            cv2.fillPoly(canvas, [outline], (1,))
    return road


def _outline(observed: NDArray[np.bool_], window: Window) -> list[shapely.Geometry]:
    if observed.all():
        return [window.box]
    found = shapes(observed.astype(np.uint8), observed, transform=Affine.translation(window.left, window.top))
    return [shapely.geometry.shape(polygon) for polygon, _ in found]


def _neighbours(pixels: NDArray[np.int64], row_length: int) -> NDArray[np.int64]:
    """Links between touching pixels. A diagonal is left out where two straight steps do the same."""

    def find(offset: int) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        other = np.minimum(np.searchsorted(pixels, pixels + offset), len(pixels) - 1)
        return pixels[other] == pixels + offset, other

    left, right, below, below_left, below_right = map(find, (-1, 1, row_length, row_length - 1, row_length + 1))
    wanted = [
        right,
        below,
        (below_left[0] & ~left[0] & ~below[0], below_left[1]),
        (below_right[0] & ~right[0] & ~below[0], below_right[1]),
    ]
    return np.vstack([np.c_[np.flatnonzero(linked), other[linked]] for linked, other in wanted])


def _thinned_out(sketch: Sketch, step: int) -> Sketch:
    """Each run of `step` pixels along a chain becomes one vertex at their mean, which also removes the staircase."""
    chains = sketch.chains
    position = np.arange(len(chains.vertices)) - chains.offsets[chains.owner]
    inner_count = (np.diff(chains.offsets) - 2)[chains.owner]
    inner = np.flatnonzero((position > 0) & (position <= inner_count))
    # At least two vertices stay, so that a small ring is still a ring.
    groups = np.maximum(2, inner_count[inner] // max(step, 1))
    group = chains.offsets[chains.owner[inner]] + (position[inner] - 1) * groups // inner_count[inner]
    _, first, group = np.unique(group, return_index=True, return_inverse=True)
    into = np.arange(len(sketch.xy))
    into[chains.vertices[inner]] = chains.vertices[inner[first]][group]
    members = np.maximum(np.bincount(into, minlength=len(into)), 1)
    xy = np.column_stack([np.bincount(into, axis, len(into)) / members for axis in sketch.xy.T])
    return replace(sketch, xy=xy).merging(into)
