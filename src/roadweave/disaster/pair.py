"""The imagery from before and after, planned on the grids of the later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from roadweave.errors import InputError
from roadweave.geo.grid import Grid
from roadweave.imagery.mosaic import Mosaic
from roadweave.imagery.scene import Scene
from roadweave.imagery.stretch import Stretch, sample_colours


@dataclass(frozen=True)
class Date:
    """One date's imagery, stretched as the road model likes it and as the change model does."""

    for_roads: Scene
    for_change: Scene

    @classmethod
    def of(cls, mosaic: Mosaic) -> "Date":
        """Settle both stretches from one set of samples."""
        samples = sample_colours(mosaic)
        return cls(Scene.of(mosaic, samples), Scene.of(mosaic, samples, Stretch.keeping_hue))


@dataclass(frozen=True)
class Pair:
    """Both dates on one grid."""

    before: Date
    after: Date

    @property
    def grid(self) -> Grid:
        """The working grid."""
        return self.after.for_roads.mosaic.grid


def pair_up(before: Sequence[Date], after: Sequence[Date]) -> list[Pair]:
    """A pair for each cluster of the later imagery that the earlier overlaps."""
    mosaics = [date.for_roads.mosaic for date in before]
    first = after[0].for_roads.mosaic
    names = f"{mosaics[0].layers[0].file.name} and {first.layers[0].file.name}"
    if (mosaics[0].grid.crs is None) != (first.grid.crs is None):
        raise InputError(f"{names} cannot be laid on each other; give both a georeference.")
    pairs = []
    for later_date in after:
        later = later_date.for_roads.mosaic
        shared = [sum(one.overlaps(later.grid, later.wanted) for one in mosaic.layers) for mosaic in mosaics]
        date = before[shared.index(max(shared))]
        if any(shared):
            # All of its files, since the shift may reach those that do not overlap.
            moved = Mosaic(later.grid, date.for_roads.mosaic.layers)
            earlier = Date(replace(date.for_roads, mosaic=moved), replace(date.for_change, mosaic=moved))
            pairs.append(Pair(earlier, later_date))
    if not pairs:
        raise InputError(f"{names} do not overlap; check both CRSs, and that they show one place.")
    return pairs
