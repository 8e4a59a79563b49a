"""The region-based Markov random field: its terms, the fitting of their weights, and its minimisation.

The energy sums, over pixels, the weighted negative log posterior of each pixel's class and the same for its segment at
each scale, and adds the last weight for each pair of neighbours that differ.
"""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar, nnls
from scipy.special import log_softmax
from skimage.segmentation import felzenszwalb

from roadweave.land.image import Planes
from roadweave.land.legend import NO_CLASS, Classes, Legend, Posteriors
from roadweave.traces.readers.values import Floats

# Felzenszwalb's scale, the fewest pixels in a segment, and the side of the cells that are segmented, which saves time.
SCALES = ((10, 8, 1), (40, 32, 2), (160, 128, 2))
# Added to posteriors, since a few dozen trees cannot tell rare from never.
FLOOR = 0.01
MAX_SWEEPS = 20
MAX_ITERATIONS, MARGIN_RATE, TOLERANCE = 300, 0.9, 1e-4
NEIGHBOURS = [step for step in product((-1, 0, 1), repeat=2) if any(step)]


def unary_terms(picture: Planes, cover: Posteriors, use: Posteriors, legend: Legend) -> Planes:
    """As (term, class, rows, columns). Posteriors are zero where there is no picture."""
    covers = [cover]
    for scale, min_size_px, side_px in SCALES:
        cells = cv2.blur(picture, (side_px, side_px), anchor=(0, 0)).reshape(picture.shape)[::side_px, ::side_px]
        segment = felzenszwalb(cells, scale / side_px**2, sigma=0.5 / side_px, min_size=min_size_px // side_px**2)
        segment = segment.repeat(side_px, 0).repeat(side_px, 1)[: len(picture), : picture.shape[1]]
        sums = np.array([np.bincount(segment.ravel(), plane.ravel()) for plane in cover], np.float32)
        covers.append((sums / sums.sum(0).clip(1e-9)).take(segment, axis=1))
    # A segment pools cover alone. Built ground looks the same on both sides of a zone's border, whatever its uses.
    return np.stack([-np.log(legend.fuse(one + np.float32(FLOOR), use.clip(1e-9))) for one in covers])


def agreeing(classes: Classes, class_count: int) -> NDArray[np.uint8]:
    """For each class, how many of each pixel's eight neighbours have it."""
    return _agreeing(_padded_flags(classes, class_count), 0, 0, 1)


def _padded_flags(classes: Classes, class_count: int) -> NDArray[np.uint8]:
    return np.asarray(np.pad(classes, 1, constant_values=NO_CLASS) == np.arange(class_count)[:, None, None], np.uint8)


def _agreeing(flags: NDArray[np.uint8], top: int, left: int, step: int) -> NDArray[np.uint8]:
    _, rows, columns = flags.shape
    parts = (flags[:, 1 + top + y : rows - 1 + y : step, 1 + left + x : columns - 1 + x : step] for y, x in NEIGHBOURS)
    return np.asarray(sum(parts))


def sweeps(unary: Planes, potts: float, classes: Classes) -> Iterator[Classes]:
    """Iterated conditional modes: the classes after each step, until none changes. The array is reused.

    A step moves only pixels that are not neighbours, and each only to a lower energy, so the energy never rises.
    """
    classes, flags = classes.copy(), _padded_flags(classes, len(unary))
    for _ in range(MAX_SWEEPS):
        has_changed = False
        for top, left in product((0, 1), repeat=2):
            own = classes[top::2, left::2]
            local = unary[:, top::2, left::2] - np.float32(potts) * _agreeing(flags, top, left, 2)
            is_better = (own != NO_CLASS) & (local.min(0) < np.take_along_axis(local, own[None], 0)[0])
            rows, columns = np.nonzero(is_better)
            best, at = local[:, rows, columns].argmin(0), (1 + top + 2 * rows, 1 + left + 2 * columns)
            flags[own[rows, columns], *at], flags[best, *at], own[rows, columns] = 0, 1, best
            has_changed |= bool(len(best))
            yield classes
        if not has_changed:
            return


def ho_kashyap(rows: Floats) -> Floats:
    """Weights, none negative, that make as many rows' sums positive as least squares can.

    It alternates between the weights that best meet a margin for each row, and raising the margins that were passed.
    """
    orthogonal, triangle = np.linalg.qr(rows)
    margins, weights = np.ones(len(rows)), np.zeros(rows.shape[1])
    for _ in range(MAX_ITERATIONS):
        last, weights = weights, nnls(triangle, orthogonal.T @ margins)[0]
        errors = rows @ weights - margins
        margins += MARGIN_RATE * (errors + np.abs(errors))
        if np.abs(weights - last).sum() <= TOLERANCE * weights.sum():
            break
    return weights


def fit_weights(terms: Floats, allowed: NDArray[np.bool_], truth: Classes) -> Floats:
    """So that true classes have the least local energy. `terms` is (term, class, pixel), with the Potts term last.

    Their common scale, which moves no pixel, is the one that makes the local energies the likeliest posteriors.
    """
    pixels = np.arange(len(truth))
    is_rival = allowed & (np.arange(len(allowed))[:, None] != truth)
    weights = ho_kashyap((terms - terms[:, truth, pixels][:, None])[:, is_rival].T)
    if not weights[:-1].any():
        weights = np.eye(len(terms))[0]
    energies = np.where(allowed, np.tensordot(weights, terms, 1), np.inf)

    def surprise(scale: float) -> float:
        return float(-log_softmax(-scale * energies, axis=0)[truth, pixels].mean())

    return np.asarray(weights * minimize_scalar(surprise, bounds=(0.1, 10)).x)
