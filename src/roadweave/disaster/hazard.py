"""Status from a hazard that someone else mapped: an outline, or a raster of depths."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import shapely
from rasterio.io import DatasetReaderBase

from roadweave.disaster.stretches import Reason, Stretches
from roadweave.errors import InputError
from roadweave.geo.area import Area, AreaSource, read_area
from roadweave.geo.crs import ground_distance_m
from roadweave.geo.grid import Points
from roadweave.imagery.depths import DepthRaster
from roadweave.imagery.files import RasterSource, open_rasters
from roadweave.imagery.remote import is_url
from roadweave.imagery.suffixes import RASTER_SUFFIXES
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Places
from roadweave.network.ruler import Ruler
from roadweave.network.sketch import Floats

log = logging.getLogger(__name__)

HazardSource: TypeAlias = "AreaSource | RasterSource"

DEPTH_SUFFIXES = (*RASTER_SUFFIXES, ".asc", ".flt", ".bil", ".nc")
# An outline further than this from the map is taken for a mistake, which would otherwise call every road open.
MAX_DISTANCE_M = 20_000
# Crossings closer than this are one.
MIN_STRETCH_M = 0.01
# A raster is looked up twice in each cell, within these limits, and this many times in one go.
STEP_LIMITS_M = (0.5, 5.0)
STEPS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Outline:
    """Polygons inside which roads are cut."""

    area: Area

    @property
    def names(self) -> list[str]:
        """Its file's name."""
        return [self.area.name]

    @property
    def paths(self) -> list[Path]:
        """Its file."""
        return [self.area.path] if self.area.path else []

    def assess(self, ruler: Ruler, map_name: str) -> Stretches:
        """Cut exactly at the outline."""
        hazard = self._near(ruler, map_name)
        every = np.arange(len(ruler.length_m))
        crossings = _crossings(ruler, hazard)
        is_inner = np.minimum(crossings.along_m, ruler.length_m[crossings.edge] - crossings.along_m) > MIN_STRETCH_M
        edge, start_m = np.r_[every, crossings.edge[is_inner]], np.r_[0.0 * every, crossings.along_m[is_inner]]
        axis_m = ruler.start_m[edge] + start_m
        order = np.argsort(axis_m)
        order = order[np.diff(axis_m[order], prepend=-1) > MIN_STRETCH_M]
        edge, start_m = edge[order], start_m[order]
        length_m = np.where(np.diff(edge, append=-1) != 0, ruler.length_m[edge], np.roll(start_m, -1)) - start_m
        is_inside = shapely.intersects_xy(hazard, ruler.xy(Places(edge, start_m + length_m / 2)))
        reason = np.where(is_inside, Reason.inside_hazard, Reason.outside_hazard)
        return Stretches(edge, start_m, length_m, reason, np.full(len(edge), np.nan))

    def _near(self, ruler: Ruler, map_name: str) -> shapely.Geometry:
        crs, corner = ruler.network.crs, ruler.vertices[:1].repeat(2, 0)
        margin = MAX_DISTANCE_M * 1e-3 / ground_distance_m(corner, corner - 1e-3 * np.eye(2), crs)
        frame = shapely.box(*ruler.vertices.min(0) - margin, *ruler.vertices.max(0) + margin)
        hazard = shapely.make_valid(self.area.within(frame, crs, map_name), method="structure", keep_collapsed=False)
        if not hazard.area:
            raise InputError(
                f"{self.area.name} is nowhere near {map_name}; check its CRS, and that longitude comes first."
            )
        shapely.prepare(hazard)
        return hazard


