"""What a map shows, placed on its frame."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from roadweave.geo.grid import Points
from roadweave.network.road_network import RoadNetwork
from roadweave.network.sketch import Indexes
from roadweave.viewer.frame import Frame
from roadweave.viewer.themes import Theme, themes_of

# A page gets passed around, so nothing but these leaves the result: no column that a user added.
EDGE_FIELDS = [
    *("id", "status", "reason", "status_confidence", "repair_rank", "change", "rank", "detour_saved_m", "length_m"),
    *("confidence", "source", "width_m", "oneway", "speed_kph", "trips", "bridge", "map_id"),
]
PLACE_FIELDS = ["access", "before_m", "after_best_m", "after_worst_m", "far_from_road", "repair_rank"]
REPAIR_FIELDS = ["rank", "length_m", "places", "population"]


@dataclass(frozen=True)
class Content:
    """Edges with their vertices, and tables of places and repairs that have an `x` and a `y`."""

    title: str
    frame: Frame
    themes: list[Theme]
    edges: pd.DataFrame
    vertices: Points
    # Edge i has the vertices from offsets[i] up to offsets[i + 1].
    offsets: Indexes
    places: pd.DataFrame
    repairs: pd.DataFrame

    @classmethod
    def of(
        cls, title: str, network: RoadNetwork, places: gpd.GeoDataFrame | None, repairs: gpd.GeoDataFrame | None
    ) -> "Content":
        """From a result's tables."""
        lines = network.edges.geometry.to_numpy()
        frame = Frame.around(shapely.get_coordinates(np.r_[lines, network.coverage.to_numpy()]), network.crs)
        vertices = frame.place(shapely.get_coordinates(lines), network.crs)
        offsets = np.r_[0, np.cumsum(shapely.get_num_coordinates(lines))]
        edges = pd.DataFrame(network.edges[[name for name in EDGE_FIELDS if name in network.edges]])
        marks = []
        if places is not None:
            from roadweave.disaster.places import NAME_COLUMNS, labels_of  # its readers are slow to import

            places = places.assign(name=labels_of(places, NAME_COLUMNS))
        for table, fields in ((places, ["name", *PLACE_FIELDS]), (repairs, REPAIR_FIELDS)):
            if table is None:
                marks.append(pd.DataFrame(columns=[*fields, "x", "y"]))
                continue
            table = table[table.geometry.notna() & ~table.geometry.is_empty]
            x, y = frame.place(shapely.get_coordinates(table.representative_point().to_numpy()), table.crs).T
            marks.append(
                pd.DataFrame(table.reindex(columns=fields)).assign(x=x.round(1), y=y.round(1))[np.isfinite(x + y)]
            )
        return cls(title, frame, themes_of(network.edges), edges, vertices, offsets, *marks)
