"""The zones of `--zones`, and finding one by its id or by a position."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.crs import metric_crs, reproject
from roadweave.geo.grid import Points
from roadweave.land.shapes import NO_SHAPE, LayerSource, read_layer
from roadweave.land.tables import listed, plain_word
from roadweave.traces.readers.columns import find_roles, plain_name
from roadweave.traces.readers.tables import with_index_as_columns

log = logging.getLogger(__name__)

ID_NAMES = "zoneid zone zoneno zonenumber taz tazid locationid geoid id"
MAX_ZONES = 500_000


@dataclass(frozen=True, eq=False)
class Zones:
    """Each zone once, in the order of its id. A zone is known elsewhere by its position here."""

    name: str
    # As the user wrote them.
    ids: pd.Series
    shapes: gpd.GeoSeries
    positions: dict[str, int]

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def in_metres(self) -> gpd.GeoSeries:
        """The shapes, to measure on."""
        xy = shapely.get_coordinates(self.shapes.to_numpy())
        return self.shapes.to_crs(metric_crs(xy, self.shapes.crs, self.name))

    @property
    def id_names(self) -> str:
        """What other tables may call the ids, as `find_roles` takes it."""
        return f"{plain_name(self.ids.name)} {ID_NAMES}"

    def named(self, words: Sequence[str]) -> NDArray[np.intp]:
        """The zones with these plain ids, or NO_SHAPE."""
        return np.array([self.positions.get(word, NO_SHAPE) for word in words], np.intp)

    def at(self, xy: Points, crs: CRS) -> NDArray[np.intp]:
        """The smallest zone that holds each position, or NO_SHAPE."""
        zone, xy = np.full(len(xy), NO_SHAPE, np.intp), reproject(xy, crs, self.in_metres.crs)
        known = np.flatnonzero(np.isfinite(xy).all(1))
        known = known[np.argsort(xy[known, 0])]
        x, y = np.ascontiguousarray(xy[known].T)
        shapes = self.in_metres.to_numpy()
        shapely.prepare(shapes)
        west, south, east, north = shapely.bounds(shapes).T
        firsts, lasts = np.searchsorted(x, west), np.searchsorted(x, east, "right")
        for at in np.argsort(-shapely.area(shapes), kind="stable"):
            strip = y[firsts[at] : lasts[at]]
            near = firsts[at] + np.flatnonzero((strip >= south[at]) & (strip <= north[at]))
            zone[known[near[shapely.intersects_xy(shapes[at], x[near], y[near])]]] = at
        return zone

    def listed(self, chosen: NDArray[np.bool_]) -> str:
        """How many zones these are and the first ids, for a message."""
        return f"{chosen.sum():,} of {len(self):,} zones ({listed(self.ids[chosen])})"


def read_zones(source: LayerSource, id_column: str | None) -> Zones:
    """Features that share an id are one zone."""
    name, layer = read_layer(source, "zones", skipping="Point|Line")
    has_area = shapely.area(layer.geometry.to_numpy()) > 0
    if not has_area.all():
        log.warning("%s: %d of %d features have no polygon, and are left out.", name, (~has_area).sum(), len(layer))
    layer = with_index_as_columns(layer[has_area])
    if not 0 < len(layer) <= MAX_ZONES:
        raise InputError(f"{name} holds {len(layer):,} polygons; give from 1 to {MAX_ZONES:,}.")
    ids = layer[_id_column([one for one in layer.columns if one != layer.active_geometry_name], id_column, name)]
    words = ids.map(plain_word).astype(str)
    if blank := int((words == "").sum()):
        raise InputError(f"{name} has {blank:,} zones with no {ids.name}; give each an id, or delete them.")
    spellings = ids.astype(str).str.strip().groupby(words).unique()
    for spelt in spellings[spellings.map(len) > 1]:
        raise InputError(f"{name} has the ids {listed(spelt)}, which demand cannot tell apart; change one.")
    order = sorted(spellings.index, key=lambda word: (len(word) if word.isdecimal() else np.inf, word))
    parts = layer.geometry.set_axis(words)
    shapes = parts.groupby(level=0).agg(shapely.union_all) if len(order) < len(layer) else parts
    return Zones(
        name,
        ids.set_axis(words)[~words.duplicated().to_numpy()][order].reset_index(drop=True),
        gpd.GeoSeries(shapes[order].to_numpy(), crs=layer.crs),
        {word: position for position, word in enumerate(order)},
    )


def _id_column(columns: list[str], asked: str | None, name: str) -> str:
    if asked:
        found = [column for column in columns if column.casefold() == asked.casefold()]
    else:
        found = [columns[at] for at in find_roles(columns, {}, name, {"zone": ID_NAMES}).values()]
        found = found or columns[: len(columns) == 1]
    if not found:
        raise InputError(
            f"{name} has no column {asked or 'zone_id'!r} (it has {listed(columns, 12) or 'none'}); "
            "name the one that holds the zones' ids with --zone-column."
        )
    return found[0]
