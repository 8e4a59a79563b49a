"""OSM files, for review in JOSM or for a router. Neither may be uploaded."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import osmium
import pandas as pd
import shapely

from roadweave.exports.markup import as_xml
from roadweave.formats.sealed import MARKUP
from roadweave.network.road_network import RoadNetwork

GENERATOR = "roadweave"
MAX_WAY_NODES = 2000
MAX_TAG_CHARS = 255

Tags = dict[str, object]


def write_for_review(network: RoadNetwork, path: Path) -> None:
    """From a network in WGS 84. Negative ids mark everything as not yet in OSM."""
    MARKUP.write(_lines(network, -1, _review_tags), path)


def write_for_router(network: RoadNetwork, path: Path) -> None:
    """From a network in WGS 84, as XML or PBF by the suffix. Routers want positive ids, in order."""
    is_pbf = path.suffix.lower() == ".pbf"
    xml = path.with_name("draft.osm") if is_pbf else path
    MARKUP.write(_lines(network, 1, _router_tags), xml)
    if is_pbf:
        header = osmium.io.Header()
        header.set("generator", GENERATOR)
        header.set("sorting", "Type_then_ID")
        with osmium.SimpleWriter(osmium.io.File(str(path), "pbf"), header=header) as writer:
            osmium.apply(str(xml), writer)


def is_ours(path: Path) -> bool:
    """Whether roadweave wrote a file. Any program that edits a PBF names itself there instead."""
    if path.suffix.lower() != ".pbf":
        return MARKUP.is_intact(path)
    try:
        with osmium.io.Reader(osmium.io.File(str(path.resolve()), "pbf"), osmium.osm.NOTHING) as reader:
            return reader.header().get("generator") == GENERATOR
    except RuntimeError:
        return False


def _review_tags(edge: Any) -> Tags:
    known = {name: getattr(edge, name, None) for name in ("rank", "confidence", "status")}
    notes = "".join(f"; {name} {value}" for name, value in known.items() if not pd.isna(value))
    # OSM's value for a road whose class nobody has judged.
    return {"highway": "road", "fixme": f"Found by roadweave: check its course and class{notes}"}


def _router_tags(edge: Any) -> Tags:
    speed = None if pd.isna(edge.speed_kph) else max(1, round(edge.speed_kph))
    return {"highway": "unclassified", "maxspeed": speed, "roadweave:id": edge.id, "roadweave:map_id": edge.map_id}


def _lines(network: RoadNetwork, sign: int, tags_of: Callable[[Any], Tags]) -> Iterator[str]:
    edges = network.edges
    xy, owner = shapely.get_coordinates(edges.geometry.to_numpy(), return_index=True)
    is_first, is_last = np.diff(owner, prepend=-1) != 0, np.diff(owner, append=-1) != 0
    label = np.arange(len(xy))
    ends = len(xy) + np.unique(edges[["u", "v"]].to_numpy(), return_inverse=True)[1].reshape(-1, 2)
    label[is_first], label[is_last] = ends.T
    _, first, node = np.unique(label, return_index=True, return_inverse=True)
    lon, lat = np.where(np.abs(xy[first, 0]) > 180, (xy[first, 0] + 180) % 360 - 180, xy[first, 0]), xy[first, 1]
    marks = 'version="1"' if sign > 0 else 'action="modify"'
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6" generator="{GENERATOR}" upload="never">\n'
    for number, (x, y) in enumerate(zip(lon.tolist(), lat.tolist(), strict=True), 1):
        yield f'<node id="{sign * number}" {marks} lat="{y:.7f}" lon="{x:.7f}"/>\n'
    references, number = [f'<nd ref="{one}"/>' for one in (sign * (node + 1)).tolist()], 0
    flags = edges[["oneway", "bridge"]].fillna(False).to_numpy(bool).tolist()
    spans = zip(np.flatnonzero(is_first).tolist(), np.flatnonzero(is_last).tolist(), strict=True)
    for edge, (is_oneway, is_bridge), (start, last) in zip(
        edges.drop(columns="geometry").itertuples(), flags, spans, strict=True
    ):
        tags = (
            tags_of(edge)
            | ({"oneway": "yes"} if is_oneway else {})
            | ({"bridge": "yes", "layer": 1} if is_bridge else {})
        )
        text = "".join(
            f'<tag k="{key}" v="{as_xml(str(value)[:MAX_TAG_CHARS])}"/>'
            for key, value in tags.items()
            if not pd.isna(value)
        )
        for at in range(start, last, MAX_WAY_NODES - 1):
            number += 1
            nodes = "".join(references[at : min(at + MAX_WAY_NODES, last + 1)])
            yield f'<way id="{sign * number}" {marks}>{nodes}{text}</way>\n'
    yield "</osm>\n"
