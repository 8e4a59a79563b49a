"""From a probability raster to a road network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from roadweave.geo.crs import reproject
from roadweave.geo.grid import Points, apply_affine
from roadweave.network import tidy
from roadweave.network.boundary import Boundary
from roadweave.network.confidence import UNCALIBRATED, confidence, evidence
from roadweave.network.junctions import JunctionFit, merge_junctions, place_junctions
from roadweave.network.probability import ProbabilityRaster
from roadweave.network.repair import Repair, bridge_gaps
from roadweave.network.road_network import RoadNetwork
from roadweave.network.skeleton import Thinning, trace_skeleton
from roadweave.network.sketch import Chains, Flags, Sketch, trace_chains

REPAIRS = ("default", "none", "tr2rm")
SIMPLIFY_M = 0.3
# Long sides are cut up before they are reprojected, since they bend.
COVERAGE_SIDE_M = 500


@dataclass(frozen=True)
class Settings:
    """Every stage's thresholds."""

    threshold: float
    repair: Repair | None = field(default_factory=Repair)
    thinning: Thinning = field(default_factory=Thinning)
    tidying: tidy.Tidying = field(default_factory=tidy.Tidying)
    junctions: JunctionFit = field(default_factory=JunctionFit)
    calibration: Mapping[str, float] = field(default_factory=UNCALIBRATED.copy)


class Described(NamedTuple):
    """A finished sketch, and what is known of its roads."""

    sketch: Sketch
    coverage: shapely.Geometry
    on_bridge: Flags
    # The columns for some chains of the sketch. `direction` is 1 or -1 for one-way along or against, 0 for two-way.
    columns: Callable[[Chains], dict[str, ArrayLike]]


class Witness(Protocol):
    """Evidence of how the roads are used."""

    def link(self, sketch: Sketch, on_boundary: Flags) -> Sketch:
        """Add the links that it knows of."""

    def describe(self, sketch: Sketch, on_boundary: Flags) -> Described:
        """Have the last word on the sketch."""


def find_roads(
    raster: ProbabilityRaster, settings: Settings, workers: int, witness: Witness | None = None
) -> tuple[Sketch, Boundary]:
    """Thin, tidy and repair."""
    pixel_size_m, tidying = raster.grid.pixel_size_m, settings.tidying
    sketch, coverage = trace_skeleton(raster, settings.threshold, workers, settings.thinning)
    boundary = Boundary(coverage, pixel_size_m)
    # One step at a time, so that only two sketches are ever held.
    sketch = tidy.prune_spurs(sketch, tidying.min_stub_m)
    sketch = tidy.drop_small_loops(sketch, tidying)
    sketch = tidy.prune_spurs(sketch, tidying.min_stub_m)
    sketch = tidy.drop_rungs(sketch, tidying)
    sketch = tidy.smooth(sketch, tidying.smoothing_passes)
    sketch = boundary.finish_ends(sketch)
    sketch = tidy.drop_weak_fragments(sketch, tidying)
    if settings.repair:
        on_boundary = boundary.ends_on(sketch)
        sketch = bridge_gaps(sketch, lambda xy: raster.sample(xy / pixel_size_m, workers), on_boundary, settings.repair)
    sketch = tidy.prune_spurs(sketch, tidying.min_branch_m)
    if witness and settings.repair:
        sketch = witness.link(sketch, boundary.ends_on(sketch))
    sketch = tidy.drop_weak_branches(sketch, tidying)
    sketch = tidy.prune_spurs(sketch, tidying.min_branch_m)
    sketch = merge_junctions(sketch, settings.junctions)
    sketch = tidy.drop_small_loops(sketch, tidying)
    sketch = place_junctions(sketch, settings.junctions)
    sketch = tidy.drop_specks(sketch, boundary.ends_on(sketch), tidying)
    if raster.unrepaired:
        before, after = (one.sample(sketch.xy / pixel_size_m, workers) for one in (raster.unrepaired, raster))
        is_drawn = after > before
        probability = np.where(is_drawn, before, sketch.probability)
        sketch = replace(sketch, probability=probability, bridged=np.logical_or(*is_drawn[sketch.links.T]))
    return sketch, boundary


def build_network(
    raster: ProbabilityRaster, settings: Settings, crs: CRS | None, workers: int, witness: Witness | None = None
) -> RoadNetwork:
    """A raster's roads with their columns, in a CRS."""
    sketch, boundary = find_roads(raster, settings, workers, witness)
    if witness:
        described = witness.describe(sketch, boundary.ends_on(sketch))
        described = described._replace(coverage=_polygons(described.coverage.intersection(boundary.coverage)))
    else:
        unknown: dict[str, ArrayLike] = {"source": "imagery", "direction": np.nan}
        described = Described(sketch, boundary.coverage, np.zeros(len(sketch.links), bool), lambda _: dict(unknown))
    del sketch
    return _as_network(described, boundary, raster, settings, crs, workers)


def _polygons(shape: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(shape)
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _as_network(
    described: Described,
    boundary: Boundary,
    raster: ProbabilityRaster,
    settings: Settings,
    crs: CRS | None,
    workers: int,
) -> RoadNetwork:
    sketch, coverage, grid = described.sketch, described.coverage, raster.grid
    near_x = float(reproject(np.array([[grid.transform.c, grid.transform.f]]), grid.crs, crs)[0, 0])

    def to_crs(xy: Points) -> Points:
        return reproject(apply_affine(grid.transform, xy / grid.pixel_size_m), grid.crs, crs, near_x=near_x)

    # Edges are also cut where a bridged stretch or a bridge starts, so that each has one source and one level.
    chains = trace_chains(sketch.xy, sketch.links, sketch.stops_between(sketch.bridged, described.on_bridge))
    columns = described.columns(chains)
    direction = np.broadcast_to(columns.pop("direction"), len(chains))
    lines = shapely.simplify(chains.lines(), SIMPLIFY_M)
    lines[direction < 0] = shapely.reverse(lines[direction < 0])
    vertices, ends = np.unique(np.where(direction[:, None] < 0, chains.ends[:, ::-1], chains.ends), return_inverse=True)
    degree, on_boundary = sketch.degree[vertices], boundary.ends_on(sketch)
    kinds = np.select([degree > 2, degree == 2, on_boundary[vertices]], ["junction", "joint", "boundary"], "dead_end")
    bridged = np.bincount(chains.of_link, sketch.bridged, len(chains)) > 0
    return RoadNetwork.from_lines(
        shapely.transform(lines, to_crs),
        ends.reshape(-1, 2),
        kinds,
        gpd.GeoSeries(
            [] if coverage.is_empty else shapely.transform([coverage.segmentize(COVERAGE_SIDE_M)], to_crs), crs=crs
        ),
        confidence=confidence(evidence(sketch, chains, on_boundary), settings.calibration).round(3),
        width_m=np.where(bridged, np.nan, raster.widths.along(chains, workers) if raster.widths else np.nan),
        source=np.where(bridged, "bridged", columns.pop("source")),
        oneway=np.abs(direction),
        **columns,
    )
