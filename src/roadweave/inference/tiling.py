"""Running a model over a scene, window by window."""

import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Window
from roadweave.imagery.scene import Scene
from roadweave.inference.channels import IMAGERY_VALID
from roadweave.inference.runtime import Segmenter


def predict_window(
    segmenter: Segmenter, scene: Scene, window: Window, *, halo_px: int, flips: bool
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Road probability in a window, and where it was observed.

    Windows and halos keep to the network's stride and the halo spans its receptive field, so nothing needs
    blending: each pixel gets the value that one pass over the whole scene would give it.
    """
    context = window.grown(halo_px).clipped(scene.mosaic.grid.whole)
    rgba = scene.read(context)
    core = window.within(context)
    observed = rgba[core][..., IMAGERY_VALID] > 0
    if not observed.any():
        return np.zeros(window.shape, np.float32), observed
    return segmenter.predict(rgba, flips=flips)[core], observed
