"""A map as one HTML file that makes no request."""

import base64
import html
import json
import re
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.viewer.content import Content
from roadweave.viewer.frame import Frame
from roadweave.viewer.themes import ACCESS, CASING, Theme

if TYPE_CHECKING:
    from roadweave.viewer.backdrop import Backdrop

UNITS_PER_M = 20
# The furthest zoom shows the whole frame in about this many pixels.
SMALLEST_VIEW_PX = 200


def page_of(content: Content, backdrops: Mapping[str, "Backdrop"]) -> str:
    """`backdrops` may have `imagery`, and `before` to swipe against it."""
    frame = content.frame
    pixel = min((backdrop.own_pixel for backdrop in backdrops.values()), default=1.0)
    pixel = max([pixel, *(backdrop.finest_allowed for backdrop in backdrops.values())])
    data = {
        "tiles": {name: backdrop.tiles(pixel, _levels(frame, pixel)) for name, backdrop in backdrops.items()},
        "unitsPerMetre": UNITS_PER_M,
        "vertices": _packed(np.rint(content.vertices * UNITS_PER_M)),
        "offsets": _packed(content.offsets),
        "casing": CASING,
        "themes": [_theme(theme, content.edges) for theme in content.themes],
        "access": _theme(ACCESS, content.places),
        **{name: columns_of(getattr(content, name)) for name in ("edges", "places", "repairs")},
    }
    return filled_page("roads", content.title, frame, pixel, data, "road_layer.js")


def _levels(frame: Frame, pixel: float) -> int:
    return max(0, int(np.ceil(np.log2(max(frame.width, frame.height) / pixel / SMALLEST_VIEW_PX))))


def filled_page(kind: str, title: str, frame: Frame, pixel: float, data: dict[str, Any], *scripts: str) -> str:
    """With a kind of map's own panel and script, after any that this needs."""
    data = data | {
        "frame": {"width": frame.width, "height": frame.height, "north": frame.north, "mercator": frame.is_mercator},
        "pixel": pixel,
        "levels": _levels(frame, pixel),
    }
    own, leaflet = files("roadweave.viewer"), files("xstatic.pkg.leaflet") / "data"
    return Template((own / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        panel=(own / f"{kind}.html").read_text("utf-8"),
        # Without a "<", no text can end the element that holds it.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        leaflet_css=(leaflet / "leaflet.css").read_text("utf-8"),
        leaflet_js=re.sub(r"//# sourceMappingURL=.*", "", (leaflet / "leaflet.js").read_text("utf-8")),
        css=(own / "page.css").read_text("utf-8"),
        js="\n".join((own / name).read_text("utf-8") for name in (*scripts, "page.js", f"{kind}.js")),
    )


def in_frame(page: str) -> str:
    """For a notebook, whose own page it cannot reach."""
    style = "width:100%;height:520px;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _packed(numbers: NDArray[Any]) -> str:
    return base64.b64encode(numbers.astype("<i4").tobytes()).decode()


def _theme(theme: Theme, table: pd.DataFrame) -> dict[str, Any]:
    return {
        "column": theme.column,
        "confidence": theme.confidence,
        "styles": [style._asdict() | {"label": style.label} for style in theme.with_other],
        "classes": "".join(map(str, theme.classes(table).tolist())),
    }


def columns_of(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Those that have any value."""
    table = table.replace([np.inf, -np.inf], np.nan)
    return {
        name: column.astype(object).where(column.notna(), None).tolist()
        for name, column in table.items()
        if column.notna().any()
    }
