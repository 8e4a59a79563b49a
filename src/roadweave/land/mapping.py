"""Running a method over the whole image, a window at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from roadweave.formats.cog import Put
from roadweave.geo.grid import Window
from roadweave.land.legend import Classes, Legend, Posteriors
from roadweave.land.methods import Baseline, Method, mean_votes, zone_sums
from roadweave.land.patches import Ground
from roadweave.traces.readers.values import Floats
from roadweave.work import Result, map_in_order, usable_cores

WINDOW_PX = 512
# A window takes about 15 MB for each band, so this bounds the memory on a machine of many cores.
MAX_BANDS_AT_ONCE = 120
# Probabilities are rounded to this, so that they compress.
PROBABILITY_STEPS = 4096


@dataclass(frozen=True)
class Mapped:
    """The classes, and as (class, zone) their pixels and the sums of their posteriors."""

    classes: Classes
    pixels: Floats
    posterior_sums: Floats


def with_votes(baseline: Baseline, ground: Ground, zone_count: int) -> Baseline:
    """After a first pass over the zones."""

    def sums(window: Window) -> Floats:
        patch = ground.patch(window)
        return zone_sums(patch, baseline.posteriors(patch), zone_count)

    windows = [window for window in _windows(ground) if ground.zones.touch(window)]
    return replace(
        baseline, votes=mean_votes(sum(_each(sums, windows, ground, "Voting"), np.zeros(1)), baseline.legend)
    )


def map_image(method: Method, ground: Ground, legend: Legend, zone_count: int, put: Put | None) -> Mapped:
    """`put` takes each window's probabilities, in the order of the classes' codes."""
    by_code = np.argsort(list(legend.codes.values()))

    def mapped(window: Window) -> tuple[Classes, NDArray[np.float64], Posteriors | None]:
        patch = ground.patch(window)
        posteriors, classes = method.map(patch)
        sums = zone_sums(patch, [*(classes == at for at in range(len(posteriors))), *posteriors], zone_count)
        if not put:
            return classes[patch.core], sums, None
        rounded = np.rint(posteriors[by_code, *patch.core] * PROBABILITY_STEPS) / PROBABILITY_STEPS
        return classes[patch.core], sums, np.where(patch.valid[patch.core], rounded, np.float32(np.nan))

    whole, windows = ground.image.placement.grid.whole, _windows(ground)
    classes, totals = np.empty(whole.shape, np.int8), np.zeros((2 * len(legend.names), zone_count + 1))
    for window, (part, sums, probabilities) in zip(windows, _each(mapped, windows, ground, "Mapping"), strict=True):
        classes[window.within(whole)] = part
        totals += sums
        if put and probabilities is not None:
            put(window, probabilities)
    return Mapped(classes, *np.split(totals[:, :-1], 2))


def _windows(ground: Ground) -> list[Window]:
    return ground.image.placement.grid.whole.cut_by(WINDOW_PX)


def _each(function: Callable[[Window], Result], windows: list[Window], ground: Ground, label: str) -> Iterator[Result]:
    workers = min(usable_cores(), MAX_BANDS_AT_ONCE // len(ground.spectra.low))
    return map_in_order(function, windows, workers=workers, label=label)
