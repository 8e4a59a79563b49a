"""The networks that `--arch` names."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import nn

from roadweave.learning.networks import borrowed, classics, light, linknets
from roadweave.learning.validation import Predictor, in_windows


@dataclass(frozen=True)
class Architecture:
    """A network that maps the input channels to `Outputs`."""

    build: Callable[..., nn.Module]
    # The context read around a window. Results are independent of the window if it spans the receptive field.
    halo_px: int
    # A network that sees further than its halo, or needs much memory, always runs on windows of this side.
    window_px: int | None = None
    # None for as many as suit the device.
    batch_crops: int | None = None
    # Without batch normalisation, a bolder rate kills the ReLUs.
    max_rate: float = 1
    # The light networks also measure widths, and get an int8 graph.
    is_light: bool = True

    def in_windows(self, predict: Predictor) -> Predictor:
        """As `extract` will run the network."""
        return in_windows(predict, self.window_px, self.halo_px)


heavy = partial(Architecture, halo_px=64, window_px=512, batch_crops=4, is_light=False)

ARCHITECTURES = {
    "plain": Architecture(light.plain, halo_px=192),
    "mobilenet-v4": Architecture(light.mobilenet_v4, halo_px=288),
    "mobilenet-v3": Architecture(light.mobilenet_v3, halo_px=288),
    "unet": heavy(classics.unet, max_rate=1e-4),
    "segnet": heavy(classics.segnet),
    "segnet-vgg16": heavy(classics.segnet_vgg16),
    "fcn": heavy(classics.fcn),
    "fcn-vgg16": heavy(classics.fcn_vgg16, max_rate=1e-4),
    "densenet": heavy(borrowed.densenet),
    "deeplabv3plus": heavy(borrowed.deeplab_v3_plus),
    "linknet": heavy(borrowed.linknet),
    "d-linknet": heavy(linknets.d_linknet),
    "nl-linknet": heavy(linknets.nl_linknet),
    "ad-linknet": heavy(linknets.ad_linknet),
}
DEFAULT_ARCHITECTURE = "plain"
# What `model.json` calls a user's own module.
OWN_ARCHITECTURE = "own"
