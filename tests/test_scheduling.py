"""Against a real scheduler and two workers, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

import distributed
import pytest
import rasterio
from drawing import assert_same

import roadweave
from roadweave import scheduling
from roadweave.network.scratch import ScratchRaster

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and its process followed by the workers'."""
    with ExitStack() as stack:

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, *LOOPBACK, "--scheduler-file", tmp_path / "scheduler.json"]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        processes = [start("scheduler", "--port", "0")]
        processes += [start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path) for _ in range(2)]
        while not (tmp_path / "scheduler.json").exists() and processes[0].poll() is None:
            time.sleep(0.1)
        with distributed.Client(scheduler_file=tmp_path / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], processes


def kill_after_two_windows(monkeypatch, *processes):
    def killing(blocks):
        for count, window in enumerate(blocks):
            for process in processes * (count == 2):
                process.kill()
            yield window

    store = ScratchRaster.store
    monkeypatch.setattr(ScratchRaster, "store", lambda raster, windows, blocks: store(raster, windows, killing(blocks)))


def test_cluster_gives_the_plain_network_though_a_worker_dies(
    cluster, town, town_image, town_network, tmp_path, monkeypatch
):
    address, (_, worker, _) = cluster
    town.write_traces(fixes := tmp_path / "traces.csv")
    plain = roadweave.extract(town_image, gps=fixes)
    monkeypatch.chdir(town_image.parent)
    assert_same(roadweave.extract(town_image.name, gps=fixes, scheduler=address, window_px=384), plain)
    with rasterio.open(town_image) as dataset, pytest.raises(roadweave.InputError, match="give its path"):
        roadweave.extract(dataset, scheduler=address)
    kill_after_two_windows(monkeypatch, worker)
    monkeypatch.setattr("roadweave.pipeline.map_in_order", None)  # so no window can be computed here
    assert_same(roadweave.extract(town_image, scheduler=address, window_px=128), town_network)
    assert worker.poll() is not None


@pytest.mark.parametrize(("lost", "message"), [(slice(1), "stopped answering"), (slice(1, 3), "has no worker")])
def test_lost_cluster_is_named_and_its_work_is_kept(
    cluster, town_image, town_network, tmp_path, monkeypatch, lost, message
):
    address, processes = cluster
    kill_after_two_windows(monkeypatch, *processes[lost])
    monkeypatch.setattr(scheduling, "PATIENCE_S", 1)
    monkeypatch.setattr(scheduling, "CONNECT_S", 3)
    with pytest.raises(roadweave.RemoteError, match=message):
        roadweave.extract(town_image, tmp_path / "roads.gpkg", scheduler=address, window_px=128)
    assert any((tmp_path / "roads.gpkg.resume").iterdir())
    assert_same(roadweave.extract(town_image, tmp_path / "roads.gpkg", window_px=128), town_network)
