"""A window's features, zones and labels, and the choice of the windows to learn from."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.geo.grid import Window
from roadweave.land.features import Spectra
from roadweave.land.forest import FOLDS
from roadweave.land.image import Image, Planes
from roadweave.land.labels import CoverLabels, with_uses
from roadweave.land.legend import NO_CLASS, URBAN, Classes, Legend
from roadweave.land.shapes import PlacedShapes
from roadweave.work import map_in_order, usable_cores

# Context for textures, segments and neighbours.
HALO_PX = 24
CELL_PX = 128
BLOCK_PX = 8
MAX_CELLS, MAX_PLOTS = 256, 32
MIN_PIXELS, MAX_PIXELS = 10, 5000
MAX_SPECTRA_PIXELS = 4000


@dataclass(frozen=True)
class Patch:
    """A window with its halo."""

    window: Window
    core: tuple[slice, slice]
    valid: NDArray[np.bool_]
    features: Planes
    picture: Planes
    zone: NDArray[np.int32]

    def folds(self) -> NDArray[np.intp]:
        """Small blocks, laid so that neighbours differ."""
        rows, columns = (np.arange(*span) // BLOCK_PX for span in self.window.ranges)
        return (rows[:, None] + 2 * columns) % FOLDS


@dataclass(frozen=True)
class Ground:
    """The image and the zones on it."""

    image: Image
    zones: PlacedShapes
    spectra: Spectra

    def patch(self, core: Window) -> Patch:
        """Read a window and work out its features."""
        window = core.grown(HALO_PX).clipped(self.image.placement.grid.whole)
        planes, valid = self.image.read(window)
        scaled = self.spectra.scaled(planes, valid)
        features, picture = self.spectra.features(planes, scaled, valid), self.spectra.components(scaled)
        return Patch(window, core.within(window), valid, features, picture, self.zones.burn(window))


@dataclass(frozen=True)
class Samples:
    """Labelled pixels, with features as (feature, pixel). Urban ones in labelled zones have their use."""

    features: Planes
    truth: Classes
    fold: NDArray[np.intp]
    zone: NDArray[np.int32]


@dataclass(frozen=True)
class Survey:
    """What the labels teach: samples from far and wide, and some whole patches with their truth, to judge maps on."""

    ground: Ground
    samples: Samples
    plots: list[tuple[Patch, Classes]]


def survey(image: Image, zones: PlacedShapes, labels: CoverLabels, zone_classes: Classes, legend: Legend) -> Survey:
    """Its cost is bounded, however much of the image is labelled."""

    def truth_of(cell: Window) -> Classes:
        return with_uses(labels.burn(cell, legend), zones.burn(cell), zone_classes, legend)

    def count(cell: Window) -> NDArray[np.intp]:
        truth = truth_of(cell)
        return np.bincount(truth[truth != NO_CLASS], minlength=len(legend.names))

    cells = [cell for cell in image.placement.grid.whole.cut_by(CELL_PX) if labels.touch(cell)]
    counts = np.array([*map(count, cells)], int).reshape(len(cells), len(legend.names))
    chosen = _in_turns(counts)[:MAX_CELLS]
    _require_enough(counts[chosen].sum(0), legend, labels.name)
    chances, plotted = MAX_PIXELS / counts[chosen].sum(0).clip(1), set(chosen[:MAX_PLOTS])
    ground = Ground(image, zones, _fit_spectra(image, [cells[at] for at in sorted(plotted)], labels.name))

    def sampled(at: int) -> tuple[Samples, tuple[Patch, Classes] | None]:
        patch = ground.patch(cells[at])
        truth = np.full(patch.valid.shape, NO_CLASS, np.int8)
        truth[patch.core] = np.where(patch.valid[patch.core], truth_of(cells[at]), NO_CLASS)
        drawn = (truth != NO_CLASS) & (np.random.default_rng(at).random(truth.shape) < chances[truth])
        samples = Samples(patch.features[:, drawn], truth[drawn], patch.folds()[drawn], patch.zone[drawn])
        return samples, (patch, truth) if at in plotted else None

    parts, plots = zip(*map_in_order(sampled, sorted(chosen), workers=usable_cores(), label=None), strict=True)
    samples = Samples(
        *(np.concatenate(arrays, -1) for arrays in zip(*(vars(one).values() for one in parts), strict=True))
    )
    _require_enough(np.bincount(samples.truth, minlength=len(legend.names)), legend, labels.name)
    return Survey(ground, samples, [plot for plot in plots if plot])


def _in_turns(counts: NDArray[np.intp]) -> list[int]:
    """Cells at random, for each class in turn, so that the first few hold the rarest too."""
    rng = np.random.default_rng(0)
    turns = zip_longest(*(rng.permutation(np.flatnonzero(column)).tolist() for column in counts.T))
    return list(dict.fromkeys(cell for turn in turns for cell in turn if cell is not None))


def _fit_spectra(image: Image, cells: list[Window], labels_name: str) -> Spectra:
    pixels = [planes[:, valid] for planes, valid in map(image.read, cells)]
    samples = np.hstack([some[:, :: some.shape[1] // MAX_SPECTRA_PIXELS + 1] for some in pixels])
    if samples.shape[1] < MIN_PIXELS:
        raise InputError(f"{image.name} has no picture under {labels_name}; check that both show one place.")
    return Spectra.fit(samples, image.red_nir)


def _require_enough(counts: NDArray[np.intp], legend: Legend, name: str) -> None:
    by_label = dict(zip(legend.covers, counts[len(legend.uses) : -1].tolist(), strict=True))
    by_label[URBAN] = int(counts.sum()) - sum(by_label.values())
    if not legend.covers:
        raise InputError(f"{name} has only the label {URBAN!r}; also label some vegetation, water or other cover.")
    label = min(by_label, key=by_label.__getitem__)
    if by_label[label] < MIN_PIXELS:
        raise InputError(
            f"{name} labels {by_label[label]} pixels of the picture as {label!r}, and a class needs {MIN_PIXELS}; "
            "label more, or correct its spelling."
        )
