"""GeoPackage: the layers `edges`, `nodes` and `coverage`."""

import json
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pyogrio
from pyogrio.errors import DataLayerError

from roadweave.formats.record import KEY, Record, make_record
from roadweave.network.road_network import RoadNetwork

LAYERS = {"edges": "LineString", "nodes": "Point", "coverage": "MultiPolygon"}


def write(network: RoadNetwork, path: Path) -> None:
    """Create a new file."""
    tables = network.edges, network.nodes, gpd.GeoDataFrame(geometry=network.coverage)
    metadata = {KEY: json.dumps(make_record(network))}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # local metres are meant
        for (layer, kind), table in zip(LAYERS.items(), tables, strict=True):
            pyogrio.write_dataframe(
                table,
                path,
                layer,
                "GPKG",
                geometry_type=kind,
                promote_to_multi=kind.startswith("Multi"),
                # Not on the dataset: GDAL would leave an .aux.xml beside the file whenever anyone reads it.
                layer_metadata=metadata if layer == "edges" else None,
                dataset_options={"VERSION": "1.2"},  # older QGIS warns about later versions
                use_arrow=True,
            )
    # GDAL does not report a write that fails as the file closes.
    for layer, table in zip(LAYERS, tables, strict=True):
        written = pyogrio.read_info(path, layer)
        if written["features"] != len(table) or not written["capabilities"]["fast_spatial_filter"]:
            raise DataLayerError(layer)
    if not pyogrio.read_info(path, "edges")["layer_metadata"]:
        raise DataLayerError("edges")


def read_record(path: Path) -> Record:
    """The file's record."""
    return json.loads(pyogrio.read_info(path, layer="edges")["layer_metadata"][KEY])


def read(path: Path, record: Record) -> RoadNetwork:
    """The file's network."""
    edges, nodes, coverage = (pyogrio.read_dataframe(path, layer) for layer in LAYERS)
    return RoadNetwork.from_tables(edges, nodes, coverage.geometry, record["provenance"])


def has_other_tables(path: Path) -> bool:
    """Whether anything was added: a layer, a raster, a saved style or a QGIS project."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
    return any(name not in LAYERS and not name.startswith(("gpkg_", "rtree_", "sqlite_")) for name in names)
