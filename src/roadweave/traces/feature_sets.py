"""The kinds of feature map that a model can be trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError, require_choice
from roadweave.geo.grid import Window
from roadweave.inference.model import Model
from roadweave.traces.fixes import Fixes
from roadweave.traces.relative_maps import RelativeMaps
from roadweave.traces.tr2rm_maps import DRIVING_M_S, WALKING_M_S, Tr2rmMaps


class TraceMaps(Protocol):
    """Fixes made ready to draw."""

    def draw(self, window: Window) -> NDArray[np.uint8]:
        """The four trace channels; a pure function of the window."""


@dataclass(frozen=True)
class FeatureSet:
    """A way to turn traces into channels."""

    name: str
    # What `model.json` records as `trace_feature_version`.
    version: int
    prepare: Callable[[Fixes, float], TraceMaps]
    # Without imagery, pixels are this many times as wide, so that the network sees from one sparse fix to the next.
    scale_alone: int


FEATURE_SETS = {
    features.name: features
    for features in (
        FeatureSet("relative", 1, RelativeMaps, 2),
        FeatureSet("tr2rm", 2, Tr2rmMaps, 1),
        FeatureSet("tr2rm-driving", 3, partial(Tr2rmMaps, max_speed_m_s=DRIVING_M_S), 1),
        FeatureSet("tr2rm-walking", 4, partial(Tr2rmMaps, max_speed_m_s=WALKING_M_S), 1),
    )
}


def choose_feature_set(name: str | None, start: Model | None) -> FeatureSet:
    """The maps to train on: as named, or else the starting model's, or else ours."""
    if name is None and start and start.manifest.trace_feature_version is not None:
        return feature_set_of(start)
    require_choice("--trace-maps", name := name or "relative", tuple(FEATURE_SETS))
    return FEATURE_SETS[name]


def feature_set_of(model: Model) -> FeatureSet:
    """The maps that a model was trained on."""
    version = model.manifest.trace_feature_version
    if version is None:
        raise InputError(
            f"{model.folder} was trained on imagery alone; leave out --gps, or train with --gps or --simulate-traces."
        )
    for features in FEATURE_SETS.values():
        if features.version == version:
            return features
    raise InputError(f"{model.folder} needs trace maps that this release lacks; upgrade roadweave.")
