"""Road lines as a map gives them, and the network that they make."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS

from roadweave.geo.grid import Points
from roadweave.network.road_network import RoadNetwork
from roadweave.network.sketch import Indexes, trace_chains


@dataclass(frozen=True)
class Ways:
    """Straight segments between numbered vertices. Ways join only where they use the same vertex."""

    xy: Points
    crs: CRS | None
    # Each segment's two vertices in the direction of drawing, and its row in `tags`.
    segments: Indexes
    way: Indexes
    # `map_id`, `bridge`, and `flow`: 1 if one-way as drawn, -1 if against, 0 if two-way, NaN if unknown.
    tags: pd.DataFrame

    def to_network(self) -> RoadNetwork:
        """An edge for each part of a way between junctions. A segment that is drawn twice counts once."""
        real = self.segments[:, 0] != self.segments[:, 1]
        segments, way = self.segments[real], self.way[real]
        upward = np.where(segments[:, 0] < segments[:, 1], 1, -1)
        links = np.sort(segments, axis=1).astype(np.int64)
        keys, first, twin = np.unique(links @ (len(self.xy), 1), return_index=True, return_inverse=True)
        # Two one-way lines in opposite directions are one two-way street.
        flows = pd.Series(self.tags.flow.to_numpy(float)[way] * upward).groupby(twin).agg(["min", "max"]).to_numpy()
        flow = np.where(flows[:, 0] < flows[:, 1], 0, flows[:, 0])
        links, way = links[first], way[first]
        at = links.ravel()
        kind_of_link = (way * 2 + (flow == 0)).repeat(2)
        one_kind = np.zeros(len(self.xy), np.int64)
        one_kind[at] = kind_of_link
        stops = np.bincount(at, minlength=len(self.xy)) != 2
        stops[at[one_kind[at] != kind_of_link]] = True
        chains = trace_chains(self.xy, links, stops)
        opening = chains.vertices[chains.offsets[:-1, None] + (0, 1)].astype(np.int64)
        link = np.searchsorted(keys, np.sort(opening, axis=1) @ (len(self.xy), 1))
        against = flow[link] * np.where(opening[:, 0] < opening[:, 1], 1, -1) < 0
        lines = gpd.GeoSeries(chains.lines(), dtype="geometry")
        tags = self.tags.iloc[way[link]].reset_index(drop=True)
        return RoadNetwork.from_joined_lines(
            lines.mask(against, lines.reverse()).to_numpy(),
            np.where(against[:, None], chains.ends[:, ::-1], chains.ends),
            self.crs,
            source=np.full(len(chains), "map"),
            oneway=pd.Series(flow[link] != 0, dtype="boolean").mask(np.isnan(flow[link])),
            bridge=tags.bridge,
            map_id=tags.map_id,
        )
