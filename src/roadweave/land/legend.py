"""The classes of a land-use map, with their codes and colours."""

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.viewer.themes import BLUE, GREEN, GREY, ORANGE, VERMILION, YELLOW

URBAN, UNKNOWN = "urban", "urban_unknown"
USUAL_USES = ("residential", "mixed", "working")
FIXED_CODES = {name: code for code, name in enumerate((*USUAL_USES, "vegetation", "water", UNKNOWN), 1)}
FIXED_COLOURS = (YELLOW, ORANGE, VERMILION, GREEN, BLUE, GREY)
MAX_CLASSES = 30
# A map is held whole, at a byte a pixel.
MAX_PIXELS = 10**9
GOLDEN_TURN = 0.381966

# A plane of positions in `Legend.names`, or NO_CLASS.
Classes = NDArray[np.int8]
NO_CLASS = -1
# The first axis runs over classes.
Posteriors = NDArray[np.float32]


@dataclass(frozen=True)
class Legend:
    """The uses of urban ground, and the other covers."""

    uses: tuple[str, ...]
    covers: tuple[str, ...]

    @classmethod
    def of(cls, uses: Iterable[str], covers: Iterable[str]) -> "Legend":
        """From the labels of zones and of cover."""

        def in_order(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(sorted(set(names), key=lambda name: (FIXED_CODES.get(name, np.inf), name)))

        legend = cls(in_order(uses), in_order(name for name in covers if name != URBAN))
        for name in sorted({*legend.uses} & {URBAN, UNKNOWN, *legend.covers} | {*legend.covers} & {UNKNOWN}):
            raise InputError(
                f"{name!r} cannot label both zones and cover; label built ground {URBAN!r} in --cover-labels, "
                "and keep --zone-labels to the uses of such ground."
            )
        if len(legend.names) > MAX_CLASSES:
            raise InputError(f"The labels have {len(legend.names) - 1} classes; merge them into under {MAX_CLASSES}.")
        return legend

    @property
    def names(self) -> tuple[str, ...]:
        """The order of posteriors. Urban ground of unknown use is last."""
        return *self.uses, *self.covers, UNKNOWN

    @property
    def urban(self) -> int:
        """The position of urban ground whose use is not known."""
        return len(self.names) - 1

    @cached_property
    def codes(self) -> dict[str, int]:
        """Each name's value in the raster."""
        further = [name for name in self.names if name not in FIXED_CODES]
        codes = FIXED_CODES | {name: code for code, name in enumerate(further, len(FIXED_CODES) + 1)}
        return {name: codes[name] for name in self.names}

    def coded(self, classes: Classes) -> NDArray[np.uint8]:
        """As the raster holds them."""
        return np.array([*self.codes.values(), 0], np.uint8)[classes]

    def fuse(self, cover: Posteriors, use: Posteriors) -> Posteriors:
        """P(class) from P(cover), whose last is urban, and P(use | urban), whose last is unknown."""
        urban = cover[-1] * use
        return np.concatenate([urban[:-1], cover[:-1], urban[-1:]])


def colour_of(code: int) -> str:
    """As #rrggbb."""
    if code <= len(FIXED_COLOURS):
        return FIXED_COLOURS[code - 1]
    shade = colorsys.hsv_to_rgb((0.8 + (code - len(FIXED_COLOURS) - 1) * GOLDEN_TURN) % 1, 0.55, 0.8)
    return "#" + "".join(f"{round(255 * part):02x}" for part in shade)


def most_probable(posteriors: Posteriors, valid: NDArray[np.bool_]) -> Classes:
    """For each valid pixel."""
    return np.where(valid, posteriors.argmax(0), NO_CLASS).astype(np.int8)
