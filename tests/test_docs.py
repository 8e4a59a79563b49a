"""The commands of each task's page run as written, on the simulated town."""

import re
import shlex
import shutil
from pathlib import Path

import geopandas as gpd
import pytest
import shapely

import roadweave
from roadweave.simulation.town import CRS, SOUTH, WEST

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def files(town, town_image, districts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("ortho.tif", "before.tif", "after.tif", "dem.tif"):
        shutil.copy(town_image, folder / name)
    districts.write_inputs(folder)
    town.write_traces(folder / "fleet.csv")
    roadweave.export(gpd.GeoSeries([town.roads], crs=CRS).explode()[2:], folder / "town.osm.pbf", target="router")
    spots = gpd.GeoSeries(shapely.points([(600, 360), (690, 360), (200, 360)]), crs=CRS).translate(WEST, SOUTH)
    spots[:1].buffer(20).to_file(folder / "flood.geojson")
    for name, spot in zip(("villages.csv", "clinics.csv"), spots.to_crs(4326)[1:], strict=True):
        (folder / name).write_text(f"name,lon,lat,people\nEnd,{spot.x},{spot.y},50\n")
    return folder


@pytest.mark.parametrize("page", sorted((ROOT / "docs/tasks").glob("*.md")), ids=lambda page: page.stem)
def test_a_tasks_commands_run(page, files, command):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    lines = re.findall(r"^roadweave (.*)$", page.read_text("utf-8"), re.MULTILINE)
    assert lines
    for line in lines:
        words = shlex.split(line.replace("--minutes 5", "--minutes 0.01"))
        status, out, err = command(*words)
        assert status == 0, err
        assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else out


def test_every_link_between_pages_leads_to_a_page_and_a_heading():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            text = (page.parent / name if name else page).read_text("utf-8")
            headings = [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in headings, (page, name, anchor)
