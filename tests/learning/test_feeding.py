from itertools import count, islice

import torch

from roadweave.learning import feeding


def test_replayed_crops_are_recent_ones_mirrored_with_their_labels(monkeypatch):
    monkeypatch.setattr(feeding, "KEPT_BATCHES", 2)
    torch.manual_seed(0)
    pattern, drawn = torch.arange(9).view(3, 3), count()

    def fresh():
        while True:
            labels = torch.stack([10 * next(drawn) + pattern for _ in range(feeding.DRAWN_CROPS)])
            yield [torch.stack([labels, -labels], -1), labels]

    batches = list(islice(feeding.replayed(fresh(), 32, torch.device("cpu")), 80))
    total = next(drawn)
    assert total == 32 + 80 * 32 / feeding.REPLAYS
    assert all(torch.equal(channels, torch.stack([labels, -labels], -1)) for channels, labels in batches)
    assert (batches[-1][1] // 10 >= total - 2 * 32).all()
    symmetries = {tuple(side.rot90(turns).ravel().tolist()) for side in (pattern, pattern.T) for turns in range(4)}
    assert {tuple((labels[0] % 10).ravel().tolist()) for _, labels in batches} == symmetries
