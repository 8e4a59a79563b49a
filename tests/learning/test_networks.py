import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from roadweave.inference.runtime import Segmenter
from roadweave.learning import export, loop
from roadweave.learning.architectures import ARCHITECTURES
from roadweave.learning.layers import Stem, widened
from roadweave.learning.muon import Muon
from roadweave.learning.networks.attention import AdBlock, NonLocal
from roadweave.learning.networks.classics import SegNet
from roadweave.learning.optimiser import directions_of

LIGHT = ["plain", "mobilenet-v3", "mobilenet-v4"]


def build(name):
    torch.manual_seed(0)
    return ARCHITECTURES[name].build(pretrained=False).eval()


def gflop_per_tile(network):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(torch.zeros(1, 8, 128, 128))
    return counter.get_total_flops() * 64 / 1e9


@pytest.mark.parametrize("name", LIGHT)
def test_light_network_is_within_the_budget(name):
    assert gflop_per_tile(build(name)) < 15


def test_d_linknet_has_the_published_size():
    assert sum(parameter.numel() for parameter in build("d-linknet").parameters()) == pytest.approx(31.1e6, rel=0.005)


@pytest.mark.parametrize("name", LIGHT)
def test_halo_spans_the_receptive_field(name):
    halo_px = ARCHITECTURES[name].halo_px
    channels = (255 * torch.rand(1, 8, 32, 2 * halo_px + 96, dtype=torch.float64)).requires_grad_()
    build(name).double()(channels).road_logits[..., halo_px + 32 : halo_px + 64].sum().backward()
    reached = channels.grad.abs().sum((0, 1, 2)).nonzero()
    assert 32 <= reached.min() < 96
    assert reached.max() < 2 * halo_px + 64


def test_stem_equals_its_convolution_on_normalised_colours():
    conv, rgb = torch.nn.Conv2d(3, 4, 3, 2, 1, bias=False), 255 * torch.rand(1, 3, 8, 8)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    channels = torch.cat([rgb, torch.full((1, 1, 8, 8), 255), torch.zeros(1, 4, 8, 8)], 1)
    assert torch.allclose(Stem(conv)(channels), conv((rgb / 255 - mean) / std), atol=1e-5)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_network_gives_a_logit_for_each_pixel_and_all_its_weights_learn(name):
    network = build(name).train()
    outputs = network(255 * torch.rand(2, 8, 64, 32))
    assert outputs.road_logits.shape == (2, 1, 64, 32)
    sum(output.sum() for output in outputs if output is not None).backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def attending():
    """The papers' unusual operations in one small network, since exporting each whole one takes up to a minute."""
    torch.manual_seed(0)
    blocks = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3, padding=1), AdBlock(8), NonLocal(8), torch.nn.Conv2d(8, 64, 1)
    )
    for parameter in blocks.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return widened(SegNet([blocks], [torch.nn.Identity()]))


@pytest.mark.parametrize("name", [*LIGHT, "attending"])
def test_exported_graph_matches_torch_at_another_size(name, tmp_path):
    network = build(name) if name in LIGHT else attending()
    rgba = np.random.default_rng(0).integers(0, 256, (70, 101, 4), "uint8")
    with torch.no_grad():  # gives batch normalisation real statistics, or the output is flat
        for _ in range(30):
            network.train()(255 * torch.rand(2, 8, 64, 64))
    export.write_float_graph(network, ["road"], tmp_path / "float.onnx")
    expected = loop.predict(network, rgba)
    assert np.ptp(expected) > 0.01
    assert np.abs(Segmenter(tmp_path / "float.onnx", threads=1).predict(rgba) - expected).max() < 1e-3


def test_directions_are_across_the_road_and_mark_a_crossing():
    rows, columns = np.indices((128, 128))
    upright, level, slanted = abs(columns - 66) < 4, abs(rows - 66) < 4, abs(rows - columns) < 5
    masks = torch.tensor(np.array([upright, level, slanted, upright | level]), dtype=torch.float32)
    expected = [[1, 0, 0], [-1, 0, 0], [0, -1, 0], [0, 0, 1]]
    assert directions_of(masks)[..., 16, 16].numpy() == pytest.approx(np.array(expected), abs=0.05)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_steps_as_torchs_own_does(shape):
    torch.manual_seed(0)
    ours, theirs = torch.ones(shape), torch.ones(shape)
    optimisers = Muon([ours], 0.05), torch.optim.Muon([theirs], weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - 1).norm()
