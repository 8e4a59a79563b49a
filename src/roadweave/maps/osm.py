"""The drivable roads of an OSM XML or PBF file."""

import logging
from array import array
from collections import Counter
from pathlib import Path

import numpy as np
import osmium
import pandas as pd
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.geo.crs import WGS84
from roadweave.geo.grid import Points
from roadweave.geo.vectors import require_file
from roadweave.maps.tags import FLOWS, NO
from roadweave.maps.ways import Ways

log = logging.getLogger(__name__)

MAIN_CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary")
DRIVABLE = {
    *MAIN_CLASSES,
    *(f"{name}_link" for name in MAIN_CLASSES),
    *("unclassified", "residential", "living_street", "service", "track", "road", "busway"),
}
MAX_OSM_BYTES = 2**31
MAX_ROAD_NODES = 50_000_000


def read_osm(path: Path, suffix: str) -> Ways:
    """Read the ways and then their nodes, so that the file's order does not matter. A missing node breaks its way."""
    require_file(path, MAX_OSM_BYTES)
    file = osmium.io.File(str(path.resolve()), suffix.lstrip("."))
    try:
        references, way, tags = _read_ways(file, path.name)
        ids, vertex = np.unique(references, return_inverse=True)
        xy = _read_nodes(file, ids)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(f"{path.name} is not a readable OSM file ({error}); download or export it again.") from error
    placed = np.isfinite(xy[vertex, 0])
    if not placed.all():
        log.warning("%s lacks %d nodes of its roads, which are broken there.", path.name, np.isnan(xy[:, 0]).sum())
    joined = (way[:-1] == way[1:]) & placed[:-1] & placed[1:]
    return Ways(xy, WGS84, np.c_[vertex[:-1], vertex[1:]][joined], way[1:][joined], tags)


def _read_ways(file: osmium.io.File, name: str) -> tuple[NDArray[np.int64], NDArray[np.int64], pd.DataFrame]:
    references, counts, rows = array("q"), [], []
    left_out: Counter[str] = Counter()
    for way in osmium.FileProcessor(file, osmium.osm.WAY).with_filter(osmium.filter.KeyFilter("highway")):
        assert isinstance(way, osmium.osm.Way)
        tags = way.tags
        kind = "deleted" if way.deleted else "area" if tags.get("area") == "yes" else tags["highway"]
        if kind not in DRIVABLE:
            left_out[kind] += 1
            continue
        implied = "yes" if kind == "motorway" or tags.get("junction") in ("roundabout", "circular") else "no"
        rows.append((str(way.id), FLOWS.get(tags.get("oneway") or implied), (tags.get("bridge") or "no") not in NO))
        references.extend(node.ref for node in way.nodes)
        counts.append(len(way.nodes))
        if len(references) > MAX_ROAD_NODES:
            raise InputError(f"{name} has over {MAX_ROAD_NODES:,} road nodes, the limit; cut out the part you need.")
    if left_out:
        commonest = ", ".join(f"{count:,} {kind}" for kind, count in left_out.most_common(5))
        log.info("%s: kept %d drivable ways and left out %d (%s).", name, len(rows), left_out.total(), commonest)
    way_of = np.repeat(np.arange(len(rows)), np.array(counts, int))
    return np.array(references, np.int64), way_of, pd.DataFrame(rows, columns=["map_id", "flow", "bridge"])


def _read_nodes(file: osmium.io.File, ids: NDArray[np.int64]) -> Points:
    nodes = osmium.FileProcessor(file, osmium.osm.NODE)
    if ids.min(initial=0) >= 0:  # the filter cannot hold the negative ids of JOSM's new nodes
        nodes = nodes.with_filter(osmium.filter.IdFilter(ids.tolist()))
    found, places = array("q"), array("d")
    for node in nodes:
        assert isinstance(node, osmium.osm.Node)
        if node.location.valid():
            found.append(node.id)
            places.extend((node.lon, node.lat))
    table = pd.DataFrame(np.reshape(places, (-1, 2)), np.array(found))
    return table[~table.index.duplicated(keep="last")].reindex(ids).to_numpy(float)
