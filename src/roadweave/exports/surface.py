"""The roads' surface, as polygons or on an elevation model's grid."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.formats import geopackage
from roadweave.formats.by_suffix import is_untouched
from roadweave.formats.record import KEY
from roadweave.geo.crs import metric_crs
from roadweave.geo.grid import Window
from roadweave.imagery.burn import burn, burn_area
from roadweave.imagery.files import OUTPUT_TAG, RasterFile
from roadweave.imagery.placement import Placement, stated_placement
from roadweave.network.road_network import RoadNetwork
from roadweave.work import map_in_order, usable_cores

LAYER = "surface"
UNOBSERVED = 255
BLOCK_PX = 512
MAX_GRID_CELLS = 10**11


def polygons_of(network: RoadNetwork, default_width_m: float) -> gpd.GeoDataFrame:
    """One for each edge, with round ends; they overlap at junctions."""
    edges = network.edges
    crs = metric_crs(shapely.get_coordinates(network.nodes.geometry.to_numpy()), network.crs, "The road network")
    is_measured = edges.width_m > 0
    width_m = edges.width_m.where(is_measured, default_width_m)
    outlines = (edges.geometry.to_crs(crs) if crs else edges.geometry).buffer(width_m.to_numpy() / 2, 4)
    columns = {"id": edges.id, "width_m": width_m, "width_measured": is_measured}
    columns |= {name: edges[name] for name in ("bridge", "status", "change") if name in edges}
    return gpd.GeoDataFrame(columns, geometry=outlines.to_crs(network.crs) if crs else outlines)


def write_polygons(polygons: gpd.GeoDataFrame, path: Path) -> None:
    """Create a GeoPackage."""
    record = {"tables": geopackage.checksums_once_read({LAYER: polygons}, path)}
    geopackage.write_layers(path, {LAYER: polygons}, {KEY: json.dumps(record)})


def are_our_polygons(path: Path) -> bool:
    """Whether a GeoPackage holds just what `write_polygons` wrote."""
    return is_untouched(path, LAYER)


def read_grid(file: RasterFile, network: RoadNetwork) -> Placement:
    """Only its georeference is read."""
    placement = stated_placement(file, None)
    if placement.control_points or not placement.anchored or (placement.crs is None) != (network.crs is None):
        raise InputError(f"{file.name} and the roads cannot be laid on each other; give both a CRS and a regular grid.")
    if placement.rows * placement.columns > MAX_GRID_CELLS:
        raise InputError(f"{file.name} has over {MAX_GRID_CELLS:,} cells, the limit; cut out the part you need.")
    return placement


def write_raster(network: RoadNetwork, polygons: gpd.GeoDataFrame, file: RasterFile, path: Path) -> None:
    """1 for road, 0 for other ground, and nodata where the ground was not observed."""
    placement = read_grid(file, network)

    def on_grid(shapes: gpd.GeoSeries) -> gpd.GeoSeries:
        moved = shapely.transform(shapes.to_numpy(), lambda xy: placement.to_pixels(xy, network.crs))
        return gpd.GeoSeries(moved[np.isfinite(shapely.bounds(moved)).all(1)])

    grid = placement.grid
    lines, outlines = on_grid(network.edges.geometry), on_grid(polygons.geometry)
    if not len(lines.sindex.query(grid.whole.box, "intersects")):
        raise InputError(f"{file.name} has no road on it; check both CRSs, and that they show one place.")
    coverage = None if network.coverage.empty else on_grid(network.coverage).make_valid().union_all()
    # A hair's breadth takes in the cells whose corner a line passes through, so road cells share sides.
    threads = shapely.STRtree(shapely.buffer(lines.to_numpy(), 0.01, quad_segs=1))
    surfaces = shapely.STRtree(outlines.to_numpy())

    def cells(window: Window) -> NDArray[np.uint8]:
        values = np.where(burn_area(coverage, window), 0, UNOBSERVED).astype(np.uint8)
        for tree, all_touched in ((surfaces, False), (threads, True)):
            values[burn(tree.geometries[tree.query(window.box)], window, all_touched=all_touched)] = 1
        return values

    with file.open() as dataset:
        profile = {"crs": dataset.crs or placement.crs, "transform": dataset.transform, "nodata": UNOBSERVED}
    tiling = {
        "tiled": True,
        "blockxsize": BLOCK_PX,
        "blockysize": BLOCK_PX,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    windows = grid.whole.cut_by(2 * BLOCK_PX)
    with rasterio.open(path, "w", "GTiff", grid.columns, grid.rows, 1, dtype="uint8", **profile, **tiling) as raster:
        raster.update_tags(**{OUTPUT_TAG: "road surface"})
        blocks = map_in_order(cells, windows, workers=usable_cores(), label="Drawing the roads")
        for window, values in zip(windows, blocks, strict=True):
            raster.write(values, 1, window=window.ranges)
