import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import roadweave
from roadweave.cli.main import main
from roadweave.simulation.districts import FILES, draw_districts
from roadweave.simulation.town import draw_town

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck), database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if "ROADWEAVE_DATA" not in os.environ:
        pytest.skip("ROADWEAVE_DATA is not set")
    return Path(os.environ["ROADWEAVE_DATA"])


@pytest.fixture(scope="session")
def town():
    return draw_town()


@pytest.fixture(scope="session")
def town_image(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("town") / "town.tif"
    town.write_image(path)
    return path


@pytest.fixture(scope="session")
def town_network(town_image):
    return roadweave.extract(town_image)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder; returns its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    yield run
    # The command's handler holds this test's standard error, and keeps its records from `caplog`.
    log = logging.getLogger("roadweave")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def districts():
    return draw_districts(128, 24)


@pytest.fixture(scope="session")
def city(districts, tmp_path_factory):
    """The files of a simulated city, as the arguments of `landuse`."""
    folder = tmp_path_factory.mktemp("city")
    districts.write_inputs(folder)
    return dict(
        zip(("images", "zones", "demand", "zone_labels", "cover_labels"), map(folder.joinpath, FILES), strict=True)
    )
