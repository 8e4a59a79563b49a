"""The one graph type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray
from pyproj import CRS

from roadweave.geo.components import connected_labels
from roadweave.geo.crs import ground_distance_m
from roadweave.outputs import StrPath

if TYPE_CHECKING:
    import networkx

# The capitalised types hold nulls, which plain integers and booleans cannot.
EDGE_COLUMNS = {
    "id": "int64",
    "u": "int64",
    "v": "int64",
    "length_m": "float64",
    "confidence": "float64",
    "source": "string",
    "width_m": "float64",
    "oneway": "boolean",
    "speed_kph": "float64",
    "trips": "Int64",
    "bridge": "boolean",
    "map_id": "string",
}
# Only `damage` writes these.
STATUS_COLUMNS = {"status": "string", "status_confidence": "float64", "reason": "string", "repair_rank": "Int64"}
# Only `compare` writes these.
CHANGE_COLUMNS = {"change": "string", "rank": "Int64", "detour_saved_m": "float64"}
NODE_COLUMNS = {"id": "int64", "kind": "string"}


@dataclass(frozen=True, eq=False, repr=False)
class RoadNetwork:
    """A multigraph with loops, held as tables; docs/formats.md describes their columns.

    Each edge's line runs from node `u` to node `v` and ends exactly on them. Unknown values are null.
    Without a CRS, coordinates are local metres.
    """

    edges: gpd.GeoDataFrame
    nodes: gpd.GeoDataFrame
    coverage: gpd.GeoSeries
    provenance: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_lines(
        cls,
        lines: NDArray[np.object_],
        ends: NDArray[np.integer[Any]],
        node_kinds: ArrayLike,
        coverage: gpd.GeoSeries,
        **columns: ArrayLike,
    ) -> "RoadNetwork":
        """Build from lines in the coverage's CRS, and each line's two nodes as positions in `node_kinds`."""
        xy, owner = shapely.get_coordinates(lines, return_index=True)
        within = owner[:-1] == owner[1:]
        steps_m = ground_distance_m(xy[:-1][within], xy[1:][within], coverage.crs)
        known = {"id": np.arange(len(lines)) + 1, "u": ends[:, 0] + 1, "v": ends[:, 1] + 1, **columns}
        known["length_m"] = np.bincount(owner[1:][within], steps_m, len(lines)).round(3)
        edges = gpd.GeoDataFrame(
            pd.DataFrame(known).reindex(columns=list(EDGE_COLUMNS | known)), geometry=lines, crs=coverage.crs
        )
        return cls.from_tables(edges, nodes_of(edges, np.asarray(node_kinds)[ends]), coverage)

    @classmethod
    def from_joined_lines(
        cls, lines: NDArray[np.object_], end_labels: NDArray[np.integer[Any]], crs: CRS | None, **columns: ArrayLike
    ) -> "RoadNetwork":
        """Build from lines whose ends share a label where they join. Nothing is known of the ground observed."""
        _, ends, degree = np.unique(end_labels, return_inverse=True, return_counts=True)
        kinds = np.select([degree > 2, degree == 2], ["junction", "joint"], "dead_end")
        return cls.from_lines(lines, ends.reshape(-1, 2), kinds, gpd.GeoSeries([], crs=crs), **columns)

    @classmethod
    def from_tables(
        cls,
        edges: gpd.GeoDataFrame,
        nodes: gpd.GeoDataFrame,
        coverage: gpd.GeoSeries,
        provenance: dict[str, Any] | None = None,
    ) -> "RoadNetwork":
        """Build from tables, giving each known column its type."""
        return cls(edges, nodes, coverage, provenance or {}).typed()

    def typed(self) -> "RoadNetwork":
        """With each known column in its type."""
        types = dict(EDGE_COLUMNS)
        for columns in (STATUS_COLUMNS, CHANGE_COLUMNS):
            types |= columns if columns.keys() <= set(self.edges) else {}
        return replace(self, edges=_with_types(self.edges, types), nodes=_with_types(self.nodes, NODE_COLUMNS))

    @classmethod
    def concat(cls, parts: Sequence["RoadNetwork"]) -> "RoadNetwork":
        """Separate networks in one CRS as one, with their ids moved apart."""
        edges, nodes = [], []
        last_edge = last_node = 0
        for part in parts:
            edges.append(
                part.edges.assign(id=part.edges.id + last_edge, u=part.edges.u + last_node, v=part.edges.v + last_node)
            )
            nodes.append(part.nodes.assign(id=part.nodes.id + last_node))
            last_edge += part.edges.id.to_numpy().max(initial=0)
            last_node += part.nodes.id.to_numpy().max(initial=0)
        tables = (edges, nodes, [part.coverage for part in parts])
        return cls.from_tables(*(pd.concat(table, ignore_index=True) for table in tables))

    @classmethod
    def read(cls, path: StrPath) -> "RoadNetwork":
        """Read a GeoPackage, GeoJSON or GeoParquet file that roadweave wrote."""
        from roadweave.formats.by_suffix import read_network  # formats builds on this module

        return read_network(path)

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write by suffix: `.gpkg`, `.geojson` or `.parquet`. Only roadweave's own, unedited output is replaced."""
        from roadweave.formats.by_suffix import write_network

        write_network(self, path, overwrite=overwrite)

    @property
    def crs(self) -> CRS | None:
        """The CRS of all three tables."""
        return self.edges.crs

    @property
    def length_km(self) -> float:
        """The ground length of all edges."""
        return float(self.edges.length_m.sum()) / 1000

    @property
    def junction_count(self) -> int:
        """The number of nodes where three roads or more meet."""
        return int((self.nodes.kind == "junction").sum())

    @property
    def part_count(self) -> int:
        """The number of connected parts."""
        ids, ends = np.unique(self.edges[["u", "v"]].to_numpy(), return_inverse=True)
        return len(np.unique(connected_labels(ends.reshape(-1, 2), len(ids))))

    def km_by(self, column: str, values: Iterable[str]) -> dict[str, float]:
        """The length of the edges that have each of some values in a column."""
        return {value: float(self.edges.length_m[self.edges[column] == value].sum()) / 1000 for value in values}

    def keeping(self, chosen: pd.Series) -> "RoadNetwork":
        """Only some edges, and their nodes."""
        edges = self.edges[chosen].reset_index(drop=True)
        kinds = self.nodes.set_index("id").kind.reindex(edges[["u", "v"]].to_numpy().ravel()).fillna("joint")
        return replace(self, edges=edges, nodes=nodes_of(edges, kinds.to_numpy())).typed()

    def to_crs(self, crs: Any) -> "RoadNetwork":
        """The same network in another CRS; `length_m` stays the length on the ground."""
        return replace(self, **{name: getattr(self, name).to_crs(crs) for name in ("edges", "nodes", "coverage")})

    def to_geodataframes(self) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
        """Copies of the nodes and the edges."""
        return self.nodes.copy(), self.edges.copy()

    def to_networkx(self) -> "networkx.MultiGraph":
        """An undirected multigraph keyed by edge id, with every column as an attribute and None for null.

        Nodes have `x` and `y`. Edges keep `u` and `v`, which tell the way that their geometry runs.
        """
        import networkx

        def records(table: pd.DataFrame) -> list[dict[str, Any]]:
            return pd.DataFrame(table).astype(object).where(table.notna(), None).to_dict("records")

        graph = networkx.MultiGraph(crs=self.crs)
        nodes = self.nodes.assign(x=self.nodes.geometry.x, y=self.nodes.geometry.y)
        graph.add_nodes_from((node["id"], node) for node in records(nodes))
        graph.add_edges_from((edge["u"], edge["v"], edge["id"], edge) for edge in records(self.edges))
        return graph

    def summary(self) -> str:
        """Kilometres, junctions and connected parts, in a line."""
        counts = {"junction": self.junction_count, "connected part": self.part_count}
        things = ", ".join(f"{count:,} {name}{'' if count == 1 else 's'}" for name, count in counts.items())
        return f"{self.length_km:,.1f} km of road, {things}"

    def _repr_html_(self) -> str:
        from roadweave.viewing import view  # the viewer builds on this module

        return view(self)._repr_html_()

    def __repr__(self) -> str:
        return f"<RoadNetwork: {self.summary()}>"


def _with_types(table: gpd.GeoDataFrame, types: dict[str, str]) -> gpd.GeoDataFrame:
    """`astype` takes milliseconds even where there is nothing to do."""
    dtypes = table.dtypes
    wrong = {name: kind for name, kind in types.items() if dtypes[name] != pd.api.types.pandas_dtype(kind)}
    return table.astype(wrong) if wrong else table


def nodes_of(edges: gpd.GeoDataFrame, end_kinds: NDArray[Any]) -> gpd.GeoDataFrame:
    """The nodes at the ends of some edges, given the kinds of each edge's `u` and `v`."""
    ids, first = np.unique(edges[["u", "v"]].to_numpy(), return_index=True)
    points = shapely.get_point(edges.geometry.to_numpy()[first // 2], -(first % 2))
    return gpd.GeoDataFrame({"id": ids, "kind": end_kinds.ravel()[first]}, geometry=points, crs=edges.crs)
