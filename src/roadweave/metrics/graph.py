"""Every graph metric for one pair of networks."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from roadweave.errors import InputError
from roadweave.geo.area import Area
from roadweave.geo.crs import metric_crs, reproject
from roadweave.metrics import apls
from roadweave.metrics.nearness import Cover, junction_share, vertex_share
from roadweave.metrics.results import GraphFigures, Score, harmonic_mean
from roadweave.metrics.topo import topo
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Roads
from roadweave.work import map_in_order, usable_cores

log = logging.getLogger(__name__)

MAX_LENGTH_KM = 200_000
# Extents that come this near each other overlap; a straight road's own extent has no width.
OVERLAP_M = 100


@dataclass(frozen=True)
class Comparison:
    """Two networks in one metric CRS."""

    predicted: Roads
    truth: Roads
    crs: CRS | None
    tile: shapely.Geometry | None

    @classmethod
    def of(cls, predicted: RoadNetwork, truth: RoadNetwork, names: tuple[str, str], area: Area | None) -> "Comparison":
        """Project and clip both, refusing what cannot be compared."""
        if truth.edges.empty:
            raise InputError(f"{names[1]} holds no road to score against; check that the truth is the second file.")
        if (predicted.crs is None) != (truth.crs is None) and not predicted.edges.empty:
            raise InputError(
                f"{names[truth.crs is None]} has no CRS, but {names[truth.crs is not None]} has; assign one."
            )
        for network, name in zip((predicted, truth), names, strict=True):
            if network.length_km > MAX_LENGTH_KM:
                raise InputError(f"{name} has over {MAX_LENGTH_KM:,} km of road, the limit; cut out the part you need.")
        crs = metric_crs(shapely.get_coordinates(truth.edges.geometry.to_numpy()), truth.crs, names[1])
        extent = _extent(truth, crs)
        if not predicted.edges.empty and not extent.dwithin(_extent(predicted, crs), OVERLAP_M):
            raise InputError(
                f"{names[0]} and {names[1]} do not overlap; check their CRSs, and that longitude comes first."
            )
        if not area and not predicted.coverage.empty and _extent(predicted, crs).area < extent.area / 2:
            log.warning(
                "%s reaches far beyond the ground of %s, and counts as missed there; --area clips it.", *names[::-1]
            )
        # The frame is wide enough to keep any spurious road that the area holds.
        tile = area.within(extent.buffer(100_000, join_style="mitre"), crs, names[1]) if area else None
        comparison = cls(Roads.of(predicted, crs, tile), Roads.of(truth, crs, tile), crs, tile)
        if area and not len(comparison.truth.chains):
            raise InputError(f"{names[1]} has no road inside {area.name}; check that they overlap.")
        return comparison

    def score(self) -> Score:
        """Measure everything, in both directions."""
        found, real = self.predicted, self.truth
        if not len(found.chains):
            return Score(GraphFigures())
        tasks: list[Callable[[], Any]] = [
            lambda: topo(found, real),
            lambda: apls.spacenet(real, found),
            lambda: apls.spacenet(found, real),
            lambda: apls.sat2graph(real, found, self.tile),
            lambda: apls.sat2graph(found, real, self.tile),
        ]
        local, *paths = map_in_order(lambda task: task(), tasks, workers=usable_cores(), label="Scoring")
        spacenet_on_predicted, spacenet_on_truth, sat2graph_on_predicted, sat2graph_on_truth = (
            path.value for path in paths
        )
        figures = GraphFigures(
            apls_spacenet=_both_ways(spacenet_on_predicted, spacenet_on_truth, harmonic_mean),
            apls_spacenet_truth_to_predicted=spacenet_on_predicted,
            apls_spacenet_predicted_to_truth=spacenet_on_truth,
            apls_sat2graph=_both_ways(sat2graph_on_predicted, sat2graph_on_truth, lambda a, b: (a + b) / 2),
            apls_sat2graph_truth_to_predicted=sat2graph_on_predicted,
            apls_sat2graph_predicted_to_truth=sat2graph_on_truth,
            topo_precision=local.precision,
            topo_recall=local.recall,
            topo_f1=harmonic_mean(local.precision, local.recall),
            geometric_correctness=Cover.of(found, real).share,
            geometric_completeness=Cover.of(real, found).share,
            topological_correctness=junction_share(found, real),
            true_junctions_found=junction_share(real, found),
            vertex_precision=vertex_share(found, real),
            vertex_recall=vertex_share(real, found),
        )
        sampled = {"apls_spacenet": paths[:2], "apls_sat2graph": paths[2:], "topo": [local]}
        return Score(
            figures, sampled=tuple(name for name, parts in sampled.items() if any(part.sampled for part in parts))
        )

    def differences(self) -> RoadNetwork:
        """The prediction as matched and spurious stretches, and the truth's missed ones, in the column `match`."""
        found, real = Cover.of(self.predicted, self.truth), Cover.of(self.truth, self.predicted)
        groups = {
            "matched": found.stretches(near=True),
            "spurious": found.stretches(near=False),
            "missed": real.stretches(near=False),
        }
        lines = np.concatenate(list(groups.values()))
        match = np.repeat(list(groups), [len(group) for group in groups.values()])
        return RoadNetwork.from_joined_lines(lines, np.arange(2 * len(lines)).reshape(-1, 2), self.crs, match=match)


def _both_ways(
    onto_predicted: float | None, onto_truth: float | None, mean: Callable[[float, float], float]
) -> float | None:
    """A prediction too small to have a pair of its own scores 0 in that direction."""
    return None if onto_predicted is None else mean(onto_predicted, onto_truth or 0.0)


def _extent(network: RoadNetwork, crs: CRS | None) -> shapely.Geometry:
    """The box around a network and its observed ground; empty if they do not project."""
    xy = np.vstack([shapely.get_coordinates(part.to_numpy()) for part in (network.edges.geometry, network.coverage)])
    xy = reproject(xy, network.crs, crs)
    return shapely.box(*xy.min(0) - 1, *xy.max(0) + 1) if np.isfinite(xy).all() else shapely.Polygon()