@dataclass(frozen=True)
class Depths:
    """Rasters in which roads are cut from a value up; where they overlap, the earlier one counts."""

    rasters: list[DepthRaster]
    threshold: float

    @property
    def names(self) -> list[str]:
        """Its files' names."""
        return [raster.layer.file.name for raster in self.rasters]

    @property
    def paths(self) -> list[Path]:
        """Its files."""
        return [part for raster in self.rasters for part in raster.layer.file.parts]

    def assess(self, ruler: Ruler, map_name: str) -> Stretches:
        """Look the roads up in the rasters' own cells."""
        crs, name = ruler.network.crs, self.names[0]
        if any((raster.layer.placement.crs is None) != (crs is None) for raster in self.rasters):
            raise InputError(f"{name} and {map_name} cannot be laid on each other; give both a CRS.")
        step_m = float(np.clip(min(min(one.layer.placement.pixel_sizes_m) for one in self.rasters) / 2, *STEP_LIMITS_M))
        # Neighbours go together, so that few blocks are read twice.
        order = np.argsort(ruler.network.edges.hilbert_distance().to_numpy())
        batch = np.cumsum(ruler.length_m[order]) // (step_m * STEPS_AT_ONCE)
        parts, overlaps = [], False
        for edges in np.split(order, np.flatnonzero(np.diff(batch)) + 1):
            starts, length_m = ruler.steps(edges, step_m)
            xy, depth = ruler.xy(Places(starts.edge, starts.along_m + length_m / 2)), np.full(starts.size, np.nan)
            for raster in self.rasters:
                left = np.flatnonzero(np.isnan(depth))
                depth[left], is_within = raster.at(xy[left], crs)
                overlaps |= bool(is_within.any())
            is_cut = depth.astype(np.float32) >= np.float32(self.threshold)
            reason = np.select([np.isnan(depth), is_cut], [Reason.no_data, Reason.inside_hazard], Reason.outside_hazard)
            parts.append(Stretches(*starts, length_m, reason, np.full(starts.size, np.nan)).merged())
        if not overlaps:
            raise InputError(f"{name} does not overlap {map_name}; check both CRSs, and that they show one place.")
        stretches = Stretches.concat(parts)
        if not (stretches.reason == Reason.outside_hazard).any() and (stretches.reason == Reason.no_data).any():
            log.warning("%s has nodata wherever it is not deep; if that is dry ground, save it as 0.", name)
        return stretches


def read_hazard(source: HazardSource, threshold: float, crs: str | None) -> Outline | Depths:
    """Rasters are told from polygons by their suffix."""
    if isinstance(source, gpd.GeoDataFrame | gpd.GeoSeries):
        return Outline(read_area(source, "The hazard"))
    if not isinstance(source, DatasetReaderBase | list | tuple) and not is_url(source):
        path = Path(source)  # type: ignore[arg-type]
        if path.suffix.lower() not in DEPTH_SUFFIXES and (path.suffix or not path.is_dir()):
            return Outline(read_area(path))
    return Depths([DepthRaster.open(file, crs) for file in open_rasters(source)], threshold)


def sparing_bridges(stretches: Stretches, network: RoadNetwork, map_name: str) -> Stretches:
    """A hazard says what is under a bridge, not what is on it."""
    is_bridge, is_cut = network.edges.bridge.fillna(False).to_numpy(bool), stretches.reason == Reason.inside_hazard
    if not is_cut.any():
        log.warning("The hazard reaches no road of %s.", map_name)
    elif not is_bridge.any():
        log.warning("%s has no bridge tags, so any bridge over the hazard is called cut.", map_name)
    return stretches._replace(reason=np.where(is_cut & is_bridge[stretches.edge], Reason.bridge, stretches.reason))


def _crossings(ruler: Ruler, polygons: shapely.Geometry) -> Places:
    """Where roads cross an outline. Both are taken a segment at a time, since a flood may be one huge ring."""
    xy, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(polygons)), return_index=True)
    first = ruler.segments
    roads, sides = ruler.vertices[first[:, None] + (0, 1)], xy[np.flatnonzero(ring[:-1] == ring[1:])[:, None] + (0, 1)]
    road, side = shapely.STRtree(shapely.linestrings(sides)).query(shapely.linestrings(roads), "intersects")
    course, side_course = roads[road, 1] - roads[road, 0], sides[side, 1] - sides[side, 0]
    turn = _cross(course, side_course)
    share = _cross(sides[side, 0] - roads[road, 0], side_course)[turn != 0] / turn[turn != 0]
    return ruler.on_segments(first[road[turn != 0]], np.clip(share, 0, 1))


def _cross(first: Points, second: Points) -> Floats:
    return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])
