"""The one reader of existing maps."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import geopandas as gpd
import pandas as pd

from roadweave.errors import InputError
from roadweave.formats.by_suffix import is_network, read_if_untouched, read_network
from roadweave.geo.vectors import read_layers
from roadweave.maps.lines import ways_of
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath

if TYPE_CHECKING:
    from roadweave.comparison import Comparison
    from roadweave.disaster.result import Damage

MapSource: TypeAlias = "StrPath | RoadNetwork | gpd.GeoDataFrame | gpd.GeoSeries"
ResultSource: TypeAlias = "MapSource | Damage | Comparison"
OSM_SUFFIXES = (".osm.pbf", ".osm.bz2", ".osm.gz", ".osm", ".pbf")


def name_of(source: object, otherwise: str) -> str:
    """A source's file name, for messages."""
    return Path(source).name if isinstance(source, str | Path) else otherwise


def paths_in(*sources: object) -> list[Path]:
    """Those of some sources that are files."""
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def read_result(source: ResultSource) -> RoadNetwork:
    """A result with its own columns, as edited since; or else any map. A status that is not understood is unknown."""
    paths = paths_in(source)
    if isinstance(getattr(source, "network", None), RoadNetwork):
        network: RoadNetwork = source.network  # type: ignore[union-attr]
    elif paths and paths[0].is_file() and is_network(paths[0]):
        network = read_network(paths[0])
    else:
        network = _read_map(source, refusing_status=True)
    # A column of the user's own may have one of these names.
    edges, command = network.edges, network.provenance.get("command")
    if command != "compare":
        edges = edges.drop(columns="change", errors="ignore")
    if "status" in edges:
        status = edges.status.astype("string").str.strip().str.lower()
        edges = edges.assign(status=status.where(status.isin(["open", "cut"]), "unknown"))
        edges = edges if command == "damage" or (edges.status == "cut").any() else edges.drop(columns="status")
    return replace(network, edges=edges)


def read_map(source: MapSource) -> RoadNetwork:
    """Read road lines as a network, keeping their ids and their one-way and bridge tags.

    From OSM come the drivable classes, joined only at shared nodes. Any other vector file is read whole, or just its
    layer `edges`; its lines join where they share a vertex, or where an end lies within 10 cm of another line.
    """
    return _read_map(source, refusing_status=False)


def _read_map(source: ResultSource, *, refusing_status: bool) -> RoadNetwork:
    if isinstance(source, RoadNetwork):
        return source
    if isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries):
        table = gpd.GeoDataFrame(geometry=source) if isinstance(source, gpd.GeoSeries) else source
        table, name = table.reset_index(drop=True), "The table of lines"
    else:
        path = Path(source)  # type: ignore[arg-type]
        if suffix := next((suffix for suffix in OSM_SUFFIXES if path.name.lower().endswith(suffix)), None):
            from roadweave.maps.osm import read_osm  # slow to import

            return read_osm(path, suffix).to_network()
        if network := read_if_untouched(path):
            return network
        table, name = _read_lines(path), path.name
    # As plain lines, its cut roads would pass for open.
    if refusing_status and table.filter(regex="(?i)^status$").isin(["cut", "unknown"]).any(axis=None):
        raise InputError(f"{name} is a copy of a `damage` result without its record; give the result itself.")
    return ways_of(table, name).to_network()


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
