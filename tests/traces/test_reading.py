import gzip
import json
import zipfile
from functools import reduce
from operator import xor

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from driving import START_S
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

import roadweave
from roadweave.traces.datums import from_bd09, from_gcj02
from roadweave.traces.files import find_files
from roadweave.traces.readers import delimited, tables
from roadweave.traces.reading import read_traces

# Two trips of one vehicle and one of another, in the south-west quarter of the Earth.
ROWS = pd.DataFrame(
    {
        "vehicle_id": ["007"] * 8 + ["7"] * 4,
        "trip_id": [1] * 4 + [2] * 4 + [1] * 4,
        "time": START_S + 15 * np.arange(12),
        "lon": (-58.38 - 0.00125 * np.arange(12)).round(6),
        "lat": (-34.6 - 0.0005 * np.arange(12)).round(6),
    }
)
TIMES = pd.to_datetime(ROWS.time, unit="s", utc=True)
XY = ROWS[["lon", "lat"]].to_numpy()
TRIPS = [rows for _, rows in ROWS.assign(iso=TIMES.dt.strftime("%FT%TZ")).groupby(["vehicle_id", "trip_id"])]


def read(source, columns=None, crs=None):
    return read_traces(find_files(source), columns, crs)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def assert_as_clean(source, columns=None, crs=None, *, times=ROWS.time, trips=3, vehicles=2):
    fixes, _ = read(source, columns, crs)
    fixes = fixes.take(np.argsort(-fixes.xy[:, 0]))
    np.testing.assert_allclose(fixes.xy, XY, atol=2e-6, rtol=0)
    np.testing.assert_allclose(fixes.time_s, times, atol=0.02, rtol=0)
    assert (len(set(fixes.trip)), len(set(fixes.vehicle))) == (trips, vehicles)


def csv(frame=ROWS, **options):
    return frame.to_csv(index=False, **options)


def dms(value, letters):
    seconds = round(abs(value) * 3600, 3)
    return f"{seconds // 3600:.0f}°{seconds // 60 % 60:.0f}'{seconds % 60:.3f}\"{letters[int(value < 0)]}"


