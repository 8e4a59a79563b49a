"""The papers' blocks and presets, and a user's own network."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio
import torch
from drawing import draw, line, write_raster
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import roadweave
from roadweave.geo.grid import Window
from roadweave.inference.runtime import Segmenter
from roadweave.learning import loop
from roadweave.learning.architectures import ARCHITECTURES
from roadweave.learning.crops import CropSampler
from roadweave.learning.layers import Outputs, Stem
from roadweave.learning.networks.attention import AdBlock, CrissCross, NonLocal
from roadweave.learning.networks.classics import where_largest
from roadweave.learning.presets import PRESETS
from roadweave.learning.tiles import Tile
from roadweave.learning.warps import elastic, flipped
from roadweave.traces.feature_sets import FEATURE_SETS
from roadweave.traces.fixes import Fixes


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.3)
    return module.double().eval()


def reached(module, shape, row, column):
    features = torch.rand(1, *shape, dtype=torch.float64, requires_grad=True)
    module(features)[0, :, row, column].sum().backward()
    return (features.grad[0].abs().sum(0) > 0).numpy()


@torch.no_grad()
def test_criss_cross_attention_equals_a_loop_over_each_pixels_row_and_column():
    block, features = randomised(CrissCross(16)), torch.randn(2, 16, 4, 6, dtype=torch.float64)
    query, key, value, found = (layer(features) for layer in (block.query, block.key, block.value, block))
    for item, row, column in np.ndindex(2, 4, 6):
        cross = [(y, x) for y, x in np.ndindex(4, 6) if y == row or x == column]
        weights = torch.stack([query[item, :, row, column] @ key[item, :, y, x] for y, x in cross]).softmax(0)
        gathered = sum(weight * value[item, :, y, x] for weight, (y, x) in zip(weights, cross, strict=True))
        assert torch.allclose(found[item, :, row, column], features[item, :, row, column] + gathered)


def test_one_pass_reaches_a_cross_and_two_reach_every_pixel():
    block, (rows, columns) = randomised(CrissCross(8)), np.indices((7, 9))
    assert np.array_equal(reached(block, (8, 7, 9), 2, 3), (rows == 2) | (columns == 3))
    assert reached(nn.Sequential(block, block), (8, 7, 9), 2, 3).all()


def test_the_dilated_stack_has_no_holes():
    stack = AdBlock(4).dilated.double().eval()
    for parameter in stack.parameters():
        nn.init.ones_(parameter)
    assert np.array_equal(reached(stack, (4, 21, 21), 10, 10), np.pad(np.ones((17, 17), bool), 2))


@torch.no_grad()
def test_the_non_local_block_equals_its_matrix_of_all_pairs():
    block, features = randomised(NonLocal(8)), torch.randn(1, 8, 3, 5, dtype=torch.float64)
    query, key, value = (layer(features)[0].flatten(1) for layer in (block.query, block.key, block.value))
    gathered = (query.T @ key / 15) @ value.T
    assert torch.allclose(block(features), features + block.output(gathered.T.reshape(1, 4, 3, 5)))


def test_segnet_unpools_as_torch_does():
    whole = torch.randperm(2 * 64).view(1, 2, 8, 8) / 10
    pooled, indexes = nn.functional.max_pool2d(whole, 2, return_indices=True)
    assert torch.equal(where_largest(whole, pooled), nn.functional.max_unpool2d(torch.ones_like(pooled), indexes, 2))


def test_the_networks_have_the_papers_parts():
    with torch.device("meta"):
        unet, ad_linknet = (ARCHITECTURES[name].build(pretrained=False) for name in ("unet", "ad-linknet"))
    assert sum(isinstance(module, nn.Conv2d | nn.ConvTranspose2d | Stem) for module in unet.modules()) == 23
    assert sum(parameter.numel() for parameter in unet.parameters()) == pytest.approx(31.03e6, rel=0.001)
    assert ad_linknet[1].weight.shape == (3, 6, 1, 1)
    blocks = [module for module in ad_linknet.modules() if isinstance(module, AdBlock)]
    assert [block.fusion.out_channels for block in blocks] == [64, 128, 256, 512, 512]


@pytest.mark.parametrize(
    ("preset", "expected"), [("tr2rm", (np.log(2) + 1 - 1 / 3) / 2), ("unet", np.log(2) + 1 - 1 / 5)]
)
def test_a_presets_loss_on_an_even_guess(preset, expected):
    # A quarter is road: the shared area is 1/8, the sum of both 3/4, and their union 5/8.
    road, known = torch.zeros(1, 200, 200), torch.full((1, 200, 200), 255)
    road[:, :50] = 255
    assert PRESETS[preset].loss(Outputs(torch.zeros(1, 1, 200, 200)), road, known, None) == pytest.approx(
        expected, 1e-3
    )


@pytest.mark.parametrize(("warp", "bends"), [(elastic, True), (flipped, False)])
def test_a_warp_moves_picture_and_label_together_and_only_the_elastic_one_bends(warp, bends):
    road = np.zeros((600, 600), np.uint8)
    road[np.arange(600) % 200 < 8] = 255
    tile = Tile("a", np.dstack([road] * 3 + [np.full_like(road, 255)]), road)
    crops = CropSampler([tile], [1], [], 1, warp=warp).batch(20, np.random.default_rng(0))
    assert np.abs(crops.channels[..., 0] - crops.road.astype(int)).max() < 50
    inner = crops.road[..., 50:-50].astype(int)
    assert (np.ptp(inner, axis=2).max((1,)) > 100).any() == bends


@pytest.mark.parametrize(
    ("name", "expected"), [("tr2rm", [1, 1, 1]), ("tr2rm-driving", [1, 1, 0]), ("tr2rm-walking", [1, 0, 0])]
)
def test_tr2rms_speed_limits_drop_the_faster_trips(name, expected):
    x = np.arange(100) + 0.5
    trips = [
        Fixes.of(np.c_[x, 0 * x + 10.5 * (at + 1)], x / speed, np.full(100, at))
        for at, speed in enumerate((2.5, 19, 21))
    ]
    density = FEATURE_SETS[name].prepare(Fixes.concat(trips), 1).draw(Window(0, 0, 40, 100))[..., 0]
    assert (density[[10, 21, 31], 50] > 0).tolist() == expected


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Bright roads on dark ground."""
    folder = tmp_path_factory.mktemp("data")
    for number in range(2):
        road = draw(*(line((0, y), (400, y + 30 * number)) for y in (100, 200, 300)), line((200, 0), (200, 400)))
        write_raster(folder / f"images/{number}.tif", np.array([60 + 150 * road] * 3, np.uint8))
        write_raster(folder / f"masks/{number}.tif", road.astype(np.uint8))
    return folder


