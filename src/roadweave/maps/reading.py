"""The one reader of existing maps."""

from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import pandas as pd

from roadweave.errors import InputError
from roadweave.formats.by_suffix import read_if_untouched
from roadweave.geo.vectors import read_layers
from roadweave.maps.lines import ways_of
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath

MapSource: TypeAlias = "StrPath | RoadNetwork | gpd.GeoDataFrame | gpd.GeoSeries"
OSM_SUFFIXES = (".osm.pbf", ".osm.bz2", ".osm.gz", ".osm", ".pbf")


def name_of(source: object, otherwise: str) -> str:
    """A source's file name, for messages."""
    return Path(source).name if isinstance(source, str | Path) else otherwise


def read_map(source: MapSource) -> RoadNetwork:
    """Read road lines as a network, keeping their ids and their one-way and bridge tags.

    From OSM come the drivable classes, joined only at shared nodes. Any other vector file is read whole, or just its
    layer `edges`; its lines join where they share a vertex, or where an end lies within 10 cm of another line.
    """
    if isinstance(source, RoadNetwork):
        return source
    if isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries):
        table = gpd.GeoDataFrame(geometry=source) if isinstance(source, gpd.GeoSeries) else source
        return ways_of(table.reset_index(drop=True), "The table of lines").to_network()
    path = Path(source)
    if suffix := next((suffix for suffix in OSM_SUFFIXES if path.name.lower().endswith(suffix)), None):
        from roadweave.maps.osm import read_osm  # slow to import

        return read_osm(path, suffix).to_network()
    return read_if_untouched(path) or ways_of(_read_lines(path), path.name).to_network()


def _read_lines(path: Path) -> gpd.GeoDataFrame:
    layers = read_layers(path, skipping="Point|Polygon")
    tables = [layers["edges"]] if "edges" in layers else list(layers.values())
    filled = [table.set_geometry(table.geometry.rename("geometry")) for table in tables if len(table)]
    if not tables or (filled and not any(table.geom_type.str.contains("Line|Collection").any() for table in filled)):
        raise InputError(f"{path.name} holds no lines; give a file of road centrelines.")
    if len({table.crs is None for table in filled}) > 1:
        raise InputError(f"{path.name} has layers with and without a CRS; save the roads on their own.")
    crs = (filled or tables)[0].crs
    return pd.concat([table.to_crs(crs) if crs else table for table in filled or tables[:1]], ignore_index=True)
