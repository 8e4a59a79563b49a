"""GraphML as OSMnx saves it: a directed multigraph in degrees, whose attributes are all text."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import shapely

from roadweave.exports.markup import as_xml
from roadweave.formats.sealed import MARKUP
from roadweave.network.road_network import RoadNetwork

CARRIED = ["confidence", "source", "width_m", "speed_kph", "trips", "map_id", "status", "change"]


def write(network: RoadNetwork, path: Path) -> None:
    """From a network in WGS 84."""
    MARKUP.write(_lines(network), path)


def _lines(network: RoadNetwork) -> Iterator[str]:
    edges, nodes = network.edges, network.nodes.set_index("id")
    street_count = pd.Series(edges[["u", "v"]].to_numpy().ravel()).value_counts()
    points = pd.DataFrame({"x": nodes.geometry.x, "y": nodes.geometry.y, "street_count": street_count}, nodes.index)
    is_oneway = edges.oneway.fillna(False).astype(bool)
    ways = pd.DataFrame(edges[edges.columns.intersection(CARRIED)]).assign(
        osmid=edges.id,
        highway="unclassified",
        oneway=is_oneway,
        length=edges.length_m,
        # From this, OSMnx works out speeds and travel times.
        maxspeed=edges.speed_kph.round().clip(lower=1).astype("Int64"),
        bridge=edges.bridge.map({True: "yes"}),
    )
    forth = ways.assign(u=edges.u, v=edges.v, reversed=False, geometry=shapely.to_wkt(edges.geometry.to_numpy(), -1))
    back = ways.assign(u=edges.v, v=edges.u, reversed=True, geometry=shapely.to_wkt(edges.reverse().to_numpy(), -1))
    arcs = pd.concat([forth, back[~is_oneway]], ignore_index=True)
    ends, arcs = arcs[["u", "v"]].assign(key=arcs.groupby(["u", "v"]).cumcount()), arcs.drop(columns=["u", "v"])
    yield '<?xml version="1.0" encoding="utf-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for owner, names in (("graph", ["crs", "simplified", "created_with"]), ("node", points), ("edge", arcs)):
        yield from (f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="string"/>\n' for name in names)
    yield '<graph edgedefault="directed">\n<data key="crs">epsg:4326</data><data key="simplified">True</data>'
    yield '<data key="created_with">roadweave</data>\n'
    yield from (f'<node id="{node}">{data}</node>\n' for node, data in zip(points.index, _data(points), strict=True))
    for (u, v, key), data in zip(ends.to_numpy().tolist(), _data(arcs), strict=True):
        yield f'<edge source="{u}" target="{v}" id="{key}">{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _data(table: pd.DataFrame) -> Iterator[str]:
    """Each row's elements, less the null ones."""

    def elements(name: str, column: pd.Series) -> list[str]:
        text = str if column.dtype.kind in "biuf" or name == "geometry" else as_xml
        cells = zip(column.tolist(), column.isna().tolist(), strict=True)
        return ["" if is_null else f'<data key="{name}">{text(value)}</data>' for value, is_null in cells]

    return map("".join, zip(*(elements(name, column) for name, column in table.items()), strict=True))
