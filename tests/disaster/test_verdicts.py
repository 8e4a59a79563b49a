from itertools import groupby

import numpy as np
import pytest

from roadweave.disaster.evidence import Evidence
from roadweave.disaster.stretches import STATUS_OF
from roadweave.disaster.verdicts import Thresholds, judge
from roadweave.network.roads import Places

# For each 3 m step: road probability, and then nothing, water, debris, cloud, shadow and canopy.
SEEN = {
    "r": (1, 1, 0, 0, 0, 0, 0),
    "w": (0, 0, 1, 0, 0, 0, 0),
    "W": (1, 0, 1, 0, 0, 0, 0),
    "c": (1, 0, 0, 0, 1, 0, 0),
    "t": (0, 0, 0, 0, 0, 0, 1),
    ".": (0, 1, 0, 0, 0, 0, 0),
    "x": (np.nan,) * 7,
}
ROAD = "r" * 20


def statuses(*edges):
    """Of edges that follow each other, with a letter for each run: open, cut or unknown."""
    values = np.array([SEEN[letter] for edge in edges for letter in edge], np.float32)
    edge = np.repeat(np.arange(len(edges)), list(map(len, edges)))
    along_m = 3.0 * np.concatenate([np.arange(len(one)) for one in edges])
    ends = np.c_[np.arange(len(edges)), np.arange(len(edges)) + 1]
    judged = judge(
        Places(edge, along_m), np.full(len(edge), 3.0), ends, Evidence(values[:, 0], values[:, 1:]), Thresholds()
    )
    return "".join("ocu"[status] for status, _ in groupby(STATUS_OF[judged.reason]))


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        ("wwww", "oco"),
        ("WWWW", "oco"),
        ("w", "ouo"),
        ("." * 20, "ouo"),
        ("t" * 20, "ouo"),
        ("ttt", "o"),
        ("cc", "ouo"),
        ("x", "ouo"),
        ("wwwwtttwwww", "oco"),
        ("wwwwrrwwww", "oco"),
        ("wwwwccwwww", "ocuco"),
        ("wwwwtt", "ocuo"),
    ],
)
def test_what_lies_between_two_open_stretches(middle, expected):
    assert statuses(ROAD + middle + ROAD) == expected


def test_a_cut_counts_whole_across_a_junction():
    assert statuses(ROAD + "ww", "ww" + ROAD) == "oco"
