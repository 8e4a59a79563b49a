"""Running a model over a scene, window by window."""

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Window
from roadweave.imagery.scene import Scene
from roadweave.inference.channels import IMAGERY_VALID
from roadweave.inference.runtime import Segmenter

# A sliver of imagery narrower than this looks like a road whatever it shows.
MIN_GROUND = np.ones((21, 21), np.uint8)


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
    observed = np.ascontiguousarray(rgba[..., IMAGERY_VALID])
    opened = cv2.morphologyEx(observed, cv2.MORPH_OPEN, MIN_GROUND, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    broad = opened[core] > 0
    if not broad.any():
        return np.zeros(window.shape, np.float32), observed[core] > 0
    return segmenter.predict(rgba, flips=flips)[core] * broad, observed[core] > 0
