"""P(use | demand, urban) for each zone."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from roadweave.errors import InputError
from roadweave.land.legend import NO_CLASS, USUAL_USES, Classes, Legend, Posteriors
from roadweave.land.zones import Zones
from roadweave.traces.readers.values import Floats

log = logging.getLogger(__name__)

MIN_ZONES = 3
TREES = 300
# Night, morning, midday, evening and late evening start at these hours.
PERIODS = (0, 6, 10, 16, 20)
MORNING, EVENING = 1, 3
# Each zone is lent this share of a usual zone's trips, at the whole area's hours, so that a quiet one is not all noise.
LENT_SHARE = 0.02
# Where homes send out 11 trips in the morning for each 9 they receive, and the evening is the reverse.
MIN_BALANCE = 0.1
# No use is ruled out by demand alone.
MIN_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Uses:
    """Posteriors as (use and then unknown, zone and then outside)."""

    posteriors: Posteriors
    # For labelled zones, from the trees that did not see them.
    out_of_bag: Posteriors
    labelled: Classes
    # What each zone's use rests on: label, demand, balance or none.
    basis: NDArray[np.str_]


def demand_features(trips: Floats, area_m2: Floats) -> Floats:
    """From (zone, kind of day, end, hour). Neither a zone's size nor the trips' unit changes them."""
    trips = _steadied(trips[:, trips.any((0, 2, 3))])
    totals = trips.sum((2, 3), keepdims=True)
    periods = np.add.reduceat(trips, PERIODS, axis=3)
    density = np.log(totals[:, :, 0, 0] / totals.sum(0)[:, 0, 0] / (area_m2 / area_m2.sum())[:, None])
    parts = trips / totals, periods / totals, _balance(trips), _balance(periods), _tide(periods), density
    return np.hstack([part.reshape(len(trips), -1) for part in (*parts, np.diff(density))])


def _steadied(trips: Floats) -> Floats:
    totals = trips.sum((1, 2, 3))
    return trips + LENT_SHARE * np.median(totals[totals > 0]) * trips.sum(0) / totals.sum()


def _balance(trips: Floats) -> Floats:
    """From -1 where all trips arrive to 1 where all leave."""
    generated, attracted = np.moveaxis(trips, 2, 0)
    return np.asarray((generated - attracted) / (generated + attracted).clip(np.finfo(float).tiny))


def _tide(periods: Floats) -> Floats:
    balance = _balance(periods)
    return (balance[..., MORNING] - balance[..., EVENING]) / 2


def classify_zones(trips: Floats, zones: Zones, labelled: Classes, legend: Legend, labels_name: str | None) -> Uses:
    """By a forest that learns from the labelled zones, or without labels by the morning and evening balance."""
    has_demand, has_label = trips.sum((1, 2, 3)) > 0, labelled[:-1] != NO_CLASS
    if not has_demand.all():
        log.warning("%s have no trips; unless labelled, their use is unknown.", zones.listed(~has_demand))
    posteriors = np.zeros((len(legend.uses) + 1, len(zones) + 1), np.float32)
    posteriors[-1] = np.r_[~has_demand, True]
    known, taught = np.flatnonzero(has_demand), np.flatnonzero(has_demand & has_label)
    if labels_name is None:
        posteriors[_by_balance(trips[known]), known] = 1
        return Uses(posteriors, posteriors, labelled, np.where(has_demand, "balance", "none"))
    _require_enough(np.bincount(labelled[taught], minlength=len(legend.uses)), legend, labels_name)
    features = demand_features(trips[known], zones.in_metres.area.to_numpy()[known]).astype(np.float32)
    forest = RandomForestClassifier(TREES, min_samples_leaf=2, class_weight="balanced", oob_score=True, random_state=0)
    forest.fit(features[has_label[known]], labelled[taught])
    posteriors[:-1, known] = _softened(forest.predict_proba(features))
    out_of_bag = posteriors.copy()
    out_of_bag[:-1, taught] = _softened(forest.oob_decision_function_)
    posteriors[:, np.flatnonzero(has_label)] = np.eye(len(posteriors))[:, labelled[:-1][has_label]]
    return Uses(posteriors, out_of_bag, labelled, np.select([has_label, has_demand], ["label", "demand"], "none"))


def _softened(probabilities: Floats) -> Floats:
    return probabilities.T * (1 - probabilities.shape[1] * MIN_PROBABILITY) + MIN_PROBABILITY


def _by_balance(trips: Floats) -> NDArray[np.intp]:
    periods = np.add.reduceat(_steadied(trips[:, :1]), PERIODS, axis=3)
    if not periods[..., [MORNING, EVENING]].any((0, 1, 2)).all():
        raise InputError(
            "The demand lacks weekday mornings or evenings, which tell homes from work; give --zone-labels."
        )
    residential, mixed, working = range(len(USUAL_USES))
    tide = _tide(periods)[:, 0]
    return np.select([tide > MIN_BALANCE, tide < -MIN_BALANCE], [residential, working], mixed)


def _require_enough(counts: NDArray[np.intp], legend: Legend, name: str) -> None:
    if len(counts) < 2:
        raise InputError(f"{name} has only the label {legend.uses[0]!r}; label zones of two uses or more.")
    if counts.min() < MIN_ZONES:
        raise InputError(
            f"{name} labels {counts.min()} zone(s) with trips as {legend.uses[counts.argmin()]!r}, and a use needs "
            f"{MIN_ZONES}; label more, or correct its spelling."
        )