def test_a_users_module_is_trained_run_and_fine_tuned(folder, tmp_path):
    module = nn.Conv2d(3, 1, 3, padding=1)
    model = roadweave.train(folder, tmp_path / "own", arch=module, preset="tr2rm", rate=0.05, minutes=0.05)
    assert roadweave.extract(folder / "images/0.tif", model=model).edges.length_m.sum() == pytest.approx(1600, rel=0.03)
    losses = pd.read_csv(model.folder / "losses.csv")
    assert losses.crops.iloc[-1] == model.manifest.training["crops"]
    assert losses.held_out_loss.iloc[-1] < losses.training_loss[0] / 2
    assert Image.open(model.folder / "losses.png").format == "PNG"
    with pytest.raises(roadweave.InputError, match="with its module as arch"):
        roadweave.train(folder, tmp_path / "again", start_from=model)


@pytest.mark.parametrize(
    ("module", "message"), [(nn.Conv2d(4, 1, 1), "this one fails"), (nn.Conv2d(3, 2, 1), "gives .2, 2,")]
)
def test_a_module_of_the_wrong_shape_is_refused_at_once(module, message, folder, tmp_path):
    with pytest.raises(roadweave.InputError, match=message):
        roadweave.train(folder, tmp_path / "own", arch=module)


def test_a_model_that_learned_only_with_traces_asks_for_them(folder, tmp_path, town, town_image):
    options = {"arch": nn.Conv2d(6, 1, 1), "preset": "tr2rm", "simulate_traces": True, "minutes": 0.001}
    model = roadweave.train(folder, tmp_path / "model", **options)
    assert (model.manifest.sources, model.manifest.trace_feature_version) == (["both"], 3)
    with pytest.raises(roadweave.InputError, match=r"only on imagery with traces.*--gps"):
        roadweave.extract(town_image, model=model)
    manifest = model.folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"sources": ["traces"]}))
    with pytest.raises(roadweave.InputError, match="on traces alone; give it --gps and no imagery"):
        roadweave.extract(town_image, model=model.folder)


def test_an_unknown_arch_lists_the_known_ones(folder, command):
    status, _, err = command("train", folder, "-o", "model", "--arch", "resnet")
    assert status == 2
    assert all(name in err for name in ("unet", "segnet-vgg16", "deeplabv3plus", "nl-linknet", "ad-linknet"))


@pytest.mark.skipif("ROADWEAVE_SLOW" not in os.environ, reason="takes 20 minutes of a core; set ROADWEAVE_SLOW=1")
@pytest.mark.parametrize("name", [name for name, architecture in ARCHITECTURES.items() if not architecture.is_light])
def test_each_network_trains_exports_and_extracts_without_torch(name, data, tmp_path):
    tiles, held_out = data / "train/massachusetts", "11128870"
    model = roadweave.train(tiles, tmp_path / "model", arch=name, minutes=0.3, hold_out=f"*{held_out}*")
    network = ARCHITECTURES[name].build(pretrained=False)
    network.load_state_dict(load_file(model.folder / "weights.safetensors"))
    with rasterio.open(tiles / f"images/{held_out}.tif") as file:
        rgb = file.read([1, 2, 3], window=((500, 700), (500, 790)))
    rgba = np.ascontiguousarray(np.dstack([*rgb, np.full_like(rgb[0], 255)]))
    expected = loop.predict(network, rgba)
    # After so few steps, some outputs are nearly flat.
    tolerance = min(1e-3, np.ptp(expected) / 100)
    assert np.abs(Segmenter(model.graphs["float"], threads=1).predict(rgba) - expected).max() < tolerance
    script = "import sys; sys.modules['torch'] = None; from roadweave.cli.main import run; run()"
    words = ["extract", write_raster(tmp_path / "a.tif", rgb), "--model", model.folder, "-o", tmp_path / "a.gpkg"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    assert roadweave.RoadNetwork.read(tmp_path / "a.gpkg").coverage.area.sum() == pytest.approx(200 * 290, rel=0.01)
