"""GeoParquet: the edges, in the network's own CRS."""

import json
from pathlib import Path

import geopandas as gpd
from pyarrow import parquet

from roadweave.formats.record import KEY, Record, from_one_table, to_one_table
from roadweave.network.road_network import RoadNetwork


def write(network: RoadNetwork, path: Path) -> None:
    """Create a new file; pandas keeps the record in its metadata."""
    edges, record = to_one_table(network)
    edges.attrs = {KEY: record}
    edges.to_parquet(path, index=False)


def read_record(path: Path) -> Record:
    """The file's record."""
    return json.loads(parquet.read_schema(path).metadata[b"PANDAS_ATTRS"])[KEY]


def read(path: Path, record: Record) -> RoadNetwork:
    """The file's network."""
    edges = gpd.read_parquet(path)
    edges.attrs = {}
    return from_one_table(edges, record)
