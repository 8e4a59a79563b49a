import numpy as np
import pytest
from drawing import line
from driving import drive, in_metres

from roadweave.geo.grid import Window
from roadweave.traces.feature_sets import FEATURE_SETS
from roadweave.traces.fixes import Fixes
from roadweave.traces.relative_maps import RelativeMaps
from roadweave.traces.tr2rm_maps import Tr2rmMaps

CORNER = line((50, 100), (450, 100), (450, 500))
WHOLE = Window(0, 0, 544, 544)


def maps(**options):
    return RelativeMaps(in_metres(drive([CORNER], **options)), 1).draw(WHOLE).astype(float)


def test_a_fleet_ten_times_the_size_draws_the_same_road():
    small, large = (maps(repeat=repeat, seed=repeat)[94:107, 100:400, :3].mean(1) for repeat in (150, 1500))
    assert small[6].min() > 100
    assert np.abs(small - large)[4:9].max() < 15


def test_a_step_round_a_corner_is_not_sure_and_one_minutes_long_is_not_drawn():
    quick, slow = (maps(repeat=40, speed_m_s=speed_m_s, interval_s=240 / speed_m_s) for speed_m_s in (8, 2))
    inside = np.s_[140:160, 390:410]
    assert quick[(*inside, 2)].mean() > 3 * quick[(*inside, 1)].mean() > 0
    assert slow[..., 0].any()
    assert not slow[..., 1:3].any()


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_any_window_shows_the_same_as_the_whole(name):
    drawn = FEATURE_SETS[name].prepare(in_metres(drive([CORNER], repeat=300, interval_s=2, speed_m_s=4)), 1)
    whole = drawn.draw(WHOLE)
    assert whole[..., 0].any()
    for window in (Window(96, 224, 128, 480), Window(99, 447, 300, 453)):
        assert np.abs(drawn.draw(window).astype(int) - whole[window.within(WHOLE)]).max() <= 1


def tr2rm_row(columns, speeds_m_s):
    """One trip through these columns of row 1, arriving at each with its speed."""
    x = np.array(columns) + 0.5
    time_s = np.cumsum(np.r_[0, np.diff(x) / speeds_m_s])
    return (
        Tr2rmMaps(Fixes.of(np.c_[x, np.full(len(x), 1.5)], time_s, np.zeros(len(x))), 1).draw(Window(0, 0, 3, 14))[1].T
    )


def test_tr2rm_levels_follow_the_paper():
    density, spread, distance, _ = tr2rm_row([0, 1, 2, 2.2, 3, 4, 5, 6, 7, 8, 12], [5, 5, 5, 5, 5, 5.9, 5.9, 9, 9, 9])
    # Smoothing takes each end of the line, and the lone fix: they have more than six empty neighbours.
    assert density.tolist() == [0, 128, 255, 128, 128, 128, 128, 128, 0, 0, 0, 0, 0, 0]
    assert distance.tolist() == density.tolist()
    # Columns 4 and 5 differ from their neighbours by the root of 0.9² / 2, or 0.64 m/s; 6 and 7 by 2.2 m/s.
    assert spread.tolist() == [0, 0, 255, 255, 128, 0, 0, 0, 0, 0, 0, 0, 0, 0]


def test_tr2rm_smoothing_fills_a_hole():
    ring = np.delete(np.argwhere(np.ones((3, 3))), 4, axis=0) + 0.5
    density = Tr2rmMaps(Fixes.of(ring, np.full(8, np.nan), np.arange(8)), 1).draw(Window(0, 0, 3, 3))[..., 0]
    assert density.tolist() == [[128] * 3] * 3
