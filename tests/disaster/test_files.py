import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
from drawing import line, on_earth
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import roadweave
from roadweave import InputError, OutputError

# 69 W, 42 N is (0, -224) here, and a thousandth of a degree east is 83 m.
SCENE = {"roads": on_earth(line((-100, -224), (2000, -224))), "hazard": on_earth(box(400, -300, 430, 0))}
HUB = on_earth((0, -224))
CLEAN = "name,lon,lat,pop\nMühle,-68.998,42.0,1200\nTop,-68.99,42.0,35\n"


def assess(text, folder, output=None, encoding="utf-8", **options):
    (folder / "places.csv").write_bytes(text.encode(encoding))
    return roadweave.damage(output=output, places=folder / "places.csv", hubs=HUB, **SCENE, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Name;Latitude;Longitude;Pop\nMühle;42,0;-68,998;1 200\n;;;\nTop;42,0;-68,99;35\n",
        'Villages of the valley\n\nname,lon,lat,pop,\nMühle,68.998W,42.0N,"1,200",\n\nTop,68.99W,42.0N,35,\n',
        "name\tWKT\tpop\nMühle\tPOINT (-68.998 42)\t1200\nTop\tPOINT (-68.99 42)\t35.0\n",
        'name,latlon,pop\nMühle,"42.0, -68.998",1200\nTop,"42.0, -68.99",35\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    result = assess(text, tmp_path, population="pop")
    assert list(result.places.iloc[:, 0]) == ["Mühle", "Top"]
    assert list(result.places.before_m) == pytest.approx([165.7, 828.5], abs=0.2)
    assert list(result.repairs.population) == [35]
    moved = assess(text.replace("68.998", "68.991").replace("68,998", "68,991"), tmp_path, population="pop")
    assert list(moved.repairs.population) == [1235]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("name,where\nTop,here\n", {}, "named like lon"),
        ("", {}, "named like lon"),
        ("lon,lat\n", {}, "holds 0 places"),
        ("lon,lat\neast,north\n", {}, "no readable position"),
        ("x,y\n500100,4649776\n", {}, "--places-crs"),
        (CLEAN, {"encoding": "latin-1"}, "not UTF-8"),
        (CLEAN + "Low, Farm,-68.99,42.0,3\n", {}, "more cells than its header"),
        (CLEAN, {"population": "people"}, "its columns are name, lon, lat, pop"),
        (CLEAN.replace("1200", "1.200"), {"population": "pop"}, "thousands or a fraction"),
        (CLEAN.replace("1200", "many"), {"population": "pop"}, "'many', which is no number"),
        (CLEAN.replace("1200", "-9999"), {"population": "pop"}, "negative"),
    ],
)
def test_tables_that_cannot_be_read_name_the_cause(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        assess(text, tmp_path, **options)


def test_projected_coordinates_and_a_row_without_any(tmp_path):
    places = assess("id,x,y\n007,500100,4649776\n008,,\n", tmp_path, places_crs="EPSG:32619").places
    assert list(places.id) == ["007", "008"]
    assert places.before_m[0] == pytest.approx(100, abs=0.1)
    assert places.access.isna().tolist() == [False, True]


names = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=12)


@given(st.lists(names, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_name_comes_through(tmp_path_factory, names, delimiter):
    folder = tmp_path_factory.mktemp("names")
    text = pd.DataFrame({"name": names, "lon": -68.99, "lat": 42.0}).to_csv(index=False, sep=delimiter)
    assess(text, folder, folder / "damage.gpkg")
    assert list(gpd.read_file(folder / "damage.gpkg", layer="places").name) == names


def test_the_users_columns_survive_beside_ours(tmp_path):
    places = on_earth(
        (900, -224),
        box(100, -250, 150, -200),
        access=["private", None],
        fid=["a", "a"],
        Beds=[3, None],
        beds=[[1], [2]],
    )
    roadweave.damage(output=tmp_path / "damage.gpkg", places=places.to_crs(4326), hubs=HUB, **SCENE)
    read = roadweave.Damage.read(tmp_path / "damage.gpkg").places
    assert list(read.access) == ["newly_isolated", "unchanged"]
    assert read.iloc[0][["access_own", "fid_own", "Beds", "beds_own"]].tolist() == ["private", "a", 3, "[1]"]
    assert read.geom_equals_exact(places, 0.001).all()


def test_the_summary_is_on_screen_and_in_a_csv_that_runs_no_formula(command):
    for name, table in (*SCENE.items(), ("hubs", HUB)):
        table.to_file(f"{name}.geojson")
    Path("places.csv").write_text(CLEAN.replace("Top", "=1+1\x1b[2J"), "utf-8")
    words = [f"--{name}={name}.geojson" for name in ("roads", "hazard", "hubs")]
    status, out, _ = command("damage", *words, "--places", "places.csv", "--population", "pop", "-o", "d.gpkg")
    assert status == 0
    assert out.splitlines() == [
        "d.gpkg: 2.07 km open, 0.03 km cut, 0.00 km unknown",
        "Places: 1 newly isolated, 1 unchanged",
        "Newly isolated: =1+1[2J",
        "Repair 1: 30 m in 1 stretch reconnects 1 place, 35 people",
    ]
    rows = {row[0]: row[1:] for row in csv.reader(Path("d-summary.csv").read_text("utf-8-sig").splitlines())}
    assert [rows[name][0] for name in ("cut_km", "places_newly_isolated")] == ["0.03", "1"]
    assert rows["newly_isolated"][1].startswith("'=1+1")
    assert roadweave.Damage.read("d.gpkg").summary() in out


@pytest.mark.parametrize(
    "edit",
    ["UPDATE pairs SET access = 'checked'", "ALTER TABLE places ADD note TEXT", "CREATE TABLE mine (note)", None],
)
def test_a_result_is_replaced_only_while_nobody_has_worked_on_it(tmp_path, edit):
    output, places = tmp_path / "damage.gpkg", on_earth((100, -224), (900, -224), seen=pd.to_datetime(["2020", None]))
    for _ in range(2):
        roadweave.damage(output=output, places=places, **SCENE)
    if edit:
        with closing(sqlite3.connect(output)) as database, database:
            database.execute(edit)
    else:
        summary = tmp_path / "damage-summary.csv"
        summary.write_bytes(summary.read_bytes().replace(b"cut_km", b"cut km"))
    with pytest.raises(OutputError, match="did not write"):
        roadweave.damage(output=output, places=places, **SCENE)
    roadweave.damage(output=output, **SCENE, overwrite=True)
    assert list(gpd.list_layers(output).name) == ["edges", "nodes", "coverage", "layer_styles"]


def test_no_input_is_replaced_and_places_need_a_geopackage(tmp_path):
    HUB.to_file(tmp_path / "places.gpkg")
    with pytest.raises(OutputError, match="input of this run"):
        roadweave.damage(output=tmp_path / "places.gpkg", places=tmp_path / "places.gpkg", overwrite=True, **SCENE)
    with pytest.raises(OutputError, match="both roads and places"):
        roadweave.damage(output=tmp_path / "damage.geojson", places=HUB, **SCENE)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet"])
def test_a_result_can_be_written_twice_and_judged_again(tmp_path, suffix):
    output = tmp_path / f"damage{suffix}"
    for _ in range(2):
        roadweave.damage(output=output, **SCENE)
    assert list(roadweave.Damage.read(output).network.edges.status) == ["open", "cut", "open"]
    later = roadweave.damage(roads=output, hazard=on_earth(box(900, -300, 1000, 0)))
    assert later.km == pytest.approx({"open": 2.0, "cut": 0.1, "unknown": 0}, abs=0.002)
