import shutil
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import timm
import torch
from drawing import (
    SOUTH,
    UTM,
    WEST,
    agreement,
    draw,
    line,
    local,
    north_up,
    ramp_picture,
    reproject_raster,
    write_raster,
)
from driving import drive, in_metres

import roadweave
from roadweave.inference.model import is_replaceable
from roadweave.learning import feeding, loop
from roadweave.learning.architectures import ARCHITECTURES
from roadweave.learning.checkpoint import Checkpoint, Clock
from roadweave.learning.crops import CropSampler
from roadweave.learning.driven_maps import DrivenMap
from roadweave.learning.fleets import Fleets
from roadweave.learning.optimiser import Optimiser
from roadweave.learning.tiles import Reading, hold_out, load_tiles, load_tiles_with_roads
from roadweave.traces.feature_sets import FEATURE_SETS
from roadweave.traces.placing import lay_out_traces


def write_pair(folder, index, pixel_m=1.0, **profile):
    """A bright road on noise."""
    rng = np.random.default_rng(index)
    road = line((0, rng.uniform(50, 250)), (300, rng.uniform(50, 250)))
    mask = draw(road, size_m=300, pixel_m=pixel_m)
    picture = (rng.integers(30, 110, (3, *mask.shape)) + 120 * mask).astype("uint8")
    write_raster(folder / f"images/{index}.tif", picture, **{"transform": north_up(len(mask), pixel_m)} | profile)
    write_raster(folder / f"masks/{index}.png", mask.astype("uint8"), crs=None, driver="PNG")
    return mask


@pytest.fixture
def folder(tmp_path):
    for index in range(4):
        write_pair(tmp_path / "data", index)
    return tmp_path / "data"


