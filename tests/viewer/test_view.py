import base64
import io
import shutil
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from drawing import line, north_up, on_earth, write_raster
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import roadweave
from roadweave import InputError, OutputError

NAME = "<script>alert(1)</script><!-- $title &amp;"
RED, BLUE = (200, 40, 40), (40, 40, 200)
SKY, VERMILION = (86, 180, 233), (213, 94, 0)
DESKTOP, PHONE = {"width": 1290, "height": 800}, {"width": 375, "height": 667}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, path, viewport=DESKTOP, **options):
    """Fails on any console error, dialog or request."""
    page, faults = browser.new_page(viewport=viewport, offline=True, **options), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert not faults


def screen(page):
    expect(page.locator(".leaflet-tile:not([style*='opacity: 1'])")).to_have_count(0)
    return np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)


def where(pixels, colour):
    """The (x, y) of a colour's pixels, left of the panel."""
    return np.argwhere((np.abs(pixels[:, :1000] - colour) < 12).all(-1))[:, ::-1]


def picture(path, colour):
    values = np.array(colour)[:, None, None] * np.random.default_rng(0).uniform(0.5, 1, (300, 1100))
    return write_raster(path, values.astype("uint8"), transform=north_up(300, 1, 499_950, 4_649_850))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A road that is cut in its middle, a place on each side, and imagery that is red before and blue after."""
    folder = tmp_path_factory.mktemp("result")
    places = on_earth((100, 20), (900, 20), name=["Mill", NAME], phone=["555-0100", "555-0199"], people=[7, 4321])
    roads = on_earth(line((0, 0), (1000, 0)), line((200, -100), (200, 0), (200, 100)), id=["<img src=x>", "b"])
    hazard, hubs = on_earth(shapely.box(450, -50, 550, 50)), on_earth((0, 0))
    roadweave.damage(
        output=folder / "damage.gpkg", roads=roads, hazard=hazard, places=places, hubs=hubs, population="people"
    )
    before, after = picture(folder / "before.tif", RED), picture(folder / "after.tif", BLUE)
    roadweave.view(folder / "damage.gpkg", folder / "map.html", imagery=after, before=before)
    return folder


def test_a_click_opens_an_edge(browser, result):
    with opened(browser, result / "map.html") as page:
        cut = where(screen(page), VERMILION)
        page.mouse.click(*cut[cut[:, 0].argmin()].astype(float) + np.array([15, 0]))
        popup = page.locator(".details")
        for text in ("statuscut", "reasoninside hazard", "length100 m", "map id<img src=x>"):
            expect(popup).to_contain_text(text)
        expect(page.locator("#legend li")).to_have_text(["cut0.1 km", "open1.1 km"])


def test_the_scale_bar_is_true(browser, result):
    with opened(browser, result / "map.html") as page:
        road, bar = where(screen(page), SKY), page.locator(".leaflet-control-scale-line")
        px_per_m = bar.bounding_box()["width"] / int(bar.inner_text().removesuffix(" m"))
        assert np.ptp(road[:, 0]) == pytest.approx(1000 * px_per_m, rel=0.03)


def test_a_place_is_shown_as_typed_and_its_other_columns_stay_behind(browser, result):
    with opened(browser, result / "map.html") as page:
        expect(page.locator("#steps li")).to_have_text(["1. 100 m: 1 place, 4,321 people"])
        page.locator("#isolated").get_by_text(NAME, exact=True).click()
        expect(page.locator(".details td").first).to_have_text(NAME)
    assert "555-01" not in (result / "map.html").read_text("utf-8")


def test_the_swipe_shows_before_on_the_left_and_after_on_the_right(browser, result):
    def boundary_x(page):
        pixels = screen(page)[:, :1000]
        row = pixels[int(np.median(where(pixels, SKY)[:, 1])) + 60]
        red, blue = (np.flatnonzero(row[:, band] > 3 * row[:, 2 - band] + 30) for band in (0, 2))
        assert red.max() < blue.min()
        return red.max()

    with opened(browser, result / "map.html") as page:
        assert boundary_x(page) == pytest.approx(500, abs=5)
        page.locator("#handle").hover()
        page.mouse.down()
        page.mouse.move(700, 300)
        page.mouse.up()
        assert boundary_x(page) == pytest.approx(700, abs=5)


def test_on_a_phone_the_map_is_clear_and_a_tap_opens_an_edge(browser, result):
    with opened(browser, result / "map.html", PHONE, is_mobile=True, has_touch=True) as page:
        assert page.locator("#panel").bounding_box()["height"] < 60
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        road = where(screen(page), SKY)
        page.touchscreen.tap(*road[road[:, 1].argmax()].astype(float))
        expect(page.locator(".details")).to_contain_text("statusopen")
        page.locator("summary").tap()
        expect(page.locator("#steps")).to_be_visible()


def test_the_slider_hides_doubtful_edges_in_a_notebook_too(browser, tmp_path):
    network = roadweave.read_map(on_earth(line((0, 0), (1000, 0)), line((0, 300), (500, 300))))
    network = replace(network, edges=network.edges.assign(confidence=np.where(network.edges.length > 600, 0.95, 0.6)))
    (tmp_path / "notebook.html").write_text(network._repr_html_(), "utf-8")
    with opened(browser, tmp_path / "notebook.html") as page:
        frame = page.frame_locator("iframe")
        expect(frame.locator("#legend li")).to_have_text(["0.9 or more1 km", "0.5 to 0.70.5 km"])
        frame.locator("#floor").fill("0.8")
        expect(frame.locator("#legend li")).to_have_text(["0.9 or more1 km", "0.5 to 0.70 km"])
        frame.locator("#theme").select_option("source")
        expect(frame.locator("#legend li")).to_have_text(["map1 km"])


@pytest.mark.parametrize("kind", ["empty", "two continents", "no CRS"])
def test_odd_networks_are_drawn(browser, tmp_path, kind):
    lines = gpd.GeoSeries([line((0, 0), (1, 0)), line((100, 50), (101, 50))], crs=None if kind == "no CRS" else 4326)
    parts = [lines[:0]] if kind == "empty" else [lines[:1], lines[1:]]
    network = roadweave.RoadNetwork.concat(list(map(roadweave.read_map, parts)))
    roadweave.view(network, tmp_path / "map.png")
    roadweave.view(network, tmp_path / "map.html")
    with opened(browser, tmp_path / "map.html") as page:
        expect(page.locator("#legend li")).to_have_count(int(kind != "empty"))


def test_imagery_beside_the_result_is_embedded_and_the_command_says_so(command, town_image, town_network):
    town_network.write("roads.gpkg")
    _, out, err = command("view", "roads.gpkg", "-o", "map.html")
    assert out.endswith("no imagery\n")
    assert "town.tif is not beside the result" in err
    shutil.copy(town_image, "town.tif")
    assert "imagery is embedded from town.tif" in command("view", "roads.gpkg", "-o", "map.html")[1]
    assert "image/webp" in Path("map.html").read_text("utf-8")
    assert command("view", "roads.gpkg", "-o", "map.html", "--no-imagery")[0] == 0
    assert "image/webp" not in Path("map.html").read_text("utf-8")
    picture(Path("town.tif"), RED)
    assert "is not its imagery" in command("view", "roads.gpkg", "-o", "map.html")[2]


def test_imagery_outside_the_mapped_area_is_not_embedded(tmp_path):
    network = roadweave.read_map(on_earth(line((0, 0), (200, 0))))
    network = replace(network, coverage=on_earth(shapely.Polygon([(0, -50), (300, -50), (0, 120)])).geometry)
    page = roadweave.view(network, imagery=picture(tmp_path / "wide.tif", RED)).to_html()
    tile = Image.open(io.BytesIO(base64.b64decode(page.split('"0/0/0":"data:image/webp;base64,')[1].split('"')[0])))
    assert (np.array(tile)[..., 3] > 0).sum() == pytest.approx(network.coverage.buffer(30).area.sum(), rel=0.1)


def test_the_still_picture_shows_the_cut_over_the_later_imagery(result, tmp_path):
    for _ in range(2):
        roadweave.view(result / "damage.gpkg", tmp_path / "map.png", imagery=result / "after.tif")
    pixels = np.array(Image.open(tmp_path / "map.png")).astype(int)
    assert np.ptp(where(pixels, VERMILION)[:, 0]) == pytest.approx(100 * 1600 / 1060, abs=10)
    assert pixels[60, 600, 2] > 3 * pixels[60, 600, 0]


def test_nothing_of_the_users_is_replaced(result, tmp_path):
    (tmp_path / "mine.html").write_text("<p>Notes</p>")
    with pytest.raises(OutputError, match="did not write"):
        roadweave.view(result / "damage.gpkg", tmp_path / "mine.html")
    with pytest.raises(InputError, match="does not overlap"):
        roadweave.view(
            result / "damage.gpkg",
            imagery=write_raster(tmp_path / "far.tif", np.ones((3, 50, 50), "uint8"), crs="EPSG:32633"),
        )


def test_a_land_use_page_shows_the_classes_and_a_zones_curves(browser, city, districts, tmp_path):
    zones = districts.zones.assign(zone_id=[NAME, *map(str, districts.zones.zone_id[1:])])
    # Only the first zone has trips: they leave at 7 and arrive at 19.
    trips = pd.DataFrame({"zone_id": NAME, "hour": [7, 19], "generated": [9, 0], "attracted": [0, 9]})
    inputs = city | {"zones": zones, "demand": trips, "zone_labels": None}
    roadweave.landuse(**inputs, output=tmp_path / "land.tif", method="pixelwise")
    roadweave.view(tmp_path / "land.tif", tmp_path / "land.html")
    with opened(browser, tmp_path / "land.html") as page:
        expect(page.locator("#legend li")).to_contain_text(["residential", "water", "urban unknown"])
        expect(page.locator("#method")).to_contain_text("morning and evening balance")
        homes = where(screen(page), (240, 228, 66))
        page.mouse.click(*homes[np.abs(homes - np.median(homes, 0)).sum(1).argmin()].astype(float))
        expect(page.locator("#zone")).to_have_value(NAME)
        for end, hour in (("generated", 7), ("attracted", 19)):
            points = page.locator(f"#chosen .{end}").get_attribute("points").split()
            assert np.argmin([float(point.split(",")[1]) for point in points]) == hour
    roadweave.view(tmp_path / "land.tif", tmp_path / "land.png")
    assert len(where(np.asarray(Image.open(tmp_path / "land.png"), int), (0, 114, 178))) > 10_000
