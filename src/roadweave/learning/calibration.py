"""Fitting an edge's confidence to how often such edges are right on held-out tiles."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from roadweave.learning.tiles import Tile
from roadweave.learning.validation import Predictor, probability_raster
from roadweave.network.build import Settings, find_roads
from roadweave.network.confidence import UNCALIBRATED, confidence, evidence
from roadweave.network.sketch import Floats
from roadweave.simulation.texture import distance_px

# A vertex this near a labelled pixel is on a road: about 10 m from its centreline.
RIGHT_WITHIN_M = 7
# With few edges to go by, the weights stay near the starting ones. This is that pull, in edges.
PRIOR_EDGES = 4


def calibrate(predict: Predictor, tiles: Sequence[Tile], pixel_size_m: float, settings: Settings) -> dict[str, float]:
    """The weights of a logistic regression, starting from those in `settings`."""
    judged = [_judged_edges(predict, tile, pixel_size_m, settings) for tile in tiles]
    table = np.vstack([np.empty((0, len(UNCALIBRATED) + 1)), *judged])
    return fit_weights(table[:, :-1], table[:, -1], dict(settings.calibration))


def fit_weights(rows: Floats, right_share: Floats, prior: dict[str, float]) -> dict[str, float]:
    """The weights under which `confidence` best predicts the share of each edge that is right."""
    start = np.array([prior[name] for name in UNCALIBRATED])

    def cost(weights: Floats) -> tuple[float, Floats]:
        log_odds, pull = rows @ weights, weights - start
        misses = confidence(rows, dict(zip(UNCALIBRATED, weights, strict=True))) - right_share
        entropy = np.sum(np.logaddexp(0, log_odds) - right_share * log_odds)
        return float(entropy + PRIOR_EDGES * pull @ pull / 2), rows.T @ misses + PRIOR_EDGES * pull

    return dict(zip(UNCALIBRATED, minimize(cost, start, jac=True).x.round(3).tolist(), strict=True))


def _judged_edges(predict: Predictor, tile: Tile, pixel_size_m: float, settings: Settings) -> Floats:
    """Each edge's evidence and, last, the share of it that is on a road. Edges on unlabelled ground are left out."""
    with tempfile.TemporaryDirectory(prefix="roadweave-") as scratch:
        sketch, boundary = find_roads(probability_raster(predict, tile, pixel_size_m, Path(scratch)), settings, 1)
    chains = sketch.chains
    pixels = tuple(np.clip(sketch.xy[:, ::-1] // pixel_size_m, 0, np.subtract(tile.road.shape, 1)).astype(int).T)
    from_road_m = distance_px(tile.road > 127)[pixels] * pixel_size_m
    table = np.c_[evidence(sketch, chains, boundary.ends_on(sketch)), chains.mean(from_road_m <= RIGHT_WITHIN_M)]
    return np.asarray(table[chains.mean(tile.known[pixels] > 127) > 0.5])