@pytest.fixture
def steady_clock(monkeypatch):
    """Makes each step last a second, so that tests train alike on any machine."""
    ticks = iter(range(10**6))
    monkeypatch.setattr(loop, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(feeding, "DRAWN_CROPS", 4)


def test_training_learns_and_extract_runs_its_folder(command, folder, tmp_path, steady_clock):
    status, out, _ = command("train", folder, "-o", "model", "--minutes", 2.5, "--terms", "simulated")
    assert (status, "2.5 minutes" in out) == (0, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "model"]
    training = roadweave.Model.open("model").manifest.training
    assert (training["data"], training["terms"], training["crops"]) == (["data"], "simulated", 600)
    assert min(training["pixel_f1"]["float"]["data"], training["pixel_f1"]["int8"]["data"]) > 0.8
    write_pair(tmp_path / "unseen", 99)
    found = roadweave.extract("unseen/images/99.tif", model="model")
    true = roadweave.vectorize(write_raster(tmp_path / "true.tif", write_pair(tmp_path / "unseen", 99)))
    assert agreement(found.edges.union_all(), true.edges.union_all()) > 0.9
    assert found.edges.width_m.isna().all()  # centreline masks say nothing of width


def test_simulated_traces_teach_a_model_to_map_without_imagery(command, folder, steady_clock):
    assert command("train", folder, "-o", "model", "--minutes", 3, "--simulate-traces")[0] == 0
    manifest = roadweave.Model.open("model").manifest
    assert (manifest.trace_feature_version, manifest.training["traces"]["simulated"]) == (1, True)
    assert manifest.training["pixel_f1"]["int8"]["data with traces"] > 0.7
    road = line((0, 0), (500, 100), (600, 600))
    assert agreement(local(roadweave.extract(gps=drive([road], repeat=20), model="model").edges), road, 8) > 0.8


def test_real_traces_and_tr2rm_maps_are_trained_on_and_recorded(command, folder, steady_clock, monkeypatch):
    drive([line((0, 150), (300, 150))], repeat=200, interval_s=1, speed_m_s=3).to_csv("a.csv")
    batch, drawn = CropSampler.batch, []
    monkeypatch.setattr(CropSampler, "batch", lambda *args: drawn.append(batch(*args)) or drawn[-1])
    assert command("train", folder, "-o", "model", "--minutes", 0.2, "--gps", "a.csv", "--trace-maps", "tr2rm")[0] == 0
    manifest = roadweave.Model.open("model").manifest
    assert manifest.trace_feature_version == 2
    assert manifest.training["traces"] == {"maps": "tr2rm", "simulated": False, "files": 1}
    crops = np.concatenate([crops.channels for crops in drawn])
    sources = {(bool(crop[..., :3].any()), bool(crop[..., 4:7].any())) for crop in crops}
    assert sources >= {(True, False), (True, True), (False, True)}
    assert command("extract", "--gps", "a.csv", "--model", "model", "-o", "roads.gpkg")[0] == 0


def test_traces_with_their_map_need_no_imagery_and_label_only_what_they_drove(command, folder, steady_clock):
    driven, quiet = line((5000, 5000), (6000, 5000), (6000, 5600)), line((5500, 5000), (5500, 5400))
    roads = gpd.GeoSeries([driven, quiet], crs=UTM).translate(WEST, SOUTH)
    roads.to_file("map.gpkg")
    roads.translate(9000, 0).to_file("elsewhere.gpkg")
    drive([driven], repeat=60).to_csv("a.csv")
    (ground,), _ = lay_out_traces([Path("a.csv")], None, None, 1, None)
    matched = DrivenMap.of(ground, roadweave.read_map("map.gpkg"))
    pieces = matched.driven(matched.fixes.trip, matched.spot(np.random.default_rng(0)), 5000)
    assert np.hypot(*np.diff(pieces, axis=1)[:, 0].T).sum() == pytest.approx(1600, rel=0.05)
    words = "train", folder, "-o", "model", "--minutes", 0.1, "--gps", "a.csv", "--gps-roads"
    assert "--simulate-traces" in command(*words, "map.gpkg")[2]
    assert "drives no road" in command(*words, "elsewhere.gpkg", "--simulate-traces")[2]
    assert command(*words, "map.gpkg", "--simulate-traces")[0] == 0


def test_named_images_are_held_out_and_surfaces_give_a_width_output(command, folder, steady_clock):
    words = "train", folder, "-o", "model", "--minutes", 0.05
    assert "matches no image" in command(*words, "--hold-out", "north_*")[2]
    assert "not one of the folders" in command(*words, "--surfaces", folder / "masks")[2]
    assert command(*words, "--hold-out", "1.*", "--hold-out", "data/3.tif", "--surfaces", folder)[0] == 0
    manifest = roadweave.Model.open("model").manifest
    assert (manifest.training["held_out_tiles"], manifest.outputs) == (2, ["road", "width"])


def test_without_imagery_only_the_driven_roads_are_targets(tmp_path):
    driven, quiet = line((0, 100), (400, 100)), line((0, 300), (400, 300))
    write_raster(tmp_path / "images/a.tif", ramp_picture(400, 400))
    write_raster(tmp_path / "masks/a.tif", draw(driven, quiet))
    (tile,) = load_tiles(tmp_path, Reading())
    fixes = in_metres(drive([driven], repeat=100))
    tile = replace(tile, fixes=fixes.moved(fixes.xy * (1, -1) + (0, 400)))
    town = Fleets([tile], [], FEATURE_SETS["relative"], 1, simulated=False).alone(np.random.default_rng(0))
    assert (town.road[150, 20:180].min(), town.road[:140].max(), town.rgba.max()) == (255, 0, 0)
    assert town.traces[150, 20:180, 2].min() > 100


def test_interrupted_fine_tuning_resumes_and_records_its_origin(command, folder, tmp_path, steady_clock, monkeypatch):
    batch, drawn = CropSampler.batch, []

    def interrupted_once(sampler, count, rng):
        drawn.append(count)
        if len(drawn) == 6:
            raise KeyboardInterrupt
        return batch(sampler, count, rng)

    monkeypatch.setattr(CropSampler, "batch", interrupted_once)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 3)
    words = "train", folder, "-o", "model", "--from", "default", "--minutes", 0.1
    assert command(*words)[0] == 130
    assert not (tmp_path / "model").exists()
    assert "another run" in command(*words, "--seed", 1)[2]
    status, out, err = command(*words)
    assert (status, "Resuming" in err, "before fine-tuning" in out) == (0, True, True)
    training = roadweave.Model.open("model").manifest.training
    assert training["crops"] == 6 * 4
    assert training["started_from"] == roadweave.Model.open().manifest.training
    (tmp_path / "model/notes.txt").write_text("mine")
    assert "--overwrite" in command(*words)[2]
    assert command(*words, "--overwrite")[0] == 0
    assert (tmp_path / "model/notes.txt").read_text() == "mine"
    assert "input" in command("train", folder, "-o", "model", "--from", "model", "--overwrite")[2]


def test_d_linknet_trains_from_scratch_where_its_weights_cannot_be_had(command, folder, steady_clock, monkeypatch):
    create_model = timm.create_model

    def offline(name, pretrained):
        if pretrained:
            raise ConnectionError
        return create_model(name)

    monkeypatch.setattr(timm, "create_model", offline)
    shutil.copytree(roadweave.Model.open().folder, "model")
    status, _, err = command("train", folder, "-o", "model", "--arch", "d-linknet", "--minutes", 0.01)
    assert (status, "from scratch" in err) == (0, True)
    assert is_replaceable(Path("model"))  # the earlier model's int8 graph went with it
    assert roadweave.extract(folder / "images/0.tif", model="model").coverage.area.sum() == 300**2


