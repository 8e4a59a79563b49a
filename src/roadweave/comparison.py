"""`compare`: the roads that were found, against an existing map."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray

from roadweave import __version__
from roadweave.changes.joining import joined
from roadweave.changes.matching import WIDE, Side, edges_near, steady_offset_m, unmatched
from roadweave.changes.ranking import ranked
from roadweave.errors import InputError, require_between
from roadweave.formats.by_suffix import check_network_target
from roadweave.geo.crs import metric_crs
from roadweave.maps.reading import MapSource, name_of, paths_in, read_map, read_result
from roadweave.network.patches import run_starts
from roadweave.network.road_network import EDGE_COLUMNS, RoadNetwork
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.outputs import StrPath
from roadweave.work import limited_to

log = logging.getLogger(__name__)

CHANGES = ("matched", "new", "not_detected", "not_observed")
# A map with no road this near is taken for a mistake, which would otherwise call every road new.
MAX_DISTANCE_M = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The map and the new roads as one network, whose edges have a `change`; docs/compare.md has the columns."""

    network: RoadNetwork

    @property
    def km(self) -> dict[str, float]:
        """The length of road with each change."""
        return self.network.km_by("change", CHANGES)

    @property
    def new_roads(self) -> gpd.GeoDataFrame:
        """The new edges, the most valuable first."""
        return self.network.edges[self.network.edges.change == "new"].sort_values("rank", kind="stable")

    def summary(self) -> str:
        """Kilometres and new roads, in a line."""
        lengths = ", ".join(f"{km:,.2f} km {change.replace('_', ' ')}" for change, km in self.km.items())
        count = self.new_roads["rank"].nunique()
        return f"{lengths}; {count:,} new road{'s' * (count != 1)}"

    def _repr_html_(self) -> str:
        return self.network._repr_html_()

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary()}>"


def compare(
    roads: MapSource,
    map: MapSource,
    output: StrPath | None = None,
    *,
    tolerance_m: float = 15,
    workers: int | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Find the roads that a map lacks, and those of its roads that were not found.

    Args:
        roads: The roads that were found, as `extract` gives them.
        map: OSM, or any vector file of lines.
        output: Where to write the result: `.gpkg`, `.geojson` or `.parquet`.
        tolerance_m: Parallel lines this near each other are one road, once any steady offset is taken out.
        workers: The number of threads; by default, every usable core.
        overwrite: Replace an output that holds more than roadweave's own work.

    Returns:
        The map, split where its `change` does, with the new roads joined to it; in the CRS of `roads`.
    """
    require_between("--tolerance", tolerance_m, 1, 100)
    require_between("--workers", workers, 1, 1024)
    found, known, names = read_result(roads), read_map(map), (name_of(roads, "The roads"), name_of(map, "The map"))
    if (found.crs is None) != (known.crs is None):
        raise InputError(f"{names[0]} and {names[1]} cannot be laid on each other; give both a CRS.")
    if output is not None:
        check_network_target(
            Path(output), has_crs=found.crs is not None, overwrite=overwrite, inputs=paths_in(roads, map)
        )
    with limited_to(workers):
        network = _compared(*_in_metres(found, known, names), tolerance_m, names)
    provenance = {
        "command": "compare",
        "release": __version__,
        "inputs": list(names),
        "options": {"tolerance_m": tolerance_m},
        "roads": found.provenance,
    }
    network = replace(network.to_crs(found.crs) if found.crs else network, provenance=provenance).typed()
    if output is not None:
        network.write(output, overwrite=overwrite)
    return Comparison(network)


def _in_metres(found: RoadNetwork, known: RoadNetwork, names: tuple[str, str]) -> tuple[RoadNetwork, RoadNetwork]:
    """Without the columns of any earlier result."""
    xy = shapely.get_coordinates(np.r_[found.nodes.geometry.to_numpy(), found.coverage.to_numpy()])
    crs = metric_crs(xy, found.crs, names[0])
    if not len(xy):
        raise InputError(f"{names[0]} holds no road and no observed ground; there is nothing to compare.")
    found, known = (replace(one, edges=one.edges[[*EDGE_COLUMNS, "geometry"]]) for one in (found, known))
    found, known = (one.to_crs(crs) if crs else one for one in (found, known))
    if not np.isfinite(known.edges.total_bounds).all() and len(known.edges):
        raise InputError(f"{names[1]} reaches too far from {names[0]}; check its CRS, or cut out the part you need.")
    if found.coverage.empty:
        log.info("%s does not say what ground was observed, so the outline of its roads is used.", names[0])
        outline = shapely.convex_hull(shapely.multipoints(shapely.get_coordinates(found.edges.geometry.to_numpy())))
        found = replace(found, coverage=gpd.GeoSeries([outline.buffer(10)], crs=crs))
    return found, known


def _compared(found: RoadNetwork, known: RoadNetwork, tolerance_m: float, names: tuple[str, str]) -> RoadNetwork:
    ours, theirs = Ruler.of(found), Ruler.of(known)
    extent = shapely.get_coordinates(np.r_[found.edges.geometry.to_numpy(), found.coverage.to_numpy()])
    if len(known.edges) and not len(edges_near(theirs, extent, MAX_DISTANCE_M)):
        raise InputError(f"{names[1]} is nowhere near {names[0]}; check its CRS, and that longitude comes first.")
    own = Side.of(ours, np.arange(len(found.edges)))
    other = Side.of(theirs, edges_near(theirs, extent, WIDE * tolerance_m))
    offset_m = steady_offset_m(own, other, tolerance_m)
    if np.hypot(*offset_m) >= 1:
        log.info("%s lies %.1f m off %s, which is allowed for.", names[1], np.hypot(*offset_m), names[0])
    is_new, is_missed = unmatched(own, other, offset_m, tolerance_m), unmatched(other, own, -offset_m, tolerance_m)
    coverage = found.coverage.union_all()
    shapely.prepare(coverage)
    is_observed = shapely.intersects_xy(coverage, other.xy - offset_m)
    found = _split(own, np.where(is_new, "new", "matched"))
    known = _split(other, np.select([~is_missed, is_observed], ["matched", "not_detected"], "not_observed"))
    return ranked(joined(known, found, offset_m, tolerance_m, (WIDE + 0.5) * tolerance_m))


def _split(side: Side, change: NDArray[Any]) -> RoadNetwork:
    """Where the change does. The edges that have no steps were not observed."""
    is_start = run_starts(side.starts.edge, change)
    far = np.setdiff1d(np.arange(len(side.ruler.length_m)), side.starts.edge[is_start])
    edge, along_m = np.r_[side.starts.edge[is_start], far], np.r_[side.starts.along_m[is_start], 0.0 * far]
    order = np.argsort(edge, kind="stable")
    network = side.ruler.split(Places(edge[order], along_m[order]))
    return replace(
        network, edges=network.edges.assign(change=np.r_[change[is_start], np.full(len(far), "not_observed")][order])
    )
