"""Fitting the methods, and choosing among them by cross-validation within the training labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from roadweave.errors import InputError
from roadweave.land import field
from roadweave.land.accuracy import as_specific_as
from roadweave.land.legend import NO_CLASS, Classes, Legend
from roadweave.land.methods import Baseline, Evidence, Markov, Method, Pixelwise, mean_votes, zone_folds, zone_sums
from roadweave.land.patches import MIN_PIXELS, Survey
from roadweave.land.uses import Uses
from roadweave.traces.readers.values import Floats
from roadweave.work import Result, Task, map_in_order, usable_cores

# Where two measure the same, the first is taken.
FUSED = ("pixelwise", "mrf")
# The paper's (i) to (iv). A name with "-vote" is that forest's posteriors averaged over each zone.
BASELINES = ("spectral", "texture", "spectral-vote", "texture-vote")
METHODS = (*FUSED, *BASELINES)
WEIGHING_PIXELS = 2000

Fitted = dict[str, tuple[Method, list[Classes]]]


class Score(NamedTuple):
    """An average accuracy, and the standard error that comes of having few zones."""

    average: float
    error: float


def choose(asked: str, survey: Survey, uses: Uses, legend: Legend) -> tuple[str, Method, dict[str, float]]:
    """The method's name, the method, and the average accuracy out of bag of each that was tried."""
    fitted: Fitted = {} if asked in BASELINES else _fit_fused(survey, uses, legend, with_field=asked != "pixelwise")
    counts = np.bincount(survey.samples.truth, minlength=len(legend.names))[: len(legend.uses)]
    if asked in BASELINES and counts.min() < MIN_PIXELS:
        raise InputError(
            f"--method {asked} learns uses from urban pixels in labelled zones, and {legend.uses[counts.argmin()]!r} "
            f"has {counts.min()} of the {MIN_PIXELS} it needs; give --zone-labels, and label urban cover in them."
        )
    for name in ("spectral", "texture"):
        if counts.min() >= MIN_PIXELS and asked.startswith(("auto", name)):
            fitted |= _fit_baselines(name, survey, uses, legend)
    scores = {name: _score(fitted[name][1], survey, legend) for name in METHODS if name in fitted}
    name = best_of(scores) if asked == "auto" else asked
    return name, fitted[name][0], {name: score.average for name, score in scores.items()}


def best_of(scores: Mapping[str, Score]) -> str:
    """The highest. A baseline must lead by its standard error, or among four one would often win by chance."""
    return max(scores, key=lambda name: scores[name].average - scores[name].error * (name in BASELINES))


def _each(function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    return list(map_in_order(function, tasks, workers=usable_cores(), label=None))


def _fit_fused(survey: Survey, uses: Uses, legend: Legend, *, with_field: bool) -> Fitted:
    pixelwise = Pixelwise.fit(survey.samples, uses, legend)
    held_out, patches = replace(pixelwise, out_of_bag=True), [patch for patch, _ in survey.plots]
    if not with_field:
        return {"pixelwise": (pixelwise, _each(lambda patch: held_out.map(patch)[1], patches))}
    evidence = _each(lambda patch: Evidence.of(patch, held_out), patches)
    weights = _weigh(evidence, survey, legend)
    return {
        "pixelwise": (pixelwise, [one.start for one in evidence]),
        "mrf": (Markov(pixelwise, weights), _each(lambda one: one.settled(weights)[1], evidence)),
    }


def _weigh(evidence: list[Evidence], survey: Survey, legend: Legend) -> Floats:
    """On equally many pixels of each class. Neighbours have their pixelwise classes, as they do when mapping starts."""
    parts, is_cover = [], np.isin(legend.names, legend.covers)
    for one, (_, truth) in zip(evidence, survey.plots, strict=True):
        at = truth != NO_CLASS
        terms = np.concatenate([one.terms[:, :, at], -1.0 * field.agreeing(one.start, len(legend.names))[None, :, at]])
        # No weight can change which use a zone favours, so that use stands for all urban ground, against the covers.
        favoured = np.where(is_cover[:, None], np.inf, terms[0]).argmin(0)
        allowed = is_cover[:, None] | (np.arange(len(is_cover))[:, None] == favoured)
        parts.append((terms, allowed, np.where(is_cover[truth[at]], truth[at], favoured), truth[at]))
    terms, allowed, stand_in, truth = (np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True))
    rng, classes = np.random.default_rng(0), _judged(truth, legend)
    drawn = np.concatenate([rng.choice(np.flatnonzero(truth == one), WEIGHING_PIXELS) for one in classes])
    return field.fit_weights(terms[..., drawn], allowed[:, drawn], stand_in[drawn])


def _judged(truth: Classes, legend: Legend) -> list[int]:
    """The classes that have pixels. Urban ground of no known use counts only where some use has none."""
    present = np.unique(truth[truth != NO_CLASS]).tolist()
    has_all_uses = set(range(len(legend.uses))) <= set(present)
    return [one for one in present if one != legend.urban or not has_all_uses]


def _fit_baselines(name: str, survey: Survey, uses: Uses, legend: Legend) -> Fitted:
    folds, zone_count = zone_folds(uses.labelled), len(uses.basis)
    feature_count = len(survey.ground.spectra.low if name == "spectral" else survey.samples.features)
    baseline = Baseline.fit(survey.samples, feature_count, folds, legend)
    plots = _each(lambda plot: (plot[0], baseline.out_of_bag(*plot, folds)), survey.plots)
    sums = sum((zone_sums(patch, posteriors, zone_count) for patch, posteriors in plots), np.zeros(1))
    voting = replace(baseline, votes=mean_votes(sums, legend))
    return {
        name: (baseline, [baseline.decided(*plot)[1] for plot in plots]),
        f"{name}-vote": (baseline, [voting.decided(*plot)[1] for plot in plots]),
    }


def _score(maps: list[Classes], survey: Survey, legend: Legend) -> Score:
    """A use's zones count the same whatever their size, since each is one piece of evidence."""
    at = [truth != NO_CLASS for _, truth in survey.plots]
    truth = np.concatenate([truth[one] for (_, truth), one in zip(survey.plots, at, strict=True)])
    zone = np.concatenate([patch.zone[one] for (patch, _), one in zip(survey.plots, at, strict=True)])
    mapped = np.concatenate([classes[one] for classes, one in zip(maps, at, strict=True)])
    is_right = pd.Series(as_specific_as(truth, mapped, legend) == truth)
    units = is_right.groupby([truth, np.where(truth < len(legend.uses), zone, 0)]).mean().groupby(level=0)
    judged = _judged(truth, legend)
    return Score(float(units.mean()[judged].mean()), float((units.sem()[judged] ** 2).sum() ** 0.5 / len(judged)))