def test_checkpoint_continues_exactly(tmp_path):
    def start(seed):
        torch.manual_seed(seed)
        network = ARCHITECTURES["plain"].build(pretrained=False).to(memory_format=torch.channels_last)
        return network, Optimiser(network, 1e-2)

    channels = (255 * torch.rand(2, 32, 32, 8)).permute(0, 3, 1, 2)
    checkpoint, first, second = Checkpoint(tmp_path / "state", "run"), start(0), start(1)
    first[1].step(first[0](channels).road_logits.square().mean(), 0.1)
    checkpoint.save(*first, Clock(1, 2.0))
    assert checkpoint.restore(*second) == Clock(1, 2.0)
    for network, optimiser in (first, second):
        optimiser.step(network(channels).road_logits.square().mean(), 0.2)
    torch.testing.assert_close(first[0].state_dict(), second[0].state_dict())


def test_held_out_tiles_are_whole_and_never_trained_on(folder):
    kept, held = hold_out(load_tiles(folder, Reading()))
    assert sorted(tile.name for tile in kept + held) == [f"data/{index}.tif" for index in range(4)]
    assert [tile.road.shape for tile in held] == [(300, 300)]


@pytest.mark.parametrize("form", ["fine", "no georeference", "degrees"])
def test_mask_stays_on_its_road_through_reading_and_cropping(tmp_path, form):
    bare = {"crs": None, "transform": None} if form == "no georeference" else {}
    mask = write_pair(tmp_path, 0, 0.4, **bare)
    if form == "degrees":
        reproject_raster(tmp_path / "images/0.tif", tmp_path / "images/0.tif", "EPSG:4326")
        (tmp_path / "masks/0.png").unlink()
        write_raster(tmp_path / "masks/0.tif", mask, transform=north_up(len(mask), 0.4))
    (tile,) = load_tiles(tmp_path, Reading(pixel_size_m=0.4))
    assert tile.road_px == pytest.approx(mask.sum() * 0.4**2, rel=0.05)
    inputs, targets, *_ = CropSampler([tile], [1], [], 1).batch(8, np.random.default_rng(0))
    seen = inputs[..., 3] > 0
    crops = [(red[on], road[on]) for red, road, on in zip(inputs[..., 0], targets, seen, strict=True) if road.any()]
    assert np.median([np.corrcoef(*crop)[0, 1] for crop in crops]) > 0.7
    assert not inputs[..., 4:].any()


def test_road_lines_label_the_image_seven_metres_wide_and_only_near_the_map(tmp_path):
    image = write_raster(tmp_path / "a.tif", ramp_picture(400, 400))
    road = gpd.GeoSeries([line((WEST - 50, SOUTH + 100.5), (WEST + 450, SOUTH + 100.5))], crs=UTM).to_crs(4326)
    (tile,) = load_tiles_with_roads(image, roadweave.read_map(road), Reading())
    assert np.flatnonzero(tile.road[:, 200]).tolist() == list(range(296, 303))
    assert np.flatnonzero(tile.valid[:, 200])[0] == pytest.approx(200, abs=1)


def test_fine_tuning_from_an_image_and_road_lines(command, town, town_image, steady_clock):
    roads = gpd.GeoSeries([town.roads], crs="EPSG:32625")
    roads.to_crs(4326).to_file("roads.geojson")
    roads.translate(5000, 0).to_file("elsewhere.gpkg")
    words = "train", town_image, "-o", "model", "--from", "default", "--minutes", 0.3, "--roads"
    assert "no line of --roads" in command(*words, "elsewhere.gpkg")[2]
    assert command(*words, "roads.geojson")[0] == 0
    assert roadweave.Model.open("model").manifest.training["pixel_f1"]["float"]["town.tif"] > 0.8


def test_fine_tuning_says_when_it_made_things_worse(command, town, town_image, steady_clock):
    gpd.GeoSeries([town.roads], crs="EPSG:32625").to_file("roads.gpkg")
    words = "train", town_image, "-o", "model", "--from", "default", "--roads", "roads.gpkg"
    status, out, _ = command(*words, "--minutes", 0.1, "--rate", 0.1)
    assert (status, "worse than the starting model" in out) == (0, True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "masks/1.png").unlink(), r"1\.tif has no mask"),
        (lambda folder: write_raster(folder / "masks/1.png", np.eye(9, dtype="uint8"), crs=None), "one size"),
        (lambda folder: write_raster(folder / "masks/1.tif", np.eye(300, dtype="uint8")), "two masks"),
    ],
)
def test_bad_training_folder_is_refused(folder, tmp_path, spoil, message):
    spoil(folder)
    with pytest.raises(roadweave.InputError, match=message):
        roadweave.train(folder, tmp_path / "model")


def test_unknown_architecture_lists_the_known_ones(folder, tmp_path):
    with pytest.raises(roadweave.InputError, match=r"plain.*d-linknet"):
        roadweave.train(folder, tmp_path / "model", arch="resnet")
