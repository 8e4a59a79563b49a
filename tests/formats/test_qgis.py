import json
import subprocess
from pathlib import Path

import pytest
import shapely
from drawing import line, on_earth

import roadweave

# QGIS has its own Python. This draws a layer as it opens, and prints the colours at some points.
SCRIPT = """
import json, os, sys
from qgis.core import *
from qgis.PyQt.QtCore import QSize
app = QgsApplication([], False)
app.initQgis()
layer, settings = QgsVectorLayer(sys.argv[1] + "|layername=edges"), QgsMapSettings()
settings.setLayers([layer])
settings.setOutputSize(QSize(1000, 101))
settings.setExtent(layer.extent().buffered(1))
job = QgsMapRendererSequentialJob(settings)
job.start()
job.waitForFinished()
print(json.dumps([job.renderedImage().pixelColor(x, 50).name() for x in (200, 500)]), flush=True)
os._exit(0)
"""


@pytest.fixture(scope="module")
def results(town_network, tmp_path_factory):
    folder, road = tmp_path_factory.mktemp("results"), on_earth(line((0, 0), (1000, 0)))
    places = on_earth((100, 0), shapely.box(850, -9, 900, 9), name=["a", "b"])
    roadweave.damage(
        output=folder / "damage.gpkg", roads=road, hazard=on_earth(shapely.box(400, -9, 600, 9)), places=places
    )
    roadweave.compare(town_network, town_network.edges[3:], folder / "compare.gpkg")
    roadweave.export(town_network, folder / "surface.gpkg", target="surface")
    town_network.write(folder / "extract.gpkg")
    return folder


@pytest.mark.parametrize("name", ["extract", "damage", "compare", "surface"])
def test_gdals_validator_finds_nothing(results, name):
    validator = pytest.importorskip("osgeo_utils.samples.validate_gpkg")
    options = {"abort_at_first_error": False, "extra_checks": True, "warning_as_error": True}
    assert validator.check(str(results / f"{name}.gpkg"), **options) == []


def test_qgis_opens_a_result_already_coloured(results, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    if not Path("/usr/lib/python3/dist-packages/qgis").exists():
        pytest.skip("Debian's python3-qgis is not installed")
    printed = subprocess.check_output(["/usr/bin/python3", "-c", SCRIPT, results / "damage.gpkg"], text=True)
    assert json.loads(printed) == ["#56b4e9", "#d55e00"]
