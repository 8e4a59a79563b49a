"""`export`: a network for OSMnx, JOSM, a router or a flood model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from roadweave.errors import InputError, OutputError, require_between, require_choice
from roadweave.exports import graphml, osm
from roadweave.formats.geopackage import require_closed
from roadweave.formats.sealed import MARKUP
from roadweave.geo.crs import WGS84
from roadweave.maps.reading import ResultSource, name_of, paths_in, read_result
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged

if TYPE_CHECKING:
    from rasterio.io import DatasetReaderBase

log = logging.getLogger(__name__)

SUFFIXES = {
    "osmnx": (".graphml",),
    "josm": (".osm",),
    "router": (".pbf", ".osm"),
    "surface": (".gpkg", ".tif", ".tiff"),
}
ROUTING = ("osmnx", "router")


@dataclass(frozen=True)
class Export:
    """What was written.

    Attributes:
        path: The file.
        km: The length of road in it.
        left_out_km: The length left out, by its `status` or `change`.
    """

    path: Path
    km: float
    left_out_km: dict[str, float]

    def summary(self) -> str:
        """The kilometres written and left out, in a line."""
        left_out = ", ".join(f"{km:,.2f} km {why.replace('_', ' ')}" for why, km in self.left_out_km.items())
        return f"{self.km:,.2f} km of road" + (f"; left out {left_out}" if left_out else "")


def export(
    roads: ResultSource,
    output: StrPath,
    *,
    target: str,
    keep_unknown: bool = False,
    grid: "StrPath | DatasetReaderBase | None" = None,
    width_m: float = 6,
    overwrite: bool = False,
) -> Export:
    """Write a network in the form that another program reads.

    Args:
        roads: A result of any command, or another map.
        output: `.graphml` for osmnx, `.osm` for josm, `.osm.pbf` or `.osm` for a router, `.gpkg` or `.tif` for surface.
        target: "osmnx", "josm", "router" or "surface"; the command calls it `--for`.
        keep_unknown: For routing, keep the roads that `damage` called unknown. Cut roads are always left out.
        grid: For a surface as `.tif`: the raster, such as an elevation model, whose grid to use.
        width_m: For a surface: the width of roads whose `width_m` is null.
        overwrite: Replace an output that holds more than roadweave's own work.
    """
    require_choice("--for", target, tuple(SUFFIXES))
    require_between("--width", width_m, 0.1, 100)
    path, name = Path(output), name_of(roads, "The network")
    if path.suffix.lower() not in SUFFIXES[target]:
        raise OutputError(f"{path} does not suit --for {target}; end its name in {' or '.join(SUFFIXES[target])}.")
    if (grid is not None) != (path.suffix.lower() in (".tif", ".tiff")):
        raise InputError("A surface as .tif needs --grid, and nothing else takes it; name an elevation model, or not.")
    if keep_unknown and target not in ROUTING:
        raise InputError("--keep-unknown is for osmnx and router; the other exports leave no unknown road out.")
    network, left_out_km = _chosen(read_result(roads), target, keep_unknown)
    inputs = paths_in(roads)
    is_ours: Callable[[Path], bool]
    write: Callable[[RoadNetwork, Path], None]
    if target == "surface":
        is_ours, write, inputs = _surface_writer(grid, width_m, inputs)
    elif network.crs is None:
        raise InputError(f"{name} has no CRS, and {target} needs longitude and latitude; georeference the imagery.")
    else:
        network, is_ours = network.to_crs(WGS84), MARKUP.is_intact if target == "osmnx" else osm.is_ours
        write = {"osmnx": graphml.write, "josm": osm.write_for_review, "router": osm.write_for_router}[target]
    check_target(path, is_ours=is_ours, overwrite=overwrite, inputs=inputs)
    require_closed(path)
    with staged(path) as draft:
        write(network, draft)
    return Export(path, network.length_km, left_out_km)


def _chosen(network: RoadNetwork, target: str, keep_unknown: bool) -> tuple[RoadNetwork, dict[str, float]]:
    edges = network.edges
    if target in ROUTING and "status" in edges:
        column, reasons = "status", ["cut"] if keep_unknown else ["cut", "unknown"]
    elif target == "josm" and "change" in edges:
        column, reasons = "change", [change for change in pd.unique(edges.change) if change != "new"]
    else:
        return network.keeping(edges.id.notna()), {}
    return network.keeping(~edges[column].isin(reasons)), network.km_by(column, reasons)


def _surface_writer(
    grid: "StrPath | DatasetReaderBase | None", width_m: float, inputs: list[Path]
) -> tuple[Callable[[Path], bool], Callable[[RoadNetwork, Path], None], list[Path]]:
    from roadweave.exports import surface  # the other exports do not wait for rasterio
    from roadweave.imagery.files import RasterFile, is_our_raster

    file = None if grid is None else RasterFile(grid)

    def write(network: RoadNetwork, path: Path) -> None:
        polygons = surface.polygons_of(network, width_m)
        if unmeasured_km := network.edges.length_m[~polygons.width_measured].sum() / 1000:
            log.info("%.2f km have no measured width, and are drawn %g m wide (see --width).", unmeasured_km, width_m)
        if file:
            surface.write_raster(network, polygons, file, path)
        else:
            surface.write_polygons(polygons, path)

    return is_our_raster if file else surface.are_our_polygons, write, inputs + (file.parts if file else [])
