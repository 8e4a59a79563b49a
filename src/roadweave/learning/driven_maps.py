"""Real traces with the map that they drove on, which teach mapping from traces where there is no imagery."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from roadweave.geo.crs import to_grid_px
from roadweave.geo.grid import Points, apply_affine
from roadweave.network.road_network import RoadNetwork
from roadweave.network.roads import Roads
from roadweave.simulation.streets import VERTEX_SPACING_M
from roadweave.traces.fixes import Fixes
from roadweave.traces.passes import find_passes
from roadweave.traces.placing import TraceGround
from roadweave.traces.testimony import MATCHED_SPACING_M
from roadweave.work import usable_cores

Segments = NDArray[np.float64]


@dataclass(frozen=True)
class DrivenMap:
    """Fixes and roads in one grid's metres, and the stretches that each trip was matched to."""

    fixes: Fixes
    roads: Roads
    passes: pd.DataFrame

    @classmethod
    def of(cls, ground: TraceGround, network: RoadNetwork) -> "DrivenMap":
        """Match a cluster of traces to a map."""
        grid = ground.grid
        chains = Roads.of(network, grid.crs, shapely.box(*_bounds(ground))).chains
        xy = to_grid_px(chains.xy, grid.crs, grid) * grid.pixel_size_m
        roads = Roads(replace(chains, xy=xy))
        return cls(ground.fixes, roads, find_passes(roads, ground.fixes.merged(MATCHED_SPACING_M), usable_cores()))

    def spot(self, rng: np.random.Generator) -> Points:
        """A place on a driven road; quiet roads are as likely as busy ones."""
        return np.asarray(self.roads.chains.xy[self.roads.chains.ends[rng.choice(self.passes.edge.unique()), 0]])

    def driven(self, trips: NDArray[np.int32], centre: Points, reach_m: float) -> Segments:
        """The ends of short pieces of the roads that some trips drove near a place."""
        stretches = self.passes[self.passes.trip.isin(trips)].groupby("edge").agg({"low_m": "min", "high_m": "max"})
        pieces = np.zeros(len(self.roads.length_m), int)
        pieces[stretches.index] = np.ceil(self.roads.length_m[stretches.index] / VERTEX_SPACING_M)
        places = self.roads.middles(pieces)
        low_m, high_m = stretches.loc[places.edge].to_numpy().T
        places = places.take((places.along_m >= low_m) & (places.along_m <= high_m))
        places = places.take(np.abs(self.roads.xy(places) - centre).max(1) < reach_m)
        ends = (places._replace(along_m=places.along_m + side * VERTEX_SPACING_M / 2) for side in (-1, 1))
        return np.stack([self.roads.xy(end) for end in ends], axis=1)

    def segments(self, centre: Points, reach_m: float) -> Segments:
        """The ends of every straight piece of road near a place."""
        chains = self.roads.chains
        inner = np.flatnonzero(chains.owner[:-1] == chains.owner[1:])
        ends = chains.points[np.c_[inner, inner + 1]]
        return np.asarray(ends[(np.abs(ends - centre).max(2) < reach_m).any(1)])


def _bounds(ground: TraceGround) -> NDArray[np.float64]:
    corners = apply_affine(ground.grid.transform, np.reshape(ground.wanted.bounds, (2, 2)))
    return np.r_[corners.min(0), corners.max(0)]
