"""Surface masks, partial maps and confidence, without training."""

import numpy as np
import pytest
import shapely
from drawing import draw, line

from roadweave.learning.calibration import fit_weights
from roadweave.learning.crops import CropSampler
from roadweave.learning.partial_maps import reconcile
from roadweave.learning.surfaces import from_surfaces
from roadweave.learning.tiles import Tile
from roadweave.network.confidence import UNCALIBRATED

EAST, NORTH, UNMAPPED = line((0, 100), (400, 100)), line((100, 0), (100, 400)), line((300, 0), (300, 400))


def tile_of(mask):
    return Tile("a", np.full((*mask.shape, 4), 255, "uint8"), (mask * 255).astype("uint8"))


@pytest.mark.parametrize("width_m", [4, 10, 20])
def test_surface_becomes_a_centreline_label_with_its_width(width_m):
    tile = from_surfaces(tile_of(draw(line((0, 80), (400, 260)), width_m=width_m)), 1)
    assert tile.road.sum() / 255 / np.hypot(400, 180) == pytest.approx(7, abs=1)
    assert np.median(tile.width[tile.width > 0]) / 4 == pytest.approx(width_m, abs=1)
    assert tile.known.min() == 255


def test_square_is_not_learned_from():
    tile = from_surfaces(tile_of(np.maximum(draw(EAST), draw(line((200, 100), (201, 100)), width_m=80))), 1)
    assert (tile.known[300, 200], tile.known[300, 50], tile.road[300, 50]) == (0, 255, 255)


def test_widths_scale_with_the_crop():
    tile = from_surfaces(tile_of(draw(line((0, 200), (400, 200)), width_m=12)), 1)
    crops = CropSampler([tile], [1], [], 1).batch(24, np.random.default_rng(0))
    for road, width_px in zip(crops.road, crops.width_px, strict=True):
        if np.count_nonzero(width_px) > 40:
            label_px = np.sqrt(12 * np.linalg.eigvalsh(np.cov(np.argwhere(road > 127).T))[0])
            assert np.median(width_px[width_px > 0]) / label_px == pytest.approx(12 / 7, rel=0.2)
    assert np.ptp([width_px.max() for width_px in crops.width_px if width_px.any()]) > 4


def test_shifted_map_is_moved_and_its_missing_road_is_not_background():
    true = draw(EAST, NORTH, UNMAPPED).astype("float32")
    shifted = [shapely.affinity.translate(road, 5, -3) for road in (EAST, NORTH)]
    (tile,) = reconcile([tile_of(draw(*shifted))], lambda *_: true, 1)
    assert np.abs(tile.road / 255 - draw(EAST, NORTH))[10:-10, 10:-10].mean() < 0.002
    on_unmapped, beside_mapped, far_from_both = tile.known[100, [300, 115, 200]]
    assert (on_unmapped, beside_mapped) == (0, 255)
    assert 0 < far_from_both < 128


def test_map_stays_put_where_the_model_sees_no_road():
    mask = draw(EAST, NORTH)
    noise = np.random.default_rng(0).uniform(0, 0.05, mask.shape).astype("float32")
    assert (reconcile([tile_of(mask)], lambda *_: noise, 1)[0].road == mask * 255).all()


def test_calibration_recovers_the_true_odds_and_keeps_its_start_without_edges():
    rng, true = np.random.default_rng(0), np.array([0.8, 0.5, 0.2, 0.4, -1.5])
    rows = np.c_[np.ones(20_000), rng.normal(size=(20_000, 3)), rng.random(20_000) < 0.3]
    is_right = rng.random(len(rows)) < 1 / (1 + np.exp(-rows @ true))
    assert list(fit_weights(rows, is_right, UNCALIBRATED).values()) == pytest.approx(true, abs=0.08)
    assert fit_weights(rows[:0], is_right[:0], UNCALIBRATED) == UNCALIBRATED
