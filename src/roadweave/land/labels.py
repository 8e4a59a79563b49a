"""The labels of zones and of cover, to train on or to test against."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.geo.grid import Window
from roadweave.geo.vectors import require_file
from roadweave.imagery.placement import Placement
from roadweave.land.legend import NO_CLASS, URBAN, Classes, Legend
from roadweave.land.shapes import NO_SHAPE, LayerSource, PlacedShapes, read_layer
from roadweave.land.tables import header_of, listed, open_table, plain_word, words_of
from roadweave.land.zones import Zones
from roadweave.outputs import StrPath
from roadweave.traces.files import PARQUET, TEXT, name_of, suffix_of
from roadweave.traces.readers.columns import find_roles

log = logging.getLogger(__name__)

TableSource: TypeAlias = "StrPath | pd.DataFrame"
LABEL_NAMES = "label class landuse use landcover cover category"
BLANK_LABELS = ("", "na", "n/a", "#n/a", "nan", "null")


@dataclass(frozen=True)
class ZoneLabels:
    """The use of some zones, by their position."""

    name: str
    uses: dict[int, str]

    def classes(self, legend: Legend, zone_count: int) -> Classes:
        """For every zone, and then for the ground outside them."""
        _require_known(self.name, set(self.uses.values()), legend.uses)
        classes = np.full(zone_count + 1, NO_CLASS, np.int8)
        classes[list(self.uses)] = [legend.uses.index(use) for use in self.uses.values()]
        return classes


def read_zone_labels(source: TableSource, zones: Zones) -> ZoneLabels:
    """From a table or a vector file. Rows with no label are passed over."""
    file = source if isinstance(source, pd.DataFrame) else Path(source)
    name = name_of(file)
    if isinstance(file, Path):
        require_file(file)
        file = file if suffix_of(file) in PARQUET + TEXT else read_layer(file, "zones")[1]
    usual = {"zone": zones.id_names, "label": LABEL_NAMES}
    batches = open_table(file, lambda row: at if len(at := find_roles(row, {}, name, usual)) == 2 else None, "a table")
    if batches is None:
        raise InputError(f"{name} needs the columns zone_id and label, and starts with {header_of(file)}; rename them.")
    labels: dict[str, str] = {}
    for batch in batches:
        (ids, id_at), (words, word_at) = (words_of(batch.columns[role], name) for role in usual)
        for one, word in np.unique(np.c_[id_at, word_at], axis=0).tolist():
            if words[word] not in BLANK_LABELS and labels.setdefault(ids[one], words[word]) != words[word]:
                raise InputError(
                    f"{name} labels zone {ids[one]!r} both {labels[ids[one]]} and {words[word]}; keep one."
                )
    strangers = [one for one in labels if one not in zones.positions]
    if len(strangers) == len(labels):
        ids_seen = f"its ids are like {listed(strangers, 3)}" if labels else "it has no label"
        raise InputError(
            f"{name} labels no zone of {zones.name}: {ids_seen}, and the zones' are like {listed(zones.ids[:3])}; "
            "correct them, or name the zones' ids with --zone-column."
        )
    if strangers:
        log.warning("%s: %s name no zone of %s, so their labels are left out.", name, listed(strangers), zones.name)
    return ZoneLabels(name, {zones.positions[one]: use for one, use in labels.items() if one in zones.positions})


@dataclass(frozen=True)
class CoverLabels:
    """Shapes on the image, by label."""

    name: str
    shapes: dict[str, PlacedShapes]

    def require_in(self, legend: Legend) -> None:
        """Refuse labels that the map cannot have."""
        _require_known(self.name, set(self.shapes), (URBAN, *legend.covers))

    def touch(self, window: Window) -> bool:
        """Whether any lies on a window."""
        return any(shapes.touch(window) for shapes in self.shapes.values())

    def burn(self, window: Window, legend: Legend) -> Classes:
        """A pixel with two different labels has none."""
        classes, count = np.full(window.shape, NO_CLASS, np.int8), np.zeros(window.shape, np.uint8)
        for label, shapes in self.shapes.items():
            inside = shapes.burn(window) != NO_SHAPE
            classes[inside] = legend.urban if label == URBAN else legend.names.index(label)
            count += inside
        classes[count > 1] = NO_CLASS
        return classes


def read_cover_labels(source: LayerSource, placement: Placement) -> CoverLabels:
    """Polygons, lines or points."""
    name, layer = read_layer(source, "labels")
    columns = list(map(str, layer.columns))
    if not (found := find_roles(columns, {}, name, {"label": LABEL_NAMES})):
        raise InputError(f"{name} has no column 'label' (it has {listed(columns, 12)}); put each shape's class in one.")
    words = layer.iloc[:, found["label"]].map(plain_word).astype(str)
    if blank := int(words.isin(BLANK_LABELS).sum()):
        log.warning("%s: %d of %d shapes have no label, and are left out.", name, blank, len(layer))
    groups: dict[str, gpd.GeoSeries] = dict(list(layer.geometry.groupby(words.mask(words.isin(BLANK_LABELS)))))
    shapes = {word: PlacedShapes(part, np.zeros(len(part), int), placement) for word, part in groups.items()}
    if not any(len(one.values) for one in shapes.values()):
        raise InputError(f"{name} has no labelled shape on the image; check both CRSs, and that they show one place.")
    return CoverLabels(name, shapes)


def with_uses(cover: Classes, zone: NDArray[np.int32], zone_classes: Classes, legend: Legend) -> Classes:
    """Labels of cover, where urban ground in a labelled zone has that zone's use."""
    use = zone_classes[zone]
    return np.where((cover == legend.urban) & (use != NO_CLASS), use, cover)


def _require_known(name: str, labels: set[str], known: tuple[str, ...]) -> None:
    if strangers := sorted(labels - set(known)):
        raise InputError(
            f"{name} has {listed(strangers)}, and the map has only {listed(known, 30)}; correct the labels."
        )
