"""A random forest for pixels, whose trees leave out whole patches of ground.

Neighbouring pixels are nearly copies. A tree that left out single pixels would still have seen them, and its
out-of-bag posteriors would be too sure.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from roadweave.land.image import Planes
from roadweave.land.legend import Classes, Posteriors
from roadweave.work import map_in_order, usable_cores

FOLDS = 5
TREES_PER_FOLD = 12
MIN_LEAF_PIXELS = 3
# Where so many trees all agree, the rest are not asked.
QUORUM = 10
# So many pixels' features stay in the processor's cache while every tree reads them.
PIXELS_AT_ONCE = 8192

# A tree, and each node's shares of the classes.
Tree = tuple[DecisionTreeClassifier, Posteriors]


@dataclass(frozen=True)
class Forest:
    """For each fold, the trees that did not see it."""

    folds: list[list[Tree]]
    feature_count: int

    @classmethod
    def fit(cls, features: Planes, classes: Classes, fold: NDArray[np.integer], priors: Sequence[float]) -> "Forest":
        """From (features, pixels). Each class counts as its prior, however much of it was labelled."""
        weights = (np.array(priors) / np.bincount(classes, minlength=len(priors)).clip(1))[classes]

        def grow(left_out: int) -> list[Tree]:
            seen = (fold != left_out) | (fold == left_out).all()
            forest = RandomForestClassifier(TREES_PER_FOLD, min_samples_leaf=MIN_LEAF_PIXELS, random_state=left_out)
            forest.fit(features.T[seen], classes[seen], weights[seen] / weights[seen].mean())
            onto_all = np.eye(len(priors), dtype=np.float32)[forest.classes_]
            return [(tree, tree.tree_.value[:, 0].astype(np.float32) @ onto_all) for tree in forest.estimators_]

        return cls(list(map_in_order(grow, range(FOLDS), workers=usable_cores(), label=None)), len(features))

    def predict(self, features: Planes, valid: NDArray[np.bool_], fold: NDArray[np.integer] | None) -> Posteriors:
        """From planes that begin with its features; zero where not valid. Given each pixel's fold, out of bag."""
        flat = features[: self.feature_count].reshape(self.feature_count, -1)
        posteriors = np.zeros((valid.size, self.folds[0][0][1].shape[1]), np.float32)
        if fold is None:
            groups = [(valid, [tree for trees in zip(*self.folds, strict=True) for tree in trees])]
        else:
            groups = [(valid & (fold == at), trees) for at, trees in enumerate(self.folds)]
        for chosen, trees in groups:
            pixels = np.flatnonzero(chosen)
            for some in np.split(pixels, range(PIXELS_AT_ONCE, len(pixels), PIXELS_AT_ONCE)):
                posteriors[some] = _vote(trees, np.ascontiguousarray(flat.take(some, axis=1).T))
        return np.ascontiguousarray(posteriors.T).reshape(-1, *valid.shape)


def _vote(trees: list[Tree], rows: Planes) -> Posteriors:
    def summed(some: list[Tree], rows: Planes) -> Posteriors:
        return np.asarray(sum(shares.take(tree.tree_.apply(rows), axis=0) for tree, shares in some))

    posteriors = np.divide(summed(trees[:QUORUM], rows), QUORUM, dtype=np.float32)
    disputed = np.flatnonzero(np.einsum("ij,ij->i", posteriors, posteriors) < 1)
    posteriors[disputed] = (QUORUM * posteriors[disputed] + summed(trees[QUORUM:], rows[disputed])) / len(trees)
    return posteriors
