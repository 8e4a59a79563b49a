"""How edges and places are coloured, alike on the page, in the picture and in QGIS."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from roadweave.network.sketch import Indexes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
YELLOW, SKY, PINK, VERMILION, GREEN, ORANGE, BLUE = (
    "#f0e442",
    "#56b4e9",
    "#cc79a7",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#0072b2",
)
GREY, WHITE, CASING = "#9a9a9a", "#ffffff", "#1e1e1e"


class Style(NamedTuple):
    """One class of a theme. Width and dashes also tell the classes apart."""

    value: str
    colour: str
    width_px: int = 2
    is_dashed: bool = False

    @property
    def label(self) -> str:
        """For a legend."""
        return self.value.replace("_", " ")


OTHER = Style("not_known", GREY)


@dataclass(frozen=True)
class Theme:
    """Classes of a column, drawn in this order. With `breaks`, they are the ranges between those."""

    column: str
    styles: tuple[Style, ...]
    breaks: tuple[float, ...] = ()
    # The column that the slider filters by.
    confidence: str = "confidence"

    @property
    def with_other(self) -> tuple[Style, ...]:
        """Any other value, and then its own classes."""
        return OTHER, *self.styles

    def classes(self, table: pd.DataFrame) -> Indexes:
        """Each row's position in `with_other`."""
        values = table[self.column]
        if self.breaks:
            return np.where(values.isna(), 0, np.digitize(values.to_numpy(float), self.breaks) + 1)
        return np.asarray(
            pd.Index([style.value for style in self.styles]).get_indexer(values.astype("string").fillna("")) + 1
        )


STATUS = Theme(
    "status",
    (Style("open", SKY), Style("unknown", YELLOW, 3, is_dashed=True), Style("cut", VERMILION, 5)),
    confidence="status_confidence",
)
CHANGE = Theme(
    "change",
    (
        Style("not_observed", GREY),
        Style("matched", SKY),
        Style("not_detected", YELLOW, 3, is_dashed=True),
        Style("new", VERMILION, 4),
    ),
)
SOURCE = Theme(
    "source",
    (
        Style("map", WHITE),
        Style("imagery", ORANGE),
        Style("tracer", GREEN),
        Style("both", YELLOW),
        Style("bridged", SKY, 3),
        Style("gps", PINK, 3),
    ),
)
# From Viridis, whose lightness rises evenly.
CONFIDENCE = Theme(
    "confidence",
    (
        Style("under 0.5", "#7a5ab8"),
        Style("0.5 to 0.7", "#2a9d9a"),
        Style("0.7 to 0.9", "#7ad151"),
        Style("0.9 or more", "#fde725"),
    ),
    breaks=(0.5, 0.7, 0.9),
)
# For places, the width is a marker's radius.
ACCESS = Theme(
    "access",
    (
        Style("already_isolated", GREY, 4),
        Style("unchanged", WHITE, 4),
        Style("detour", SKY, 5),
        Style("uncertain", YELLOW, 7),
        Style("newly_isolated", VERMILION, 9),
    ),
)


def themes_of(edges: pd.DataFrame) -> list[Theme]:
    """Those that say something about these edges, the most telling first."""
    plain = (SOURCE, CONFIDENCE) if edges.source.isin(["gps", "both"]).any() else (CONFIDENCE, SOURCE)
    themes = [theme for theme in (STATUS, CHANGE, *plain) if theme.column in edges and theme.classes(edges).any()]
    return themes or [SOURCE]
