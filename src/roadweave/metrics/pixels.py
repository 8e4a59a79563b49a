"""Pixel metrics, counted window by window on the truth's grid."""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.geo.area import Area
from roadweave.geo.grid import Window
from roadweave.imagery.layer import Layer
from roadweave.imagery.masks import MaskCoding
from roadweave.imagery.mosaic import Mosaic, lay_out_as_it_is
from roadweave.metrics.results import PixelFigures, harmonic_mean
from roadweave.work import map_in_order, usable_cores

RELAX_PX = 3
WINDOW_PX = 2048
DISC = (np.hypot(*np.indices((2 * RELAX_PX + 1,) * 2) - RELAX_PX) <= RELAX_PX).astype(np.uint8)


def score_pixels(
    layers: tuple[Layer, Layer], codings: tuple[MaskCoding, MaskCoding], area: Area | None
) -> PixelFigures:
    """Compare two rasters wherever the truth is observed. Road is a probability of 0.5 or more."""
    names = [layer.file.name for layer in layers]
    placements = [layer.placement for layer in layers]
    truth = lay_out_as_it_is(layers[1], area)
    predicted = Mosaic(truth.grid, layers[:1])
    if (placements[0].crs is None) != (placements[1].crs is None) or not shapely.intersects(
        predicted.wanted, truth.wanted
    ):
        raise InputError(f"{names[0]} and {names[1]} do not overlap; check their georeferences.")

    def count(window: Window) -> NDArray[np.int64]:
        wider = window.grown(RELAX_PX)
        (found, *_), (real, observed, _) = codings[0].read(predicted, wider), codings[1].read(truth, wider)
        judged = observed & truth.inside_area(wider)
        said, true = (found >= 0.5) & judged, (real >= 0.5) & judged
        near_said, near_true = (cv2.dilate(road.view(np.uint8), DISC) > 0 for road in (said, true))
        masks = judged, said, true, said & true, said & near_true, true & near_said
        return np.array([np.count_nonzero(mask[window.within(wider)]) for mask in masks])

    counts = map_in_order(count, truth.windows(WINDOW_PX), workers=usable_cores(), label="Counting pixels")
    judged, said, true, both, said_near, true_near = sum(counts, np.zeros(6, int)).tolist()
    if not true:
        raise InputError(f"{names[1]} holds no road to score against; check that the truth is the second file.")
    precision, recall = both / max(said, 1), both / true
    return PixelFigures(
        pixel_accuracy=1 - (said + true - 2 * both) / judged,
        pixel_precision=precision,
        pixel_recall=recall,
        pixel_f1=harmonic_mean(precision, recall),
        pixel_iou=both / (said + true - both),
        relaxed_precision=said_near / max(said, 1),
        relaxed_recall=true_near / true,
    )
