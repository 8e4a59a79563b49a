"""Running a model over a scene, window by window."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from roadweave.geo.grid import Window
from roadweave.imagery.scene import Scene
from roadweave.inference.channels import IMAGERY_VALID, STRIDE_PX, WIDTH_STRIDE_PX
from roadweave.inference.runtime import Segmenter
from roadweave.network.probability import Estimate
from roadweave.network.widths import coarse

if TYPE_CHECKING:
    from roadweave.traces.feature_sets import TraceMaps

# A sliver of imagery narrower than this looks like a road whatever it shows.
MIN_GROUND = np.ones((21, 21), np.uint8)
# A width is kept where the imagery shows road, and the model expects to be off by less than this share.
MIN_WIDTH_PROBABILITY = 0.3
MAX_WIDTH_ERROR = 0.25


@dataclass(frozen=True)
class WindowPredictor:
    """Gives road probability in a window, and where it was observed.

    Windows and halos keep to the network's stride and the halo spans its receptive field, so nothing needs
    blending: each pixel gets the value that one pass over the whole scene would give it.
    """

    segmenter: Segmenter
    halo_px: int
    flips: bool

    def imagery(self, scene: Scene, window: Window) -> Estimate:
        """From imagery alone."""
        context = window.grown(self.halo_px).clipped(scene.mosaic.grid.whole)
        rgba = scene.read(context)
        core = window.within(context)
        observed = cv2.extractChannel(rgba, IMAGERY_VALID)
        opened = cv2.morphologyEx(
            observed, cv2.MORPH_OPEN, MIN_GROUND, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
        )
        broad = opened[core] > 0
        if not broad.any():
            return Estimate(np.zeros(window.shape, np.float32), observed[core] > 0)
        (probability,), *widths = self.segmenter.outputs(rgba, flips=self.flips)
        estimate = Estimate(probability[core] * broad, observed[core] > 0)
        if not widths:
            return estimate
        cells = coarse(window).within(coarse(context))
        width_px, error = widths[0][:, *cells]
        middles = slice(WIDTH_STRIDE_PX // 2, None, WIDTH_STRIDE_PX)
        is_road = probability[middles, middles][cells] > MIN_WIDTH_PROBABILITY
        return estimate._replace(width_px=np.where(is_road & (error < MAX_WIDTH_ERROR), width_px, np.nan))

    def with_traces(self, maps: "TraceMaps", scene: Scene | None, window: Window) -> Estimate:
        """From traces, and imagery if there is any. Only the ground near traces is observed, and only that is run."""
        context = window.grown(self.halo_px)
        context = context.clipped(scene.mosaic.grid.whole) if scene else context
        traces = maps.draw(context)
        near = traces[window.within(context)][..., -1] > 0
        probability = np.zeros(window.shape, np.float32)
        left, top, width, height = cv2.boundingRect(near.view(np.uint8))
        if width:
            top, left, bottom, right = np.add((top, left, top + height, left + width), window[:2] * 2).tolist()
            used = Window(top - top % STRIDE_PX, left - left % STRIDE_PX, bottom, right).clipped(window)
            seen = used.grown(self.halo_px).clipped(context)
            rgba = scene.read(seen) if scene else np.zeros((*seen.shape, 4), np.uint8)
            predicted = self.segmenter.outputs(rgba, traces[seen.within(context)], flips=self.flips)[0][0]
            probability[used.within(window)] = predicted[used.within(seen)]
        return Estimate(probability * near, near)
