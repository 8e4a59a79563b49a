import numpy as np
import pytest

import roadweave
from roadweave.inference.covers import Cover
from roadweave.inference.runtime import Segmenter
from roadweave.learning.change import train_change_model
from roadweave.learning.loop import Schedule
from roadweave.learning.tiles import Tile
from roadweave.simulation import aftermath


@pytest.mark.parametrize(
    ("paint", "covers"),
    [
        (aftermath.flooded, {Cover.water}),
        (aftermath.buried, {Cover.debris}),
        (aftermath.clouded, {Cover.cloud, Cover.shadow}),
    ],
)
def test_a_road_is_labelled_covered_only_where_it_was_painted_over(paint, covers):
    road, labels = np.zeros((128, 128), np.float32), set()
    road[60:67] = 1
    magenta = np.tile(np.float32([255, 0, 255]), (128, 128, 1))
    for seed in range(12):
        view = paint(
            aftermath.View(magenta, road, 0 * road, np.zeros(road.shape, np.uint8)), np.random.default_rng(seed)
        )
        showing = (view.rgb[..., 0] - view.rgb[..., 1]) / 255
        assert (showing[np.isin(view.cover, list(covers))] < 0.6).all()
        labels |= set(view.cover[road > 0].tolist())
    assert labels - {Cover.nothing, aftermath.UNSURE} == covers


def test_a_short_run_writes_a_model_that_runs(town, tmp_path, monkeypatch):
    monkeypatch.setattr("roadweave.learning.change.VALIDATION_CROPS", 16)
    monkeypatch.setattr("roadweave.learning.change.QUANTISING_BATCHES", 1)
    rgba, road = (
        np.dstack([town.rgb, np.full(town.rgb.shape[:2], 255, np.uint8)])[::2, ::2].copy(),
        np.zeros((720, 720), np.uint8),
    )
    road[356:363] = 255
    tiles, start = [Tile("town", rgba, road)], roadweave.Model.open()
    model = train_change_model(tiles, tiles, [], tmp_path / "change", start, Schedule(0.1, 1e-3, 0, False), {})
    (cover,) = Segmenter(model.graphs["int8"], threads=1).outputs(rgba[:64, :96], rgba[:64, :96])
    assert cover.shape == (len(Cover), 16, 24)
    assert np.allclose(cover.sum(0), 1, atol=1e-4)
    assert [path.name for path in tmp_path.iterdir()] == ["change"]
