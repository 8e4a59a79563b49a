import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roadweave.simulation.landscape import draw_landscape
from roadweave.simulation.sheet import SIZE_M, Sheet
from roadweave.simulation.streets import Streets, street_grid


@given(st.floats(2.5, 24), st.floats(0.1, 1.4))
def test_strip_has_the_width_that_the_network_is_told(width_m, angle):
    sheet, along_m = Sheet(1), np.linspace(-200, 200, 101)[:, None]
    sheet.strip(256 + along_m * [np.cos(angle), np.sin(angle)], width_m, (255,))
    rows, columns = np.indices((SIZE_M, SIZE_M)) + 0.5 - 256
    middle = np.abs(columns * np.cos(angle) + rows * np.sin(angle)) < 100
    assert sheet.averaged()[middle].sum() / 255 / 200 == pytest.approx(width_m, abs=0.3)


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_landscape_is_repeatable_and_has_widths_only_on_its_labels(seed):
    layout = street_grid(600, np.random.default_rng(seed))
    first, second = (draw_landscape(None, layout, np.random.default_rng(seed)) for _ in range(2))
    assert np.isfinite(first.rgb).all()
    assert (first.rgb == second.rgb).all()
    assert (first.road[first.width_m > 0] > 0).mean() > 0.97
    assert 2.5 <= first.width_m[first.width_m > 0].min() <= first.width_m.max() <= 35


def test_layout_too_small_to_lend_a_road_still_gives_a_picture():
    speck = Streets(np.array([[0.0, 0], [3, 0]]), np.array([[0, 1]]))
    drawn = [draw_landscape(None, speck, np.random.default_rng(seed)) for seed in range(16)]
    assert any(not one.road.any() for one in drawn)
    assert all(np.isfinite(one.rgb).all() for one in drawn)


def test_real_roads_keep_their_labels_whenever_their_ground_is_used():
    road = np.zeros((SIZE_M, SIZE_M), "uint8")
    road[100:107] = 255
    # Nothing that is painted is as fine as this chessboard.
    chequer = np.indices(road.shape).sum(0) % 2 * 2 - 1
    real = np.dstack([128 + 100 * chequer] * 3).astype("float32"), road
    drawn = [draw_landscape(real, None, np.random.default_rng(seed)) for seed in range(12)]
    shows_ground = [(one.rgb[..., 1] * chequer).mean() > 1 for one in drawn]
    assert 0 < sum(shows_ground) < len(drawn)
    assert [one.road[100:107].min() == 255 for one in drawn] == shows_ground
