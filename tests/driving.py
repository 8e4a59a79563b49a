"""Traces made by code that does not use the product's simulator."""

import numpy as np
import pandas as pd
import shapely
from drawing import SOUTH, UTM, WEST
from pyproj import Transformer

from roadweave.traces.fixes import Fixes

TO_DEGREES = Transformer.from_crs(UTM, 4326, always_xy=True)
START_S = 1_717_165_800  # 2024-05-31 14:30:00 UTC


def drive(routes, *, repeat=1, speed_m_s=10.0, interval_s=3.0, error_m=2.0, right_m=0.0, seed=0):
    """A trip, with a vehicle of its own, for each run along each line; lines are in metres from the corner."""
    rng, trips = np.random.default_rng(seed), []
    for route in list(routes) * repeat:
        route = route.offset_curve(-right_m) if right_m else route
        along_m = np.arange(rng.uniform(0, speed_m_s * interval_s), route.length, speed_m_s * interval_s)
        xy = shapely.get_coordinates(shapely.line_interpolate_point(route, along_m))
        xy += rng.normal(0, error_m, 2) + rng.normal(0, error_m / 2, xy.shape)
        number = f"{seed}-{len(trips)}"
        time_s = START_S + 4000 * len(trips) + interval_s * np.arange(len(xy))
        trips.append(pd.DataFrame({"trip_id": number, "vehicle_id": f"car{number}", "time": time_s} | lon_lat(xy)))
    return pd.concat(trips, ignore_index=True)


def lon_lat(xy):
    return dict(zip(("lon", "lat"), TO_DEGREES.transform(*(np.asarray(xy) + np.array([WEST, SOUTH])).T), strict=True))


def both_ways(*routes):
    return [*routes, *(route.reverse() for route in routes)]


def in_metres(frame):
    """As `Fixes`, in metres from the corner."""
    xy = np.column_stack(TO_DEGREES.transform(frame.lon, frame.lat, direction="INVERSE")) - (WEST, SOUTH)
    return Fixes.of(xy, frame.time.to_numpy(float), pd.factorize(frame.trip_id)[0])


def edge_at(network, x, y, within_m=12):
    """The nearest edge to a place, or None."""
    distance_m = network.edges.distance(shapely.Point(WEST + x, SOUTH + y))
    return network.edges.loc[distance_m.idxmin()] if len(distance_m) and distance_m.min() <= within_m else None
