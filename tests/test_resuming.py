"""A stopped run goes on from its finished windows, and only if they still hold."""

import logging
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
from drawing import assert_same, draw, line, write_raster
from driving import both_ways, drive

import roadweave
from roadweave.inference.tiling import WindowPredictor

# The town is 720 m across, so these windows cut it into nine.
SMALL = {"window_px": 256, "workers": 1}
KILLED = """
import os, sys, roadweave
from roadweave.network.scratch import ScratchRaster

def dying(blocks):
    yield from (next(blocks) for _ in range(4))
    os.kill(os.getpid(), 9)

store = ScratchRaster.store
ScratchRaster.store = lambda raster, windows, blocks: store(raster, windows, dying(blocks))
roadweave.extract(*sys.argv[1:], window_px=256, workers=1)
"""


@pytest.fixture
def watch(monkeypatch):
    """Lists the windows that a method of the model is given, and fails after so many."""

    def watching(method="imagery", *, stop_after=None, error=KeyboardInterrupt):
        monkeypatch.undo()
        windows, original = [], getattr(WindowPredictor, method)

        def counted(*arguments):
            if len(windows) == stop_after:
                raise error
            windows.append(arguments[-1])
            return original(*arguments)

        monkeypatch.setattr(WindowPredictor, method, counted)
        return windows

    return watching


@pytest.fixture
def image(town, tmp_path):
    town.write_image(tmp_path / "town.tif")
    return tmp_path / "town.tif"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def interrupted(watch, *arguments, method="imagery", **options):
    watch(method, stop_after=4)
    with pytest.raises(KeyboardInterrupt):
        roadweave.extract(*arguments, **SMALL, **options)


def test_interrupted_run_leaves_only_its_windows_and_goes_on(watch, image, town_network, tmp_path):
    interrupted(watch, image, tmp_path / "roads.gpkg", probability=tmp_path / "p.tif")
    assert names(tmp_path) == ["roads.gpkg.resume", "town.tif"]
    assert stat.S_IMODE((tmp_path / "roads.gpkg.resume").stat().st_mode) == 0o700
    windows = watch()
    assert_same(roadweave.extract(image, tmp_path / "roads.gpkg", **SMALL), town_network)
    assert len(windows) == 5
    assert names(tmp_path) == ["roads.gpkg", "town.tif"]


def test_killed_run_goes_on(watch, image, town_network, tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, image, tmp_path / "roads.gpkg"]).returncode == -signal.SIGKILL
    windows = watch()
    assert_same(roadweave.extract(image, tmp_path / "roads.gpkg", **SMALL), town_network)
    assert len(windows) == 5


@pytest.mark.parametrize("change", [{"bands": [3, 2, 1]}, {"quality": "best"}, {"precision": "float"}, "pixels"])
def test_change_starts_afresh(watch, image, tmp_path, change, caplog):
    interrupted(watch, image, tmp_path / "roads.gpkg", precision="int8")
    if change == "pixels":  # as a copy that keeps the size and the time would
        before = image.stat()
        image.write_bytes(image.read_bytes())
        os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    windows = watch()
    logging.getLogger("roadweave").propagate = True
    with caplog.at_level(logging.INFO, "roadweave"):
        options = {"precision": "int8"} | ({} if change == "pixels" else change)
        roadweave.extract(image, tmp_path / "roads.gpkg", **SMALL, **options)
    assert len(windows) == 9
    assert "started afresh" in caplog.text
    assert names(tmp_path) == ["roads.gpkg", "town.tif"]


def test_run_with_traces_resumes_for_the_same_fixes_and_stores_none(watch, tmp_path):
    fixes = drive(both_ways(line((0, 0), (1500, 1500))), repeat=3)
    output, windows = tmp_path / "roads.gpkg", watch("with_traces")
    plain, count = roadweave.extract(gps=fixes, **SMALL), len(windows)
    interrupted(watch, None, output, gps=fixes, method="with_traces")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "roads.gpkg.resume").iterdir())
    assert not any(value.tobytes() in stored or f"{value:.4f}".encode() in stored for value in fixes.lat.to_numpy())
    windows = watch("with_traces")
    assert_same(roadweave.extract(None, output, gps=fixes, **SMALL), plain)
    assert len(windows) == count - 4
    interrupted(watch, None, output, gps=fixes, method="with_traces")
    windows = watch("with_traces")
    roadweave.extract(None, output, gps=fixes.assign(lat=fixes.lat + 1e-6 * (fixes.index == 9)), **SMALL)
    assert len(windows) == count


@pytest.mark.parametrize(("finished", "error"), [(0, KeyboardInterrupt), (4, roadweave.InputError)])
def test_nothing_stays_if_nothing_is_worth_keeping(watch, image, tmp_path, finished, error):
    watch(stop_after=finished, error=error)
    with pytest.raises(error):
        roadweave.extract(image, tmp_path / "roads.gpkg", **SMALL)
    assert names(tmp_path) == ["town.tif"]


def test_users_file_in_the_folder_stays(tmp_path):
    mask = write_raster(tmp_path / "mask.tif", draw(line((0, 90), (200, 90)), size_m=200).astype(np.float32))
    (tmp_path / "roads.gpkg.resume").mkdir()
    (tmp_path / "roads.gpkg.resume/notes.txt").write_text("mine")
    roadweave.vectorize(mask, tmp_path / "roads.gpkg")
    assert names(tmp_path / "roads.gpkg.resume") == ["notes.txt"]


def test_damaged_folder_is_named(watch, image, tmp_path):
    interrupted(watch, image, tmp_path / "roads.gpkg")
    for path in (tmp_path / "roads.gpkg.resume").iterdir():
        path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(roadweave.OutputError, match=r"resume is damaged"):
        roadweave.extract(image, tmp_path / "roads.gpkg", **SMALL)
