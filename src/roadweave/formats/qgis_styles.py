"""The `layer_styles` table, from which QGIS colours a GeoPackage's layers as it opens them."""

from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import pandas as pd

from roadweave.viewer.themes import ACCESS, CASING, GREY, VERMILION, Style, Theme, themes_of

TABLE = "layer_styles"
# Fields that QGIS expects, and fills in only for its own styles.
BLANK_FIELDS = ("f_table_catalog", "f_table_schema", "styleSLD", "description", "owner", "ui", "update_time")
MM_PER_PX = 0.26


def styles_for(layers: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A default style for each layer that has one."""
    renderers = {
        "edges": _themed(themes_of(layers["edges"])[0], "line"),
        "nodes": _single(_symbol("0", "marker", Style("", CASING, 1))),
        "coverage": _single(_symbol("0", "fill", Style("", GREY, 1))),
        "repairs": _single(_symbol("0", "line", Style("", VERMILION, 8))),
    }
    if "places" in layers:
        is_points = (layers["places"].geometry.dropna().geom_type.str.contains("Point")).all()
        renderers["places"] = _themed(ACCESS, "marker" if is_points else "fill")
    rows = [
        {"f_table_name": layer, "f_geometry_column": "geom", "styleName": "roadweave", "styleQML": _qml(renderer)}
        for layer, renderer in renderers.items()
        if layer in layers
    ]
    return pd.DataFrame(rows).assign(useAsDefault=True, **dict.fromkeys(BLANK_FIELDS, ""))


def _qml(renderer: Element) -> str:
    root = Element("qgis", version="3.22", styleCategories="Symbology")
    root.append(renderer)
    return ElementTree.tostring(root, "unicode")


def _single(symbol: Element) -> Element:
    renderer = Element("renderer-v2", type="singleSymbol")
    SubElement(renderer, "symbols").append(symbol)
    return renderer


def _themed(theme: Theme, kind: str) -> Element:
    """By rules, which can also catch null and any other value."""
    renderer = Element("renderer-v2", type="RuleRenderer")
    rules, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    column, limits = f'"{theme.column}"', (-1, *theme.breaks, 2)
    for number, style in enumerate(theme.with_other):
        if number == 0:
            test = "ELSE"
        elif theme.breaks:
            test = f"{column} >= {limits[number - 1]} AND {column} < {limits[number]}"
        else:
            test = f"{column} = '{style.value}'"
        SubElement(rules, "rule", key=f"rule{number}", filter=test, label=style.label, symbol=str(number))
        symbols.append(_symbol(str(number), kind, style))
    return renderer


def _symbol(name: str, kind: str, style: Style) -> Element:
    """Lines get a dark casing, so that they show on white as on imagery."""
    width_mm, dashes = style.width_px * MM_PER_PX, "dash" if style.is_dashed else "solid"
    layers: dict[str, list[dict[str, object]]] = {
        "line": [
            {"line_color": CASING, "line_width": width_mm + MM_PER_PX},
            {"line_color": style.colour, "line_width": width_mm, "line_style": dashes},
        ],
        "marker": [{"name": "circle", "color": style.colour, "outline_color": CASING, "size": 2 * width_mm}],
        "fill": [{"style": "no", "outline_color": style.colour, "outline_width": width_mm / 2}],
    }
    symbol = Element("symbol", name=name, type=kind)
    for properties in layers[kind]:
        options = SubElement(SubElement(symbol, "layer", {"class": f"Simple{kind.title()}"}), "Option", type="Map")
        for key, value in properties.items():
            SubElement(
                options,
                "Option",
                name=key,
                type="QString",
                value=f"{value:.2f}" if isinstance(value, float) else str(value),
            )
    return symbol
