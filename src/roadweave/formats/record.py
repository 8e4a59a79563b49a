"""What every network file records about itself."""

import hashlib
from collections.abc import Iterable
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from roadweave.network.road_network import RoadNetwork, nodes_of

FORMAT_VERSION = 1
# The name under which each format keeps the record.
KEY = "roadweave"
Record = dict[str, Any]


def make_record(network: RoadNetwork) -> Record:
    """The format version, what made the network, and a checksum that shows later edits."""
    return {"format_version": FORMAT_VERSION, "provenance": network.provenance, "sha256": checksum(network)}


def checksum(network: RoadNetwork) -> str:
    """A hash of every column's name and values."""
    return checksum_of((network.edges, network.nodes, gpd.GeoDataFrame(geometry=network.coverage)))


def checksum_of(tables: Iterable[pd.DataFrame]) -> str:
    """The same for any tables."""
    digest = hashlib.sha256()
    for table in tables:
        shapes = table.geometry if isinstance(table, gpd.GeoDataFrame) else gpd.GeoSeries([])
        values = pd.DataFrame(table.drop(columns=shapes.name or []))
        digest.update(repr(list(values.columns)).encode())
        if values.size:
            digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
        digest.update(shapely.get_coordinates(shapes.to_numpy()).tobytes())
    return digest.hexdigest()


def to_one_table(network: RoadNetwork) -> tuple[gpd.GeoDataFrame, Record]:
    """For formats with a single layer: the nodes' kinds go on the edges, and the coverage in the record."""
    kinds = network.nodes.set_index("id").kind
    edges = network.edges.assign(u_kind=network.edges.u.map(kinds), v_kind=network.edges.v.map(kinds))
    return edges, make_record(network) | {"coverage_wkb": network.coverage.to_wkb(hex=True).tolist()}


def from_one_table(edges: gpd.GeoDataFrame, record: Record) -> RoadNetwork:
    """The reverse of `to_one_table`."""
    kinds = ["u_kind", "v_kind"]
    nodes = nodes_of(edges, edges[kinds].to_numpy())
    coverage = gpd.GeoSeries.from_wkb(record["coverage_wkb"], crs=edges.crs)
    return RoadNetwork.from_tables(edges.drop(columns=kinds), nodes, coverage, record["provenance"])
