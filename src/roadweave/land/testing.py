"""Measuring a map against labels that it did not learn from."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from roadweave.errors import InputError
from roadweave.land.accuracy import Accuracy, confusion
from roadweave.land.labels import CoverLabels, ZoneLabels, with_uses
from roadweave.land.legend import NO_CLASS, Classes, Legend
from roadweave.land.mapping import WINDOW_PX
from roadweave.land.patches import Ground

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Test:
    """The test labels, less any that are also training labels."""

    legend: Legend
    zone_classes: Classes
    cover: CoverLabels | None

    @classmethod
    def of(cls, zones: ZoneLabels | None, cover: CoverLabels | None, taught: Classes, legend: Legend) -> "Test":
        """`taught` holds the zones' training labels."""
        if cover:
            cover.require_in(legend)
        if not zones:
            return cls(legend, np.full_like(taught, NO_CLASS), cover)
        classes = zones.classes(legend, len(taught) - 1)
        if count := int(((classes != NO_CLASS) & (taught != NO_CLASS)).sum()):
            if count == len(zones.uses):
                raise InputError(f"{zones.name} has only zones that are also in --zone-labels; test on other zones.")
            log.warning("%s: %d zones are also training labels, and are left out of the test.", zones.name, count)
        return cls(legend, np.where(taught == NO_CLASS, classes, NO_CLASS), cover)

    def of_zones(self, uses: pd.Series) -> Accuracy | None:
        """From each zone's use by name."""
        names = pd.Index(self.legend.names)
        mapped = names.get_indexer(uses.fillna(names[-1])).astype(np.int8)
        counts = confusion(self.zone_classes[:-1], mapped, self.legend)
        return Accuracy.of(counts, self.legend.names) if counts.any() else None

    def of_pixels(self, classes: Classes, ground: Ground, taught: CoverLabels) -> Accuracy | None:
        """With zones' labels, urban pixels count only in those zones. Without them, any use is right."""
        if not self.cover:
            return None
        legend, whole, seen = self.legend, ground.image.placement.grid.whole, 0
        counts = np.zeros((len(legend.names),) * 2, int)
        for window in filter(self.cover.touch, whole.cut_by(WINDOW_PX)):
            truth = with_uses(self.cover.burn(window, legend), ground.zones.burn(window), self.zone_classes, legend)
            is_seen = (truth != NO_CLASS) & (taught.burn(window, legend) != NO_CLASS)
            seen += int(is_seen.sum())
            counts += confusion(np.where(is_seen, NO_CLASS, truth), classes[window.within(whole)], legend)
        if counts[: len(legend.uses)].any():
            counts[legend.urban] = 0
        if not counts.any():
            raise InputError(
                f"{self.cover.name} labels no pixel of the picture but those of --cover-labels; add others."
            )
        if seen:
            log.warning(
                "%s: %s pixels are also training labels, and are left out of the test.", self.cover.name, f"{seen:,}"
            )
        return Accuracy.of(counts, legend.names)
