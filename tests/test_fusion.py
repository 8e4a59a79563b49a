"""The shipped model on simulated traces, alone and with the demo's town."""

import json
import shutil
import sqlite3

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from drawing import SOUTH, UTM, WEST, agreement, assert_routable, degrees, line, local, write_raster
from driving import START_S, both_ways, drive, edge_at, lon_lat
from pyproj import Transformer

import roadweave
from roadweave.simulation import town as simulated

ROUTES = [
    line((0, 300), (900, 300)),
    line((0, 300), (300, 300), (300, 700), (600, 700), (600, 300), (900, 300)),
    line((300, 0), (300, 300), (900, 300)),
]
STREETS = shapely.union_all(ROUTES)
TO_TOWN = Transformer.from_crs(4326, simulated.CRS, always_xy=True)


@pytest.fixture(scope="module")
def traces():
    return drive(both_ways(*ROUTES), repeat=8)


@pytest.fixture(scope="module")
def plain(traces):
    return roadweave.extract(gps=traces)


@pytest.fixture(scope="module")
def town_traces(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("town") / "traces.csv"
    town.write_traces(path)
    return pd.read_csv(path, skiprows=1)


def moved(frame, east_m, north_m):
    x, y = TO_TOWN.transform(frame.lon, frame.lat)
    lon, lat = TO_TOWN.transform(x + east_m, y + north_m, direction="INVERSE")
    return frame.assign(lon=lon, lat=lat)


def in_town(frame):
    """Traces drawn from the tests' corner, laid from the town's instead."""
    x, y = Transformer.from_crs(4326, UTM, always_xy=True).transform(frame.lon, frame.lat)
    lon, lat = TO_TOWN.transform(x - WEST + simulated.WEST, y - SOUTH + simulated.SOUTH, direction="INVERSE")
    return frame.assign(lon=lon, lat=lat)


def test_traces_alone_give_the_streets_in_their_utm_zone(plain):
    assert_routable(plain)
    assert (plain.crs, degrees(plain), set(plain.edges.source)) == (UTM, [1, 1, 1, 3, 4], {"gps"})
    assert agreement(local(plain.edges), STREETS, 5) > 0.95
    assert plain.coverage.union_all().covers(plain.edges.union_all())


@pytest.mark.parametrize(
    ("speed_m_s", "interval_s", "repeat"),
    [(1.3, 1, 4), (1.3, 20, 6), (30, 1, 4), (8, 30, 60), (2.5, 120, 250)],
    ids=["walkers at 1 s", "walkers at 20 s", "motorway", "30 s", "2 min"],
)
def test_any_pace_and_interval_gives_the_streets_and_no_jump(speed_m_s, interval_s, repeat):
    found = roadweave.extract(gps=drive(both_ways(*ROUTES), repeat=repeat, speed_m_s=speed_m_s, interval_s=interval_s))
    assert agreement(local(found.edges), STREETS, 8) > 0.95
    assert found.edges.speed_kph.median() == pytest.approx(3.6 * speed_m_s, rel=0.1)


def test_disorder_and_wild_fixes_change_nothing(traces, plain, command, tmp_path):
    wild = traces[:3].assign(time=START_S - np.arange(1, 4), lon=[0, 151.2, -69.05], lat=[0, -33.9, 42.0])
    pd.concat([wild, traces, traces[:50]]).sample(frac=1, random_state=0).to_csv(tmp_path / "a.csv")
    status, _, err = command("extract", "--gps", "a.csv", "-o", "roads.gpkg")
    found = roadweave.RoadNetwork.read("roads.gpkg")
    assert (status, found.crs, degrees(found)) == (0, UTM, degrees(plain))
    assert agreement(found.edges.union_all(), plain.edges.union_all(), 0.5) > 0.99
    assert "Fixes dropped: 1 at (0, 0), 1 far from the rest, 50 repeated, 1 impossibly fast." in err


def test_a_recurring_fault_is_no_second_place(traces):
    assert roadweave.extract(gps=traces.assign(lon=traces.lon * (traces.index % 40 != 7))).crs == UTM


def test_a_vehicle_id_alone_is_split_into_trips(traces, plain):
    found = roadweave.extract(gps=traces.drop(columns="trip_id").assign(vehicle_id=traces.time // 4000 % 3))
    assert edge_at(found, 450, 700).trips == edge_at(plain, 450, 700).trips == 16


def test_without_ids_each_trip_counts_as_a_vehicle(traces, plain):
    assert roadweave.extract(gps=traces[["time", "lon", "lat"]]).edges.equals(plain.edges)


def test_fixes_five_minutes_apart_give_the_streets_by_their_places_alone():
    found = roadweave.extract(gps=drive(both_ways(*ROUTES), repeat=300, speed_m_s=1.5, interval_s=300))
    assert agreement(local(found.edges), STREETS, 8) > 0.9
    assert found.edges[["trips", "speed_kph", "oneway"]].isna().all(axis=None)


def test_windows_and_workers_do_not_change_the_network(traces, plain):
    assert roadweave.extract(gps=traces, window_px=256, workers=1).edges.equals(plain.edges)


@pytest.mark.parametrize(("spread_m", "interval_s"), [(3, 1), (12, 10), (25, 60)])
def test_parked_vehicles_make_no_road(traces, spread_m, interval_s):
    xy = np.random.default_rng(0).normal((450, 420), spread_m, (6000, 2))
    vehicle, serial = np.divmod(np.arange(6000), 300)
    depot = pd.DataFrame({"vehicle_id": vehicle, "time": START_S + interval_s * serial} | lon_lat(xy))
    assert edge_at(roadweave.extract(gps=[traces, depot]), 450, 420, within_m=90) is None
    assert roadweave.extract(gps=depot).edges.empty


def test_two_places_and_the_antimeridian(traces, plain):
    fiji = traces.assign(lon=(traces.lon - traces.lon.mean()) % 360 - 180, lat=-traces.lat)
    found = roadweave.extract(gps=[traces, fiji.drop(columns="vehicle_id")])
    assert (fiji.lon.min() < -179, fiji.lon.max() > 179, found.crs, found.part_count) == (True, True, "EPSG:4326", 2)
    assert found.length_km == pytest.approx(2 * plain.length_km, rel=0.02)


def test_an_area_limits_traces(traces):
    area = gpd.GeoSeries([shapely.box(WEST + 100, SOUTH + 200, WEST + 450, SOUTH + 500)], crs=UTM)
    found = roadweave.extract(gps=traces, area=area)
    assert sorted(found.nodes.kind) == ["boundary"] * 4 + ["junction"]
    assert area[0].buffer(2).covers(found.coverage.union_all())


def test_outputs_hold_no_id_no_time_and_no_way_to_a_door(traces, command, tmp_path):
    home = drive(both_ways(line((0, 300), (750, 300), (750, 600))), repeat=5, seed=1).assign(vehicle_id="SECRET")
    pd.concat([traces, home]).to_csv(tmp_path / "SECRET_20240531.csv")
    words = "extract", "--gps", "SECRET_20240531.csv", "-o", "roads.gpkg", "--probability", "p.tif"
    for option, count, is_shown in ((), 1, False), (("--keep-private",), None, True):
        status, _, err = command(*words, *option)
        assert (status, "only one vehicle drove them: 1 " in err) == (0, bool(count))
        found, door = roadweave.RoadNetwork.read("roads.gpkg"), (WEST + 750, SOUTH + 550)
        with rasterio.open("p.tif") as file:
            shown = [np.isfinite(next(file.sample([door]))[0]), edge_at(found, 750, 550) is not None]
        assert [*shown, found.coverage.intersects(shapely.Point(door)).any()] == [is_shown] * 3
    with sqlite3.connect("roads.gpkg") as database:
        text = "".join(database.iterdump())
    assert not any(secret in text for secret in ("SECRET", "car0", "2024", str(START_S)[:6]))


def test_fusion_finds_the_lane_under_the_trees_and_keeps_the_rest(town, town_image, town_network, town_traces):
    found = roadweave.extract(town_image, gps=town_traces)
    assert_routable(found)
    assert town_network.edges.union_all().distance(town.hidden_lane.interpolate(0.5, normalized=True)) > 50
    assert agreement(found.edges[found.edges.source == "gps"].union_all(), town.hidden_lane, 5) > 0.9
    assert agreement(found.edges.union_all(), town.roads.union(town.hidden_lane), 4) > 0.98
    assert (found.part_count, found.coverage.area.sum()) == (1, pytest.approx(720**2))


def test_traces_erase_no_road_that_nobody_drove(town_image, town_network):
    found = roadweave.extract(town_image, gps=in_town(drive(both_ways(line((0, 360), (420, 360))), repeat=300)))
    assert degrees(found) == degrees(town_network)
    assert found.edges.groupby("source").length_m.sum()["both"] == pytest.approx(428, abs=15)
    assert set(found.edges.trips[found.edges.source == "imagery"]) == {0}


def test_traces_fill_a_hole_in_the_imagery(town, town_traces, tmp_path):
    mask = np.ones(town.rgb.shape[:2], bool)
    mask[900:1250, 700:1100] = False
    transform = rasterio.Affine(0.5, 0, simulated.WEST, 0, -0.5, simulated.SOUTH + 720)
    image = write_raster(
        tmp_path / "a.tif", town.rgb.transpose(2, 0, 1), transform=transform, crs=simulated.CRS, mask=mask
    )
    found = roadweave.extract(image, gps=town_traces)
    assert found.edges.distance(shapely.Point(simulated.WEST + 450, simulated.SOUTH + 150)).min() < 4
    assert found.part_count == 1


def test_a_small_offset_is_reported_and_corrected(town, town_image, town_traces, command):
    moved(town_traces, -12, 8).to_csv("a.csv")  # the demo's own offset is 3 m east and 2 m south
    _, _, err = command("extract", town_image, "--gps", "a.csv", "-o", "roads.gpkg")
    words = err[err.index("The traces lie") :].split()
    assert (float(words[3]), words[5], float(words[7]), words[9]) == pytest.approx((9, "west", 6, "north"), abs=0.8)
    found = roadweave.RoadNetwork.read("roads.gpkg")
    assert agreement(found.edges.union_all(), town.roads.union(town.hidden_lane), 4) > 0.98


def test_a_large_offset_is_an_error_until_it_is_allowed(town, town_image, town_traces):
    far = moved(town_traces, 197, -118)
    with pytest.raises(
        roadweave.InputError, match=r"lies (199|200)\.\d m east and (119|120)\.\d m south.*GCJ-02.*--max-shift 25[67]"
    ):
        roadweave.extract(town_image, gps=far)
    found = roadweave.extract(town_image, gps=far, max_shift_m=257)
    assert agreement(found.edges.union_all(), town.roads.union(town.hidden_lane), 4) > 0.98


def test_a_hidden_road_is_not_taken_for_a_visible_one_moved(town_image):
    lane = line((0, 60), (720, 60))
    found = roadweave.extract(town_image, gps=in_town(drive(both_ways(lane), repeat=40)))
    assert found.edges.distance(shapely.Point(simulated.WEST + 200, simulated.SOUTH + 60)).min() < 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.rename(columns={"lon": "lat", "lat": "lon"}), "longitude and latitude swapped"),
        (lambda frame: frame.assign(lon=-frame.lon), "western longitudes"),
        (lambda frame: frame.assign(lat=frame.lat + 1), r"111\.\d km away|110\.\d km away"),
        (lambda frame: frame.drop(columns="trip_id"), "mixes vehicles"),
    ],
)
def test_traces_that_cannot_be_fused_say_why(town_image, town_traces, change, cause):
    with pytest.raises(roadweave.InputError, match=cause):
        roadweave.extract(town_image, gps=change(town_traces))