TEXTS = {
    "plain": csv(),
    "tabs": csv(sep="\t"),
    "spaces": csv(sep=" "),
    "bars": csv(sep="|"),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "byte-order mark and CRLF": "\ufeff" + csv(lineterminator="\r\n"),
    "title": "Fleet report, May\n\nsep=,\n" + csv(),
    "padded title": "Fleet report,,,,\n,,,,\n" + csv(),
    "empty rows": csv().replace("\n7,", "\n\n,,,,\n7,") + ",,,,\n",
    "spaces after commas": csv().replace(",", ", "),
    "names": csv(header=["Taxi ID", "TripID", "GPS Time", "Longitude (deg)", " LATITUDE "]),
    "an id that repeats": csv(ROWS.rename(columns={"vehicle_id": "id", "trip_id": "x1"}).assign(id=[1] * 8 + [2] * 4)),
    "letters after": csv(ROWS.assign(lon=(-ROWS.lon).astype(str) + "W", lat=(-ROWS.lat).astype(str) + " S")),
    "letters in columns": csv(ROWS.assign(lon=-ROWS.lon, lat=-ROWS.lat, **{"N/S": "S", "E/W": "W"})),
    "minutes and seconds": csv(ROWS.assign(lon=[dms(x, "EW") for x in XY[:, 0]], lat=[dms(y, "NS") for y in XY[:, 1]])),
    "minus sign": csv().replace("-", "\u2212"),
    "wkt": csv(ROWS.drop(columns=["lon", "lat"]).assign(WKT=shapely.to_wkt(shapely.points(XY)))),
    "a note over two lines": csv(ROWS.assign(note="stopped,\nwent on")),
    "a Latin-1 note": csv(ROWS.assign(note="Peñón")).encode("latin-1"),
    "empty last cells left out": csv(ROWS.assign(note=["x"] * 9 + [""] * 3)).replace(",\n", "\n"),
    "a Latin-1 footer": (csv() + "Año 2024\n").encode("latin-1"),
    "cells padded with zero bytes": csv().replace("\n7,", "\n7\0\0,"),
    "a stray inch mark": csv(ROWS.assign(note="x")).replace("x\n", '5" screen\n', 1),
    "a header with a trailing comma": csv().replace("lat\n", "lat,\n"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it(tmp_path, form):
    assert_as_clean(write(tmp_path / "a.csv", TEXTS[form]), trips=2 if form == "an id that repeats" else 3)


TIME_FORMS = {
    "ISO": {"time": TIMES.dt.strftime("%FT%TZ")},
    "no zone": {"time": TIMES.dt.strftime("%F %T")},
    "hour zone": {"time": (TIMES + pd.Timedelta("1h")).dt.strftime("%F %T.000000+01")},
    "mixed zones": {"time": [str(time.tz_convert(f"Etc/GMT+{index}")) for index, time in enumerate(TIMES)]},
    "zone by name": {"time": TIMES.dt.strftime("%F %T UTC")},
    "zone after slashes": {"time": (TIMES - pd.Timedelta("3.5h")).dt.strftime("%Y/%m/%d %T -03:30")},
    "ms": {"time": ROWS.time * 10**3},
    "µs": {"time": ROWS.time * 10**6},
    "ns": {"time": ROWS.time * 10**9},
    "compact": {"time": TIMES.dt.strftime("%Y%m%d%H%M%S")},
    "day first": {"time": TIMES.dt.strftime("%d.%m.%Y %T")},
    "month first": {"time": TIMES.dt.strftime("%m/%d/%y %I:%M:%S %p")},
    "month by name": {"time": TIMES.dt.strftime("%d %b %Y %T")},
    "spreadsheet days": {"time": ROWS.time / 86_400 + 25_569},
    "date and time": {"date": TIMES.dt.strftime("%Y/%m/%d"), "time": TIMES.dt.strftime("%T")},
    "compact date and time": {"date": TIMES.dt.strftime("%Y%m%d"), "time": TIMES.dt.strftime("%H%M%S")},
    "a date beside a full time": {"date": TIMES.dt.strftime("%F"), "time": TIMES.dt.strftime("%F %T")},
}


@pytest.mark.parametrize("form", TIME_FORMS)
def test_times(tmp_path, form):
    path = write(tmp_path / "a.csv", csv(ROWS.assign(**TIME_FORMS[form])))
    assert_as_clean(path)
    assert "from 2024-05-31 14:30:00 to 2024-05-31 14:32:45" in read(path)[1].describe()[0]


def test_times_of_day_run_on_past_midnight(tmp_path):
    clock_s = 86_000 + 10 * np.arange(80)
    frame = pd.DataFrame({"time": clock_s % 86_400, "lon": 10 + clock_s * 1e-5, "lat": 50})
    assert read(write(tmp_path / "a.csv", csv(frame)))[0].time_s.tolist() == clock_s.tolist()


def test_a_date_that_reads_two_ways_keeps_a_trip_over_midnight_whole(tmp_path):
    for before, after in (("01/02", "02/02"), ("02/01", "02/02")):
        text = f"time,lon,lat\n{before}/2024 23:59:55,10,50\n{after}/2024 00:00:05,10.001,50\n"
        assert np.diff(read(write(tmp_path / "a.csv", text))[0].time_s) == [10]


def test_no_times_and_frozen_times_leave_geometry(tmp_path):
    for frame in (ROWS.drop(columns="time"), ROWS.assign(time=START_S), ROWS.assign(time="")):
        assert_as_clean(write(tmp_path / "a.csv", csv(frame)), times=np.nan)


def test_tables_and_vector_files(tmp_path):
    timed = ROWS.assign(time=TIMES)
    points = gpd.GeoDataFrame(timed.drop(columns=["lon", "lat"]), geometry=shapely.points(XY), crs=4326).to_crs(32721)
    timed.astype({"vehicle_id": "category"}).to_parquet(tmp_path / "plain.parquet")
    points.to_parquet(tmp_path / "geo.parquet")
    write(tmp_path / "a.csv.gz", gzip.compress(csv().encode()))
    for name in ("a.gpkg", "a.geojson", "a.fgb"):
        points.to_file(tmp_path / name)
    for source in (*tmp_path.iterdir(), timed, points, points.set_index("time"), ROWS.astype(object)):
        assert_as_clean(source)


def test_lines_are_trips_without_times(tmp_path):
    lines = [shapely.LineString(trip[["lon", "lat"]]) for trip in TRIPS]
    gpd.GeoDataFrame({"time": TIMES[:3]}, geometry=lines, crs=4326).to_file(tmp_path / "a.gpkg")
    assert_as_clean(tmp_path / "a.gpkg", times=np.nan, vehicles=3)


def test_a_folder_is_searched_deeply_and_vehicles_hold_across_its_files(tmp_path, town_network):
    write(tmp_path / "may/31.csv", csv(ROWS[:4]))
    ROWS[4:].to_parquet(tmp_path / "rest.parquet")
    for name in ("README.txt", "._31.csv", "photo.jpg", "__MACOSX/31.csv"):
        write(tmp_path / name, "not traces")
    town_network.write(tmp_path / "roads.geojson")
    assert_as_clean([tmp_path, tmp_path / "rest.parquet"])


def test_gpx_and_kml(tmp_path):
    def each(template, rows):
        return "".join(template.format(**row) for row in rows.to_dict("records"))

    point = '<trkpt lat="{lat}" lon="{lon}"><ele>25</ele><time>{iso}</time></trkpt>'
    tracks = "".join(f"<trk><trkseg>{each(point, trip)}</trkseg></trk>" for trip in TRIPS)
    gpx = write(tmp_path / "a.gpx", f'<?xml version="1.0"?><gpx version="1.1"><wpt lat="5" lon="5"/>{tracks}</gpx>')
    marks = "".join(
        f"<Placemark><gx:Track>{each('<when>{iso}</when>', trip)}{each('<gx:coord>{lon} {lat} 25</gx:coord>', trip)}"
        f"</gx:Track><LineString><coordinates>{each('{lon},{lat} ', trip)}</coordinates></LineString></Placemark>"
        for trip in TRIPS
    )
    kml = write(tmp_path / "a.kml", f'<kml xmlns="urn:kml" xmlns:gx="urn:gx"><Document>{marks}</Document></kml>')
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("icon.png", "")
        archive.write(kml, "doc.kml")
    for path in (gpx, kml, tmp_path / "a.kmz"):
        assert_as_clean(path, vehicles=3)
        assert set(read(path)[0].elevation_m) == {25}


def test_nmea_pairs_its_sentences_and_drops_corrupt_ones(tmp_path, monkeypatch):
    def sentence(body):
        return f"${body}*{reduce(xor, body.encode()):02X}\r\n"

    text = ""
    for time, (lon, lat) in zip(TIMES, -XY, strict=True):
        place = f"{lat // 1:02.0f}{lat % 1 * 60:08.5f},S,{lon // 1:03.0f}{lon % 1 * 60:08.5f},W"
        text += sentence(f"GNGGA,{time:%H%M%S}.00,{place},1,08,0.9,25.0,M,,M,,")
        text += sentence(f"GNRMC,{time:%H%M%S}.00,A,{place},10,90,{time:%d%m%y},,")
    text += sentence("GNRMC,150000.00,V,3400.0,S,05800.0,W,,,310524,,") + "$GNRMC,150001.00,A,3400.0,S,05800.0,W,,,,*00"
    path = write(tmp_path / "log", text)
    assert_as_clean(path, trips=1, vehicles=1)
    assert read(path)[1].counts["unreadable"] == 2
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 500)
    assert np.unique(read(path)[0].time_s).tolist() == ROWS.time.tolist()


def test_published_layouts(tmp_path):
    local = (TIMES + pd.Timedelta("1h")).dt.strftime("%F %T.0+01")
    lines = [f"{id};{time};POINT({lat} {lon})" for id, time, (lon, lat) in zip(ROWS.vehicle_id, local, XY, strict=True)]
    rome = write(tmp_path / "rome.txt", "\n".join(lines))
    assert_as_clean(rome, {"vehicle": 1, "time": 2, "latlon": 3}, trips=2)
    with pytest.raises(roadweave.InputError, match=r"rome\.txt has no columns named like lon and lat.*latlon=3"):
        read(rome)
    polylines = [(trip.vehicle_id.iloc[0], trip.time.min(), json.dumps(XY[trip.index].tolist())) for trip in TRIPS]
    porto = pd.DataFrame([*polylines, ("7", START_S, "[]")], columns=["TAXI_ID", "TIMESTAMP", "POLYLINE"])
    assert_as_clean(write(tmp_path / "porto.csv", csv(porto)))
    for number, trip in enumerate(TRIPS):
        rows = "".join(f"{r.lat},{r.lon},0,80,45443.6,{r.iso[:10]},{r.iso[11:19]}\n" for r in trip.itertuples())
        write(tmp_path / f"Data/{trip.vehicle_id.iloc[0]}/Trajectory/{number}.plt", "Geolife\n" * 6 + rows)
    assert_as_clean(tmp_path / "Data")


def test_projected_and_shifted_coordinates_are_converted_only_when_declared(tmp_path):
    x, y = Transformer.from_crs(4326, 3857, always_xy=True).transform(*XY.T)
    path = write(tmp_path / "a.csv", csv(ROWS.drop(columns=["lon", "lat"]).assign(x=x, y=y)))
    assert_as_clean(path, crs="EPSG:3857")
    with pytest.raises(roadweave.InputError, match="not degrees; give their CRS with --gps-crs"):
        read(path)
    beijing = pd.DataFrame({"lon": [116.404], "lat": [39.915]})
    assert read(beijing)[0].xy.tolist() == [[116.404, 39.915]]
    assert read(beijing, crs="gcj-02")[0].xy[0] == pytest.approx([116.397756, 39.913596], abs=2e-5)


def test_datums_agree_with_other_converters():
    """The figures are the coordtransform library's."""
    assert from_gcj02(np.array([[116.41024449916938, 39.91640428150164]]))[0] == pytest.approx(
        [116.404, 39.915], abs=1e-6
    )
    baidu, google = np.array([[116.404, 39.915]]), np.array([[116.39762729119315, 39.90865673957631]])
    assert from_bd09(baidu) == pytest.approx(from_gcj02(google), abs=1e-7)
    assert from_gcj02(np.array([[2.35, 48.85]])).tolist() == [[2.35, 48.85]]


def test_faulty_rows_are_counted_by_reason(tmp_path):
    bad = "7,1,1,0.0,0.0\n7,1,2,0.0003,-0.02\n7,1,3,n/a,\n7,1,4,-58,-934\n7,1,,-58,-34\n7,1"
    path = write(tmp_path / "a.csv", csv() + bad)
    assert_as_clean(path)
    assert read(path)[1].describe()[1] == "Fixes dropped: 2 unreadable, 2 at (0, 0), 1 out of range, 1 without a time."


@pytest.mark.parametrize(
    ("name", "text", "columns", "cause"),
    [
        ("a.csv", "", None, "is empty"),
        ("a.csv", "lon,lat\n", None, "no usable GPS fix"),
        ("a.csv", csv().encode("utf-16"), None, "not UTF-8"),
        ("a.csv", csv(ROWS.assign(lon=39.9, lat=116.4)), None, "swap"),
        ("a.csv", csv(ROWS.assign(time="noonish")), None, "times that cannot be read, such as 'noonish'"),
        ("a.csv", csv(header=["a", "b", "lat", "lon", "lat"]), None, "two columns named 'lat'"),
        ("a.csv", csv(), {"lon": "east"}, "no column 'east'"),
        ("a.csv", csv(), {"speed": 3}, "cannot be 'speed'"),
        ("a.csv", csv().replace("\n7,", '\n"7,', 1), None, "quotation mark"),
        ("a.csv.gz", gzip.compress(csv().encode())[:-20], None, "cut short"),
        ("a.parquet", "PAR1", None, "cut short"),
        ("a.kml", "<kml><Placemark>", None, "cut short"),
        (
            "a.gpx",
            '<?xml version="1.0"?><gpx version="1.1"><trk><trkseg><trkpt lat="5" lon="5"/><tr',
            None,
            "cut short",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "," not in value else "",
)
def test_refusals_name_the_cause(tmp_path, name, text, columns, cause):
    with pytest.raises(roadweave.InputError, match=cause):
        read(write(tmp_path / name, text), columns)


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FIXES", 11)
    with pytest.raises(roadweave.InputError, match="over 11, the limit"):
        read(ROWS)
    monkeypatch.setattr(delimited, "MAX_TEXT_BYTES", 20_000)
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 1000)
    with pytest.raises(roadweave.InputError, match="of text, the limit"):
        read(write(tmp_path / "a.csv.gz", gzip.compress(b"lon,lat\n10,50\n" + b"\n" * 10**6)))


@given(
    st.lists(st.tuples(st.integers(0, 3), st.floats(2, 179), st.floats(-89, -2)), min_size=1, max_size=60),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.integers(80, 2000),
)
def test_any_table_reads_back_whatever_the_size_of_a_batch(tmp_path, monkeypatch, rows, marks, block_bytes):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", block_bytes)
    frame = pd.DataFrame(rows, columns=["vehicle", "lon", "lat"])
    fixes, _ = read(write(tmp_path / "a.csv", csv(frame, sep=marks[0], decimal=marks[1])))
    assert fixes.xy.tolist() == frame[["lon", "lat"]].to_numpy().tolist()
    assert pd.factorize(fixes.vehicle)[0].tolist() == pd.factorize(frame.vehicle)[0].tolist()


@given(st.sampled_from(["csv", "nmea", "plt", "kml"]), st.integers(0, 400), st.binary(max_size=8))
def test_damage_gives_fixes_on_earth_or_a_message(tmp_path, suffix, at, noise):
    text = csv(ROWS.assign(time=TIMES)).encode()
    try:
        fixes, ledger = read(write(tmp_path / f"a.{suffix}", text[:at] + noise + text[at + 3 :]))
    except roadweave.InputError as error:
        assert f"a.{suffix}" in str(error)
    else:
        assert (np.abs(fixes.xy) <= (360, 90)).all()
        assert ledger.counts.total() - ledger.counts["read"] == ledger.counts["read"] - len(fixes)


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("formats/loggers/24173415.CSV", 742, (-125.7648551, 49.0733336)),
        ("formats/loggers/iblue747.csv", 747, (12.413179, 51.31177)),
        ("formats/loggers/mtk_logger_m241.csv", 1199, (12.679832, 41.805592)),
        ("formats/loggers/nmea", 154, (-88 - 7.3033 / 60, 42 + 31.8291 / 60)),
        ("formats/loggers/ublox-neo-m9n-nmea.log", 61, (-122 - 37.61382 / 60, 38 + 6.62964 / 60)),
        ("formats/loggers/google_ext.kml", 451, (-97.8586, 30.244696)),
        ("formats/gpx/korita-zbevnica.gpx", 871, (14.144491, 45.3806)),
        ("gps/porto/trips.csv", 47_328, (-8.618643, 41.141412)),
    ],
)
def test_real_files(data, name, count, first):
    fixes, _ = read(data / name)
    assert (len(fixes), fixes.xy[0].tolist()) == (count, pytest.approx(first, abs=1e-6))
