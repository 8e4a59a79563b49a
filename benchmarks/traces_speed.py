"""Time traces from CSV to feature maps, and to a network: python benchmarks/traces_speed.py DATA.

DATA holds gps/chicago, gps/athens_large and scenes/san_francisco_potrero. The large fleet is simulated.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import print_table, time_python

CITY_M = 15_000
INTERVAL_S = 15


def write_fleet(path: Path, count: int) -> None:
    """Taxis on a street grid, with vehicle ids and ISO times, in order of time as a feed is."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    from roadweave.simulation.streets import street_grid
    from roadweave.simulation.traffic import Fleet, simulate

    rng = np.random.default_rng(0)
    fleet = Fleet(count // 30, 4000, hubs=100, calls=1, interval_s=INTERVAL_S, depots=5, max_fixes=count)
    fixes, _ = simulate(street_grid(CITY_M, rng), fleet, rng)
    vehicle, shift = np.divmod(fixes.trip[:count], 50)
    time_s = (1.7e9 + shift * 20_000 + vehicle + fixes.time_s[:count]).astype("datetime64[s]")
    lon, lat = ((12.4, 41.8) + fixes.xy[:count] / (83_000, 111_100)).round(6).T
    table = pa.table({"taxi_id": vehicle, "timestamp": time_s, "lon": lon, "lat": lat})
    pyarrow.csv.write_csv(table.sort_by("timestamp"), path)


def draw_maps(path: Path) -> None:
    """What `extract --gps` does before the network runs."""
    from roadweave.inference.model import Model
    from roadweave.network.scratch import DEFAULT_WINDOW_PX
    from roadweave.traces.feature_sets import feature_set_of
    from roadweave.traces.placing import lay_out_traces
    from roadweave.work import map_in_order, usable_cores

    model = Model.open()
    features = feature_set_of(model)
    (ground,), _ = lay_out_traces([path], None, None, model.manifest.pixel_size_m * features.scale_alone, None)
    maps = features.prepare(ground.fixes, ground.grid.pixel_size_m)
    windows = [window.grown(model.manifest.halo_px) for window in ground.windows(DEFAULT_WINDOW_PX)]
    if not sum(drawn.any() for drawn in map_in_order(maps.draw, windows, workers=usable_cores(), label="Drawing")):
        sys.exit("nothing was drawn")


def main(data: Path) -> None:
    """Print the table that docs/performance.md holds."""
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "roads.gpkg")

        def extract(*sources: object) -> tuple[float, float]:
            return time_python("-m", "roadweave", "extract", *sources, "-o", output, output=output, repeats=1)

        path = Path(scratch, "fleet.csv")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
            other.submit(write_fleet, path, 10**7).result()
        rows["10 million fixes, CSV to feature maps"] = time_python(__file__, path, "--draw", repeats=2)
        rows["Chicago, 118,000 fixes"] = extract("--gps", data / "gps/chicago/traces.csv")
        rows["Athens, 72,000 fixes over 150 km"] = extract("--gps", data / "gps/athens_large/traces.csv")
        scene = data / "scenes/san_francisco_potrero"
        rows["San Francisco, imagery alone"] = extract(scene / "image.tif")
        rows["with 35,000 simulated fixes"] = extract(scene / "image.tif", "--gps", scene / "traces_simulated.csv")
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draw", action="store_true", help="only draw the maps of DATA, a file of traces")
    arguments = parser.parse_args()
    (draw_maps if arguments.draw else main)(arguments.data)
