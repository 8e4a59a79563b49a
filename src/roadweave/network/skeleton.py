"""From probability to a first sketch: thinned window by window, then stitched."""

from dataclasses import dataclass
from itertools import pairwise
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
from roadweave.network.sketch import Chains, Floats, Indexes, Sketch, trace_chains
from roadweave.work import map_in_order

# Skeleton pixels become vertices in bands of rows that hold about this many, which bounds the memory for it.
BAND_PIXELS = 400_000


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
    observed = _joined([part.observed for part in fragments], grid.pixel_size_m)
    del fragments
    order = np.argsort(pixels)  # so that the result does not depend on the windows
    pixels, probability, radius_px = pixels[order], probability[order], radius_px[order]
    rows_columns = np.empty((len(pixels), 2), np.int32)
    np.divmod(pixels, grid.columns, *rows_columns.T, casting="unsafe")
    del order, pixels
    sketch = sketch_of_pixels(rows_columns, grid.pixel_size_m, settings.vertex_spacing_m, probability, radius_px)
    return sketch, observed


def observed_ground(raster: ProbabilityRaster) -> shapely.Geometry:
    """The ground that a raster observed, in the sketch's metres."""
    outlines = [_outline(raster.read(window) != UNOBSERVED, window) for window in raster.windows]
    return _joined(outlines, raster.grid.pixel_size_m)


def _joined(outlines: list[list[shapely.Geometry]], pixel_size_m: float) -> shapely.Geometry:
    observed = shapely.union_all([polygon for part in outlines for polygon in part])
    observed = shapely.simplify(shapely.normalize(shapely.simplify(observed, 0)), 1)
    return shapely.transform(observed, lambda points: points * pixel_size_m)


def sketch_of_pixels(
    rows_columns: Indexes,
    pixel_size_m: float,
    spacing_m: float,
    probability: Floats | None = None,
    radius_px: Floats | None = None,
) -> Sketch:
    """The graph of skeleton pixels in reading order, with a vertex about every `spacing_m`."""
    rows, step = np.ascontiguousarray(rows_columns[:, 0]), round(spacing_m / pixel_size_m)
    firsts = np.unique(np.r_[0, np.searchsorted(rows, rows[::BAND_PIXELS])]).tolist()
    bands = [_band(rows_columns, first, last, step) for first, last in pairwise([*firsts, len(rows)])]
    kept, xy, links = map(np.concatenate, zip(*bands, strict=True))
    del bands
    ones = np.ones(len(kept), np.float32)
    sketch = Sketch(
        (xy + 0.5) * pixel_size_m,
        ones if probability is None else probability[kept],
        (ones if radius_px is None else radius_px[kept]) * pixel_size_m,
        np.searchsorted(kept, links).astype(np.int32),
        np.zeros(len(links), bool),
    )
    return sketch.keeping(~sketch.bridged)


def _thin(raster: ProbabilityRaster, window: Window, threshold: float, settings: Thinning) -> Fragment:
    pixel_size_m = raster.grid.pixel_size_m
    context = window.grown(round(settings.halo_m / pixel_size_m)).clipped(raster.grid.whole.grown(1))
    codes, core = raster.read(context), window.within(context)
    observed = codes != UNOBSERVED
    road = _road_mask(codes * observed, threshold, pixel_size_m, settings) & observed
    rows, columns = np.divmod(np.flatnonzero(skeletonize(road)[core]), window.shape[1])
    radius_px = cv2.distanceTransform(road.view(np.uint8), cv2.DIST_L2, 5)[core][rows, columns]
    radius_px = radius_px.clip(max=max(road.shape))  # it is endless where everything is road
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


def _band(rows_columns: Indexes, first: int, last: int, step: int) -> tuple[Indexes, Floats, Indexes]:
    """The pixels of a band of rows that stay as vertices, their positions, and the links that start in the band."""
    end = last
    while end < len(rows_columns) and rows_columns[end, 0] == rows_columns[last, 0]:
        end += 1
    rows, columns = rows_columns[first:end].T.astype(np.int64)
    count = last - first
    # The spare column keeps one row's end from neighbouring the next row's start.
    row_length = int(columns.max(initial=0)) + 2
    links = _neighbours(rows * row_length + columns, row_length)
    links = links[links[:, 0] < count]
    # The rows that two bands share stay as they are.
    is_seam = (np.arange(len(rows)) >= count) | ((rows == rows[:1]) & (first > 0))
    xy = np.c_[columns, rows].astype(float)
    into = _thinned_out(trace_chains(xy, links, is_seam | (np.bincount(links.ravel(), minlength=len(xy)) != 2)), step)
    members = np.bincount(into, minlength=len(into))
    kept = np.flatnonzero(members[:count])
    means = np.column_stack([np.bincount(into, axis)[kept] / members[kept] for axis in xy.T])
    links = np.sort(into[links], axis=1)
    return first + kept, means, first + links[links[:, 0] != links[:, 1]]


def _thinned_out(chains: Chains, step: int) -> Indexes:
    """The pixel that each merges into. Each run of `step` becomes one vertex, which removes the staircase."""
    position = np.arange(len(chains.vertices)) - chains.offsets[chains.owner]
    inner_count = (np.diff(chains.offsets) - 2)[chains.owner]
    inner = np.flatnonzero((position > 0) & (position <= inner_count))
    # At least two vertices stay, so that a small ring is still a ring.
    groups = np.maximum(2, inner_count[inner] // max(step, 1))
    group = chains.offsets[chains.owner[inner]] + (position[inner] - 1) * groups // inner_count[inner]
    is_first = np.diff(group, prepend=-1) != 0
    into = np.arange(len(chains.xy))
    into[chains.vertices[inner]] = chains.vertices[inner[is_first]][np.cumsum(is_first) - 1]
    return into
