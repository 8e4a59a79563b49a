"""Every form of demand gives the counts that a plain loop over the same trips gives."""

import gzip
import logging

import geopandas as gpd
import numpy as np
import openmatrix
import pandas as pd
import pytest
import shapely
from drawing import on_earth
from hypothesis import given
from hypothesis import strategies as st

import roadweave
from roadweave.land.demand.hours import when_named
from roadweave.land.demand.reading import find_demand, read_demand
from roadweave.land.zones import read_zones

IDS = [7, 8, 30]
ZONES = on_earth(*(shapely.box(x, 0, x + 1000, 1000) for x in (0, 1000, 2000)), zone_id=["007", "8", " 30"])
BOSTON = "America/New_York"


def read(source, zones=ZONES, **options):
    options = {"named": {}, "crs": None, "timezone": None, "weekend": ("sat", "sun")} | options
    return read_demand(find_demand(source), read_zones(zones, None), **options)


def counted(rows, ids=IDS, weekend=(5, 6)):
    counts = np.zeros((len(ids), 2, 2, 24))
    for row in rows.itertuples():
        for end, zone in enumerate((row.origin, row.destination)):
            if zone in ids:
                counts[ids.index(zone), int(row.time.weekday() in weekend), end, row.time.hour] += row.trips
    return counts


@pytest.fixture(scope="module")
def rows():
    """Across a change of the clocks."""
    rng = np.random.default_rng(0)
    time = pd.Timestamp("2024-10-28 03:00") + pd.to_timedelta(
        rng.integers(0, 9, 60) * 24 + rng.integers(0, 20, 60), "h"
    )
    ends = {"origin": rng.choice(IDS, 60), "destination": rng.choice(IDS, 60)}
    return pd.DataFrame({"time": time, **ends, "trips": rng.integers(1, 4, 60)})


def singles(rows, zones):
    centres = zones.representative_point().to_crs(4326).set_axis(zones.zone_id.astype(int))
    each = rows.loc[rows.index.repeat(rows.trips)].reset_index(drop=True)
    starts, ends = (shapely.get_coordinates(centres[each[end]].to_numpy()) for end in ("origin", "destination"))
    names = ["pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude"]
    return pd.DataFrame(np.c_[starts, ends], columns=names).assign(pickup_datetime=each.time + pd.Timedelta("10min"))


def totals(rows):
    keys = {"day_of_week": rows.time.dt.day_of_week, "hour": rows.time.dt.hour}
    sums = [
        rows.assign(**keys, zone_id=rows[end]).groupby(["zone_id", *keys]).trips.sum()
        for end in ("origin", "destination")
    ]
    return pd.concat(sums, axis=1, keys=["generated", "attracted"]).fillna(0).reset_index()


def matrices(rows, ids):
    for time, some in rows.groupby("time"):
        square = some.pivot_table("trips", "origin", "destination", "sum").reindex(index=ids, columns=ids)
        yield time, square.fillna(0)


