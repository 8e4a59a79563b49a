"""The features, the field and the figures, each against a slow or an independent computation."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops
from sklearn import metrics

from roadweave.land import field
from roadweave.land.accuracy import Accuracy, confusion
from roadweave.land.band_names import role_of
from roadweave.land.choice import Score, best_of
from roadweave.land.features import textures
from roadweave.land.forest import Forest
from roadweave.land.legend import Legend
from roadweave.land.uses import demand_features

LEGEND = Legend(("residential", "working"), ("water",))


def test_textures_match_a_cooccurrence_matrix_for_every_pixel():
    rng = np.random.default_rng(0)
    valid = rng.random((9, 11)) > 0.15
    band = (rng.random(valid.shape) * valid).astype(np.float32)
    found = np.array(textures(band[None], valid))
    grey = np.where(valid, (band * 32).astype(np.uint8), 32).astype(np.uint8)
    for row, column in np.argwhere(valid):
        near = slice(max(row - 2, 0), row + 3), slice(max(column - 2, 0), column + 3)
        matrix = graycomatrix(grey[near], [1], [0, np.pi / 2], 33, symmetric=True)[:32, :32].sum(3, keepdims=True)
        expected = [
            band[near][valid[near]].var(),
            *(graycoprops(matrix, one)[0, 0] for one in ("contrast", "variance")),
        ]
        assert found[:, row, column] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_demand_features_follow_neither_a_zones_size_nor_the_unit():
    rng = np.random.default_rng(0)
    trips, area_m2 = rng.uniform(50, 100, (6, 2, 2, 24)), rng.uniform(1, 2, 6)
    trips[1], area_m2[1] = 4 * trips[0], 4 * area_m2[0]
    features = demand_features(trips, area_m2)
    assert features[1] == pytest.approx(features[0], abs=0.02)
    assert features[2] != pytest.approx(features[0], abs=0.02)
    assert demand_features(trips / 31, area_m2) == pytest.approx(features)


def test_fusion_shares_the_urban_posterior_among_the_uses_and_leaves_it_whole_outside():
    cover, use = np.array([[0.4, 0.4], [0.6, 0.6]]), np.array([[0.75, 0], [0.25, 0], [0, 1]])
    assert pytest.approx(np.array([[0.45, 0.15, 0.4, 0], [0, 0, 0.4, 0.6]])) == LEGEND.fuse(cover, use).T


def energy(unary, potts, classes):
    pixels = [pixel for pixel in np.ndindex(classes.shape) if classes[pixel] >= 0]
    pairs = [(a, b) for a, b in product(pixels, pixels) if a < b and max(abs(a[0] - b[0]), abs(a[1] - b[1])) == 1]
    return sum(float(unary[classes[at], *at]) for at in pixels) + potts * sum(
        classes[a] != classes[b] for a, b in pairs
    )


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 6), st.floats(0, 1))
def test_the_energy_never_rises_and_ends_at_a_local_minimum(seed, rows, columns, potts):
    rng = np.random.default_rng(seed)
    unary, start = (
        rng.uniform(0, 3, (3, rows, columns)).astype(np.float32),
        rng.integers(-1, 3, (rows, columns), np.int8),
    )
    steps = [start, *(classes.copy() for classes in field.sweeps(unary, potts, start))]
    energies = [energy(unary, potts, classes) for classes in steps]
    assert (np.diff(energies) <= 1e-5).all()
    assert np.array_equal(steps[-1] < 0, start < 0)
    for at, other in product(np.argwhere(start >= 0), range(3)):
        (moved := steps[-1].copy())[*at] = other
        assert energy(unary, potts, moved) >= energies[-1] - 1e-5


def test_ho_kashyap_separates_rows_that_least_squares_does_not():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 3)) * rng.lognormal(0, 1, (400, 1))
    rows = rows[rows @ (1, 0.2, 0) > 0.1]
    assert (rows @ np.linalg.lstsq(rows, np.ones(len(rows)))[0] <= 0).any()
    weights = field.ho_kashyap(rows)
    assert (rows @ weights > 0).all()
    assert (weights >= 0).all()


def test_out_of_bag_posteriors_know_nothing_of_a_patch_that_only_repeats_itself():
    rng = np.random.default_rng(0)
    patch = np.arange(200).repeat(10)
    features, classes = rng.random((4, 200), np.float32)[:, patch], rng.integers(0, 2, 200)[patch]
    forest, valid = Forest.fit(features, classes, patch % 5, [1, 1]), np.ones((1, len(patch)), bool)
    seen, unseen = (forest.predict(features[:, None], valid, fold)[:, 0] for fold in (None, patch[None] % 5))
    assert (seen.argmax(0) == classes).mean() > 0.95
    assert (unseen.argmax(0) == classes).mean() < 0.6
    assert np.allclose([seen.sum(0), unseen.sum(0)], 1)


def test_a_baseline_must_lead_by_its_standard_error():
    fused = {"pixelwise": Score(0.70, 0.05), "mrf": Score(0.71, 0.05)}
    assert best_of(fused | {"texture": Score(0.74, 0.05)}) == "mrf"
    assert best_of(fused | {"texture": Score(0.74, 0.01)}) == "texture"


def test_the_figures_match_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 500, p=[0.6, 0.3, 0.1])
    mapped = np.where(rng.random(500) < 0.6, truth, rng.integers(0, 3, 500))
    accuracy = Accuracy.of(confusion(truth, mapped, LEGEND), LEGEND.names)
    assert np.array_equal(accuracy.confusion, metrics.confusion_matrix(truth, mapped))
    assert accuracy.producers.tolist() == pytest.approx(metrics.recall_score(truth, mapped, average=None))
    assert accuracy.users.tolist() == pytest.approx(metrics.precision_score(truth, mapped, average=None))
    scorers = metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.cohen_kappa_score
    assert [accuracy.overall, accuracy.average, accuracy.kappa] == pytest.approx(
        [one(truth, mapped) for one in scorers]
    )


@pytest.mark.parametrize(
    ("label", "tags", "expected"),
    [
        ("Near-Infrared", {}, "nir"),
        ("Red Edge 1", {}, None),
        ("B4 (red)", {}, "red"),
        ("infrared", {}, None),
        ("T10SEG_20240101T190000_B08_10m", {}, "nir"),
        ("B8A", {}, None),
        ("B04", {}, "red"),
        ("B4", {}, None),
        ("LC08_L2SP_044034_20240101_SR_B4", {}, "red"),
        ("LT05_L1TP_014032_20110831_B4", {}, "nir"),
        ("", {"wavelength": "665"}, "red"),
        ("", {"CENTRAL_WAVELENGTH_UM": "0.842"}, "nir"),
        ("", {"NAME": "NIR"}, "nir"),
    ],
)
def test_red_and_near_infrared_are_told_by_name_satellite_or_wavelength(label, tags, expected):
    assert role_of(label, tags, label) == expected