def test_a_model_without_traces_still_maps_imagery_and_refuses_traces(town_image, town_network, traces, tmp_path):
    folder = shutil.copytree(roadweave.Model.open().folder, tmp_path / "model")
    manifest = json.loads((folder / "model.json").read_text("utf-8"))
    (folder / "model.json").write_text(
        json.dumps(manifest | {"trace_feature_version": None, "thresholds": {"road": 0.5}})
    )
    assert roadweave.extract(town_image, model=folder).edges.equals(town_network.edges)
    with pytest.raises(roadweave.InputError, match="trained on imagery alone"):
        roadweave.extract(gps=traces, model=folder)


def test_the_traces_are_never_overwritten(traces, tmp_path):
    traces.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(roadweave.OutputError, match="an input"):
        roadweave.extract(output=tmp_path / "a.parquet", gps=tmp_path, overwrite=True)


def test_every_sample_log_maps_or_says_why_not(data):
    refused = []
    for path in [*(data / "formats/gpx").iterdir(), *(data / "formats/loggers").iterdir()]:
        try:
            assert_routable(roadweave.extract(gps=path, keep_private=True))
        except roadweave.InputError:
            refused.append(path.name)
    # These hold only waypoints or a planned route.
    assert sorted(refused) == ["gpx_with_garmin_extension.gpx", "route.gpx", "unicode_with_bom.gpx"]
