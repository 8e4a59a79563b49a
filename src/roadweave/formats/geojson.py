"""GeoJSON: the edges, in longitude and latitude."""

import json
from pathlib import Path

import geopandas as gpd

from roadweave.formats.record import KEY, Record, from_one_table, to_one_table
from roadweave.geo.crs import WGS84
from roadweave.network.road_network import EDGE_COLUMNS, RoadNetwork


def write(network: RoadNetwork, path: Path) -> None:
    """Create a new file; the record is a foreign member, which other programs pass over."""
    edges, record = to_one_table(network.to_crs(WGS84))
    path.write_text(json.dumps(edges.to_geo_dict(drop_id=True) | {KEY: record}), "utf-8")


def read_record(path: Path) -> Record:
    """The file's record."""
    return json.loads(path.read_bytes())[KEY]


def read(path: Path, record: Record) -> RoadNetwork:
    """The file's network."""
    features = json.loads(path.read_bytes())["features"]
    columns = [*(features[0]["properties"] if features else (*EDGE_COLUMNS, "u_kind", "v_kind")), "geometry"]
    edges = gpd.GeoDataFrame.from_features(features, WGS84, None if features else columns)
    return from_one_table(edges[columns + edges.columns.difference(columns).tolist()], record)
