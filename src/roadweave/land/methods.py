"""The paper's two methods and its four baselines, each from a patch to its posteriors and classes."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from roadweave.land import field
from roadweave.land.forest import FOLDS, Forest
from roadweave.land.image import Planes
from roadweave.land.legend import NO_CLASS, Classes, Legend, Posteriors, most_probable
from roadweave.land.patches import Patch, Samples
from roadweave.land.shapes import NO_SHAPE
from roadweave.land.uses import Uses
from roadweave.traces.readers.values import Floats


class Method(Protocol):
    """A fitted way to map."""

    def map(self, patch: Patch) -> tuple[Posteriors, Classes]:
        """Over the patch and its halo."""


@dataclass(frozen=True)
class Pixelwise:
    """Cover from the image times use from demand. Outside the zones the image decides alone."""

    legend: Legend
    forest: Forest
    uses: Uses
    out_of_bag: bool = False

    @classmethod
    def fit(cls, samples: Samples, uses: Uses, legend: Legend) -> "Pixelwise":
        """The forest learns the covers, with all urban ground as one."""
        cover = np.where(samples.truth < len(legend.uses), legend.urban, samples.truth) - len(legend.uses)
        # The uses will share the urban posterior, so it counts once for each of them.
        priors = [*[1] * len(legend.covers), len(legend.uses)]
        return cls(legend, Forest.fit(samples.features, cover, samples.fold, priors), uses)

    def factors(self, patch: Patch) -> tuple[Posteriors, Posteriors]:
        """P(cover) and P(use | urban), zero where there is no picture."""
        cover = self.forest.predict(patch.features, patch.valid, patch.folds() if self.out_of_bag else None)
        by_zone = self.uses.out_of_bag if self.out_of_bag else self.uses.posteriors
        return cover, by_zone.take(patch.zone, axis=1) * patch.valid

    def map(self, patch: Patch) -> tuple[Posteriors, Classes]:
        """See `Method`."""
        posteriors = self.legend.fuse(*self.factors(patch))
        return posteriors, most_probable(posteriors, patch.valid)


@dataclass(frozen=True)
class Evidence:
    """What the field weighs on one patch."""

    terms: Planes
    # A use needs a zone that may have it, and a zone with a use has no urban ground of unknown use.
    allowed: NDArray[np.bool_]
    start: Classes

    @classmethod
    def of(cls, patch: Patch, pixelwise: Pixelwise) -> "Evidence":
        """From the pixelwise method's posteriors."""
        legend, (cover, use) = pixelwise.legend, pixelwise.factors(patch)
        allowed = (legend.fuse(np.ones_like(cover), use) > 0) | ~patch.valid
        start = most_probable(legend.fuse(cover, use), patch.valid)
        return cls(field.unary_terms(patch.picture, cover, use, legend), allowed, start)

    def settled(self, weights: Floats) -> tuple[Posteriors, Classes]:
        """The classes at a local minimum of the energy, and each pixel's posteriors given its neighbours there."""
        unary = np.where(self.allowed, np.einsum("t,tcij->cij", weights[:-1].astype(np.float32), self.terms), np.inf)
        (classes,) = deque(field.sweeps(unary, weights[-1], self.start), 1)
        return softmax(np.float32(weights[-1]) * field.agreeing(classes, len(unary)) - unary, axis=0), classes


@dataclass(frozen=True)
class Markov:
    """The region-based Markov random field on the pixelwise posteriors."""

    pixelwise: Pixelwise
    weights: Floats

    def map(self, patch: Patch) -> tuple[Posteriors, Classes]:
        """See `Method`."""
        return Evidence.of(patch, self.pixelwise).settled(self.weights)


@dataclass(frozen=True)
class Baseline:
    """One forest for all classes, from the image alone. With `votes`, a zone's pixels share their uses' posteriors."""

    legend: Legend
    forest: Forest
    votes: Posteriors | None = None

    @classmethod
    def fit(cls, samples: Samples, feature_count: int, zone_folds: Classes, legend: Legend) -> "Baseline":
        """Urban pixels teach only where their zone is labelled, and are left out a zone at a time."""
        taught = samples.truth != legend.urban
        fold = np.where(samples.truth < len(legend.uses), zone_folds[samples.zone], samples.fold)
        features = samples.features[:feature_count, taught]
        return cls(legend, Forest.fit(features, samples.truth[taught], fold[taught], [1] * len(legend.names)))

    def posteriors(self, patch: Patch) -> Posteriors:
        """The forest's own."""
        return self.forest.predict(patch.features, patch.valid, None)

    def out_of_bag(self, patch: Patch, truth: Classes, zone_folds: Classes) -> Posteriors:
        """The same, from the trees that `fit` did not show each pixel."""
        by_zone = zone_folds[patch.zone]
        fold = np.where((truth < len(self.legend.uses)) & (by_zone != NO_CLASS), by_zone, patch.folds())
        return self.forest.predict(patch.features, patch.valid, fold)

    def decided(self, patch: Patch, posteriors: Posteriors) -> tuple[Posteriors, Classes]:
        """After any vote. Outside the zones, the uses are one class."""
        posteriors, outside = posteriors.copy(), patch.zone == NO_SHAPE
        uses = posteriors[: len(self.legend.uses)]
        posteriors[-1] = uses.sum(0) * outside
        uses[:] = (uses if self.votes is None else self.votes.take(patch.zone, axis=1)) * ~outside
        posteriors /= posteriors.sum(0).clip(1e-9)
        return posteriors, most_probable(posteriors, patch.valid)

    def map(self, patch: Patch) -> tuple[Posteriors, Classes]:
        """See `Method`."""
        return self.decided(patch, self.posteriors(patch))


def zone_folds(labelled: Classes) -> Classes:
    """Each use's zones are dealt round the folds."""
    folds, zones = np.full_like(labelled, NO_CLASS), np.flatnonzero(labelled != NO_CLASS)
    folds[zones[np.argsort(labelled[zones], kind="stable")]] = np.arange(len(zones)) % FOLDS
    return folds


def zone_sums(patch: Patch, planes: Iterable[NDArray[np.generic]], zone_count: int) -> Floats:
    """Over the valid pixels of a patch's core, as (plane, zone and then outside)."""
    valid = patch.valid[patch.core]
    zone = patch.zone[patch.core][valid] % (zone_count + 1)
    return np.array([np.bincount(zone, plane[patch.core][valid], zone_count + 1) for plane in planes])


def mean_votes(sums: Floats, legend: Legend) -> Posteriors:
    """Each zone's mean posterior of each use, from the sums of all classes'."""
    return np.asarray(sums[: len(legend.uses)] / sums.sum(0).clip(1e-9), np.float32)
