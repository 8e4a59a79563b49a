"""The networks that `--arch` names."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from roadweave.learning import light
from roadweave.learning.dlinknet import DLinkNet


@dataclass(frozen=True)
class Architecture:
    """A network that maps the input channels to `Outputs`."""

    build: Callable[..., nn.Module]
    # The context read around a window. Results are independent of the window if it spans the receptive field.
    halo_px: int
    measures_width: bool = True


ARCHITECTURES = {
    "plain": Architecture(light.plain, halo_px=192),
    "mobilenet-v4": Architecture(light.mobilenet_v4, halo_px=288),
    "mobilenet-v3": Architecture(light.mobilenet_v3, halo_px=288),
    # Its receptive field spans about 1,000 px each way, which would cost four times the work.
    "d-linknet": Architecture(DLinkNet, halo_px=288, measures_width=False),
}
DEFAULT_ARCHITECTURE = "plain"
