"""GeoPackage: the layers `edges`, `nodes` and `coverage`, and any that a command adds."""

import json
import sqlite3
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from roadweave.errors import OutputError
from roadweave.formats import qgis_styles
from roadweave.formats.record import KEY, Record, checksum_of, make_record
from roadweave.network.road_network import RoadNetwork

LAYERS = {"edges": "LineString", "nodes": "Point", "coverage": "MultiPolygon"}
# Of further layers that may be empty.
KINDS = {"repairs": "MultiLineString", "surface": "Polygon", "zones": "MultiPolygon"}


def write(network: RoadNetwork, path: Path, tables: Mapping[str, pd.DataFrame] | None = None) -> None:
    """Create a new file, with any further tables."""
    own = network.edges, network.nodes, gpd.GeoDataFrame(geometry=network.coverage)
    layers = dict(zip(LAYERS, own, strict=True)) | dict(tables or {})
    layers[qgis_styles.TABLE] = styles = qgis_styles.styles_for(layers)
    checksums = {qgis_styles.TABLE: checksum_of([styles])} | checksums_once_read(tables or {}, path)
    record = make_record(network) | {"tables": checksums}
    write_layers(path, layers, {KEY: json.dumps(record)})


def checksums_once_read(tables: Mapping[str, pd.DataFrame], beside: Path) -> dict[str, str]:
    """Of tables as they read back from a GeoPackage, since their columns may be of any type."""
    with tempfile.TemporaryDirectory(dir=beside.parent) as scratch:
        write_layers(draft := Path(scratch, beside.name), tables, None)
        return {name: checksum_of([table]) for name, table in _read(draft, tables).items()}


def write_layers(path: Path, tables: Mapping[str, pd.DataFrame], metadata: dict[str, str] | None) -> None:
    """Create a new file, with the metadata on its first layer."""
    try:
        _write_layers(path, tables, metadata)
    except (DataSourceError, DataLayerError) as error:
        raise OSError("the disk may be full") from error


def _write_layers(path: Path, tables: Mapping[str, pd.DataFrame], metadata: dict[str, str] | None) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # local metres are meant
        for layer, table in tables.items():
            kind = (LAYERS | KINDS).get(layer)
            pyogrio.write_dataframe(
                table,
                path,
                layer,
                "GPKG",
                geometry_type=kind,
                promote_to_multi=bool(kind and kind.startswith("Multi")),
                # Not on the dataset: GDAL would leave an .aux.xml beside the file whenever anyone reads it.
                layer_metadata=metadata if layer == next(iter(tables)) else None,
                dataset_options={"VERSION": "1.2"},  # older QGIS warns about later versions
                use_arrow=True,
            )
    # GDAL does not report a write that fails as the file closes.
    for layer, table in tables.items():
        written = pyogrio.read_info(path, layer)
        lacks_index = written["geometry_type"] and not written["capabilities"]["fast_spatial_filter"]
        lacks_metadata = metadata and layer == next(iter(tables)) and not written["layer_metadata"]
        if written["features"] != len(table) or lacks_index or lacks_metadata:
            raise DataLayerError(layer)


def read_record(path: Path, first_layer: str = "edges") -> Record:
    """The file's record."""
    return json.loads(pyogrio.read_info(path, layer=first_layer)["layer_metadata"][KEY])


def read(path: Path, record: Record) -> RoadNetwork:
    """The file's network."""
    edges, nodes, coverage = (pyogrio.read_dataframe(path, layer, use_arrow=True) for layer in LAYERS)
    return RoadNetwork.from_tables(edges, nodes, coverage.geometry, record["provenance"])


def read_tables(path: Path, first_layer: str = "edges") -> dict[str, pd.DataFrame]:
    """The further tables of results that were written with the network, and are still there."""
    written = read_record(path, first_layer).get("tables", {})
    return _read(path, [name for name in _table_names(path) if name in written and name != qgis_styles.TABLE])


def _read(path: Path, layers: Iterable[str]) -> dict[str, pd.DataFrame]:
    return {layer: pyogrio.read_dataframe(path, layer, use_arrow=True) for layer in layers}


def _table_names(path: Path) -> list[str]:
    """Everything in a file but its own bookkeeping: layers, rasters, saved styles and QGIS projects."""
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
    return [name for name in names if not name.startswith(("gpkg_", "rtree_", "sqlite_"))]


def has_users_work(path: Path, first_layer: str = "edges") -> bool:
    """Whether anything was added beside the network, or a further table or a style was edited."""
    written = read_record(path, first_layer).get("tables", {})
    further = [name for name in _table_names(path) if first_layer != "edges" or name not in LAYERS]
    return not all(name in written and checksum_of(_read(path, [name]).values()) == written[name] for name in further)


def require_closed(path: Path) -> None:
    """Refuse to replace a file with a journal, which SQLite would replay into the new one."""
    if any(path.resolve().with_name(path.resolve().name + journal).exists() for journal in ("-wal", "-journal")):
        raise OutputError(
            f"{path} is open in another program, or has a journal left beside it; close it or choose another name."
        )