def traces(rows, zones):
    trips = singles(rows, zones)
    utc = trips.pickup_datetime.dt.tz_localize(BOSTON).dt.tz_convert("UTC")
    epoch = (utc - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return pd.concat(
        pd.DataFrame(
            {
                "trip_id": trips.index,
                "time": epoch + late_s,
                "lon": trips[f"{end}_longitude"],
                "lat": trips[f"{end}_latitude"],
            }
        )
        for end, late_s in (("pickup", 0), ("dropoff", 1200))
    )


def write_form(form, rows, zones, folder):
    path, ids = folder / "demand.csv", zones.zone_id.astype(int).tolist()
    zoned = rows.time.dt.tz_localize(BOSTON)
    tables = {
        "rows": lambda: rows,
        "one row a trip": lambda: rows.loc[rows.index.repeat(rows.trips)].drop(columns="trips"),
        "padded ids": lambda: rows.assign(origin=rows.origin.map("{:03} ".format), destination=rows.destination * 1.0),
        "exponents": lambda: rows.assign(origin=rows.origin.map("{:e}".format)),
        "date and hour": lambda: rows.assign(Date=rows.time.dt.date, Hour=rows.time.dt.hour).drop(columns="time"),
        "day names": lambda: rows.assign(day=rows.time.dt.day_name(), time=rows.time.dt.strftime("%I %p")),
        "offsets": lambda: rows.assign(time=zoned),
        "utc": lambda: rows.assign(time=zoned.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
        "epochs": lambda: rows.assign(time=zoned.dt.as_unit("ms").astype("int64")),
        "singles": lambda: singles(rows, zones),
        "totals": lambda: totals(rows),
        "stacked": lambda: pd.concat(dict(matrices(rows, ids)), names=["time"]).reset_index(),
        "traces": lambda: traces(rows, zones),
    }
    if form in tables:
        tables[form]().to_csv(path, index=False)
    elif form == "parquet":
        rows.assign(time=zoned).astype({"origin": "category"}).to_parquet(path := folder / "demand.parquet")
    elif form == "spreadsheet":
        text = rows.assign(trips=rows.trips * 1.0).to_csv(
            sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M"
        )
        (path := folder / "demand.csv.gz").write_bytes(
            gzip.compress(f"\ufeffTrips;;;\n{text};;;\n \n;Total;;99\n".encode())
        )
    elif form == "matrices":
        for time, square in matrices(rows, ids):
            square.assign(Total=square.sum(axis=1)).rename_axis(None).to_csv(folder / f"od_{time:%Y-%m-%d_%H}.csv")
        return folder
    elif form == "omx":
        with openmatrix.open_file(str(path := folder / "demand.omx"), "w") as file:
            for time, square in matrices(rows, ids[::-1]):
                file[f"trips_{time:%Y%m%d_%H}00"] = square.to_numpy()
            file.create_mapping("taz", ids[::-1])
    return path


FORMS = ["singles", "totals", "matrices", "omx", "traces"]
SPELLINGS = ["rows", "one row a trip", "padded ids", "date and hour", "day names", "offsets", "utc", "epochs"]


@pytest.mark.parametrize("form", [*FORMS, *SPELLINGS, "exponents", "stacked", "parquet", "spreadsheet"])
def test_each_form_gives_the_same_counts(form, rows, tmp_path):
    assert np.array_equal(read(write_form(form, rows, ZONES, tmp_path), timezone=BOSTON), counted(rows))


def test_each_form_gives_the_same_map(city, districts, tmp_path_factory):
    rows = districts.trips()
    rows = rows[rows.time.dt.day.isin([6, 11])]
    expected = roadweave.landuse(**city | {"demand": rows}, method="pixelwise")
    assert set(np.unique(expected.codes)) == {1, 2, 3, 4, 5, 6}
    for form in FORMS:
        demand = write_form(form, rows, districts.zones, tmp_path_factory.mktemp(form))
        result = roadweave.landuse(**city | {"demand": demand}, method="pixelwise", timezone=BOSTON)
        assert np.array_equal(result.codes, expected.codes), form


@given(
    st.lists(st.tuples(st.integers(0, 400), *[st.sampled_from([*IDS, 99])] * 2, st.integers(1, 5)), max_size=30),
    st.randoms(),
)
def test_any_rows_in_any_order_are_counted(drawn, random):
    drawn = [*drawn, (0, 7, 8, 50), (5 * 24 + 1, 8, 7, 50)]
    random.shuffle(drawn)
    rows = pd.DataFrame(drawn, columns=["time", "origin", "destination", "trips"])
    rows["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.time, "h")
    assert np.array_equal(read(rows), counted(rows))


def test_the_weekend_may_be_other_days(rows):
    assert np.array_equal(read(rows, weekend=["Friday", "sat"]), counted(rows, weekend=(4, 5)))


@pytest.mark.parametrize("form", ["offsets", "utc", "epochs", "parquet", "traces"])
def test_an_instant_needs_the_local_zone(form, rows, tmp_path):
    with pytest.raises(roadweave.InputError, match="--timezone"):
        read(write_form(form, rows, ZONES, tmp_path))


def test_unknown_zones_are_counted_and_their_trips_keep_the_other_end(caplog):
    rows = pd.DataFrame({"hour": [7, 8], "from": [7, 99], "to": [8, 8], "count": [3, 5]})
    with caplog.at_level(logging.WARNING):
        trips = read(rows)
    assert trips[1, 0, 1, [7, 8]].tolist() == [3, 5]
    assert "5 starts and ends (31.2%) are in zones that The frame of zones lacks ('99')" in caplog.text


def test_a_trip_is_attracted_when_it_arrives():
    rows = pd.DataFrame(
        {"start_time": ["2024-05-03 23:50"], "end_time": "2024-05-04 00:10", "origin": 7, "destination": 8}
    )
    assert np.argwhere(read(rows)).tolist() == [[0, 0, 0, 23], [1, 1, 1, 0]]


def test_a_vehicles_day_is_cut_at_its_stays_and_not_at_lights_or_short_gaps():
    # It leaves the first zone at 8, waits two minutes, is silent for four, parks in the third, and is back by 18.
    minutes, x = [0, 2, 4, 5, 9, 10, 570, 580], [100, 600, 600, 900, 2300, 2900, 2900, 100]
    times = np.setdiff1d(np.arange(0, 580.1, 0.25), np.arange(5.25, 9, 0.25))
    places = on_earth(*((one, 500) for one in np.interp(times, minutes, x))).to_crs(4326)
    fixes = gpd.GeoDataFrame(places).assign(
        vehicle="van", time=pd.Timestamp("2024-05-06 08:00") + pd.to_timedelta(times, "min")
    )
    trips = read(fixes)
    assert np.argwhere(trips).tolist() == [[0, 0, 0, 8], [0, 0, 1, 17], [2, 0, 0, 17], [2, 0, 1, 8]]
    assert trips.sum() == 4


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("od_07", (9, 7)),
        ("h0", (9, 0)),
        ("7-8", (9, 7)),
        ("od_2019_5pm", (9, 17)),
        ("sat_1700", (5, 17)),
        ("2024-05-31T07-00", (4, 7)),
        ("weekend_0700_0800", (8, 7)),
        ("d6_h09", (6, 9)),
        ("AM", None),
        ("run3_07", None),
    ],
)
def test_a_name_gives_the_day_and_hour_only_where_it_is_plain(name, expected):
    when = when_named(name)
    assert (when and (when.day[0], when.hour[0])) == expected


def test_thousands_marks_are_not_fractions(tmp_path):
    (path := tmp_path / "d.csv").write_text('zone,hour,generated,attracted\n7,1,"1,250",3\n7,2,12,"2,5"\n')
    assert read(path)[0, 0, :, 1:3].tolist() == [[1250, 12], [3, 2.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n", "no known form of demand"),
        ("origin,destination,trips\n7,8,1\n", "no column of times or hours"),
        ("date,origin,destination\n2024-05-01,7,8\n2024-05-02,7,8\n", "no trip with a time of day"),
        ("time,origin,destination\n2024-05-01,7,8\n2024-05-02,7,8\n", "all its trips in one hour"),
        ("hour,origin,destination\n1,7,60\n2,8,60\n", "only the starts"),
        ("hour,origin,destination\n1,50,60\n", "names no zone"),
        ("hour,origin,destination,trips\n1,7,8,-2\n", "negative"),
        ("hour,origin,destination,trips\n1,7,8,many\n", "'many', which is no number"),
        ("hour,origin,destination,trips\n1,7,8,1.250\n2,7,8,12\n", "thousands or a fraction"),
        ("zone_id,day_of_week,hour,generated,attracted\n7,7,1,1,1\n", "0 for Monday"),
        ("hour,start_lon,start_lat,end_lon,end_lat\n1,42.0,-69.0,42.0,-69.0\n", "swapped"),
        ("7,8,30\n1,2,3\n4,5,6\n7,8,9\n", "no known form of demand"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(text, message, tmp_path):
    (path := tmp_path / "demand.csv").write_text(text)
    with pytest.raises(roadweave.InputError, match=f"demand.csv.*{message}"):
        read(path)


def test_an_omx_file_of_trips_and_travel_times_is_not_summed(tmp_path):
    with openmatrix.open_file(str(tmp_path / "am_07.omx"), "w") as file:
        file["trips"], file["minutes"] = np.ones((2, 3, 3))
        file.create_mapping("taz", IDS)
    with pytest.raises(roadweave.InputError, match="for one hour"):
        read(tmp_path / "am_07.omx")


@pytest.mark.parametrize("named", [{}, {"time": "stamp"}])
def test_traces_with_cells_that_equal_zone_ids_are_no_matrix(named, rows, tmp_path):
    fixes = traces(rows, ZONES).assign(speed=7, heading=30).rename(columns=named)
    fixes.assign(trip_id="t" + fixes.trip_id.astype(str)).to_csv(path := tmp_path / "fleet.csv", index=False)
    assert np.array_equal(read(path, timezone=BOSTON, named=named), counted(rows))


def test_a_matrix_may_have_mostly_other_zones_and_points_in_its_name(tmp_path):
    ids = [1, 2, 3, 4, 7, 8]
    for hour in (7, 8):
        pd.DataFrame(hour, ids, ids).to_csv(tmp_path / f"od.2024.05.04.{hour:02}.csv")
    assert read(tmp_path)[0, 1, :, 7:9].tolist() == [[42, 48], [42, 48]]


def test_totals_may_call_the_ids_what_the_zones_do():
    zones = read_zones(ZONES.rename(columns={"zone_id": "Bezirk Nr"}), "bezirk nr")
    table = pd.DataFrame({"BEZIRK_NR": 8, "hour": [1, 2], "generated": 3, "attracted": 4})
    assert read_demand([table], zones, named={}, crs=None, timezone=None, weekend=["sun"])[1].sum() == 14
