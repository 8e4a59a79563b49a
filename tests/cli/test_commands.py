import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from drawing import draw, line, write_raster
from PIL import Image

import roadweave


def run(*words, prefix=(), **options):
    words = [*prefix, sys.executable, *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def test_demo_leaves_a_network_and_a_picture_and_can_run_again(command, tmp_path):
    for _ in range(2):
        status, out, _ = command("demo", "-o", "first try")
        assert status == 0
    assert re.search(r"roads\.gpkg: 4\.\d km of road, \d+ junctions, 1 connected part, in \d+\.\d s", out)
    assert sorted(path.name for path in (tmp_path / "first try").iterdir()) == [
        "landuse",
        "map.html",
        "overlay.png",
        "roads.gpkg",
        "town.tif",
        "traces.csv",
    ]
    assert set(roadweave.LandUse.read(tmp_path / "first try/landuse/landuse.tif").zones.basis) == {"label", "demand"}
    assert re.search(r"2\d\d m that only the traces show", out)
    assert (np.array(Image.open(tmp_path / "first try/overlay.png")) == (204, 121, 167)).all(-1).sum() > 200
    assert (np.array(Image.open(tmp_path / "first try/overlay.png")) == (240, 228, 66)).all(-1).sum() > 4000


def test_extract_says_what_it_chose_on_standard_error(command, town_image, town_network):
    status, out, err = command("extract", town_image, "-o", "new/roads.gpkg", "--bands", "1,2,3", "--workers", 1)
    assert (status, out.count("\n")) == (0, 1)
    assert "town.tif: 0.5 m pixels, bands 1,2,3 as red, green, blue (from --bands)" in err
    assert roadweave.RoadNetwork.read("new/roads.gpkg").edges.equals(town_network.edges)


def test_vectorize_notes_an_empty_result(command, tmp_path):
    write_raster(tmp_path / "mask.tif", 0.4 * draw(line((0, 200), (400, 200))))
    assert command("vectorize", "mask.tif", "-o", "roads.parquet")[::2] == (0, "No road was found.\n")
    assert "0.4 km" in command("vectorize", "mask.tif", "-o", "roads.parquet", "--threshold", 0.3)[1]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("extract gone.tif -o roads.gpkg", "gone.tif"),
        ("extract a.tif", "--output"),
        ("extract -o roads.gpkg", "--gps"),
        ("extract --gps gone.csv -o roads.gpkg", "gone.csv"),
        ("extract --gps a.tif -o roads.gpkg", "a.tif"),
        ("extract --gps a.tif -o roads.gpkg --crs EPSG:3857", "--gps-crs"),
        ("extract --gps a.tif -o roads.gpkg --gps-crs mars", "mars"),
        ("extract --gps a.tif -o roads.gpkg --columns lon,lat", "--columns"),
        ("extract a.tif -o roads.gpkg --columns lon=1", "--gps"),
        ("train . -o model --trace-maps tr2rm", "--simulate-traces"),
        ("extract a.tif -o roads.shp", "roads.shp"),
        ("extract a.tif -o a.tif/roads.gpkg", "a.tif"),
        ("extract a.tif -o roads.gpkg --bands red", "--bands"),
        ("extract a.tif -o roads.gpkg --pixel-size 0,5", "--pixel-size"),
        ("extract a.tif -o roads.gpkg --pixel-size nan", "--pixel-size"),
        ("extract a.tif -o roads.gpkg --workers 0", "--workers"),
        ("extract a.tif -o roads.gpkg --repair some", "--repair"),
        ("extract a.tif -o roads.gpkg --model .", "model.json"),
        ("extract a.tif -o roads.gpkg --area a.tif", "a.tif"),
        ("extract a.tif -o roads.gpkg --probability p.png", "p.png"),
        ("train . -o model", "images/"),
        ("train . -o model --minutes -1", "--minutes"),
        ("extrude a.tif", "extrude"),
    ],
)
def test_mistake_gets_one_line_status_2_and_no_output(command, tmp_path, words, named):
    write_raster(tmp_path / "a.tif", np.full((3, 40, 40), 90, "uint8"))
    status, out, err = command(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert named in err
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


def test_scheduler_that_does_not_answer_is_named(command, town_image, tmp_path):
    status, _, err = command("extract", town_image, "-o", "roads.gpkg", "--scheduler", "nonsense://")
    assert (status, "--scheduler nonsense://" in err, list(tmp_path.iterdir())) == (2, True, [])


def test_extract_needs_no_training_library_and_train_names_the_extra(town_image, tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'onnx', 'safetensors']));"
        "from roadweave.cli.main import main; sys.exit(main())"
    )
    assert run("-c", script, "extract", town_image, "-o", tmp_path / "roads.gpkg").returncode == 0
    refused = run("-c", script, "train", tmp_path, "-o", tmp_path / "model")
    assert (refused.returncode, "[train]" in refused.stderr) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="limits file sizes as Linux does")
def test_write_that_fails_leaves_only_finished_windows(town_image, tmp_path):
    script = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2);"
        "from roadweave.cli.main import main; sys.exit(main(sys.argv[2:]))"
    )
    roadweave.extract(town_image, probability=tmp_path / "p.tif")
    size = (tmp_path / "p.tif").stat().st_size
    (tmp_path / "p.tif").unlink()
    for limit in (2_000, size // 4, size // 2, size * 9 // 10):
        words = "extract", town_image, "-o", "roads.gpkg", "--probability", "p.tif"
        done = run("-B", "-c", script, limit, *words, cwd=tmp_path)
        assert (done.returncode, "free some space" in done.stderr) == (2, True)
        assert {path.name for path in tmp_path.iterdir()} <= {"roads.gpkg.resume"}
    assert run("-m", "roadweave", *words, cwd=tmp_path).stderr.count("Resuming with 1 of 1") == 1


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which also sees native libraries' sockets")
def test_default_run_opens_no_socket(tmp_path):
    # onnxruntime keeps quiet by itself when it believes that it is in CI.
    environment = {name: value for name, value in os.environ.items() if name in ("PATH", "LANG")}
    environment["HOME"] = str(tmp_path)

    def sockets(*words):
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,connect,bind", "-o", tmp_path / "trace"]
        assert run(*words, prefix=trace, env=environment).returncode == 0
        return re.findall(r"(?:socket|connect|bind)\(.*", (tmp_path / "trace").read_text())

    assert sockets("-c", "import socket; socket.socket()")
    assert sockets("-m", "roadweave", "demo", "-o", tmp_path / "demo") == []
