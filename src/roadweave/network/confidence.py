"""An edge's confidence: the chance that it lies on a real road."""

from collections.abc import Mapping

import numpy as np

from roadweave.inference.model import EVIDENCE
from roadweave.network.sketch import Chains, Flags, Floats, Sketch

# The weight of each kind of evidence in the log odds. These give the edge's mean probability.
UNCALIBRATED = {name: float(name == "mean") for name in EVIDENCE}
USUAL_LENGTH_M = 50
# Probabilities are kept this far from 0 and 1, where their log odds would be infinite.
MARGIN = 0.002


def evidence(sketch: Sketch, chains: Chains, on_boundary: Flags) -> Floats:
    """A row for each chain, and a column for each key of `UNCALIBRATED`."""
    weakest = chains.least(sketch.probability)
    probabilities = np.clip([chains.mean(sketch.probability), weakest], MARGIN, 1 - MARGIN)
    is_dead_end = ((sketch.degree == 1) & ~on_boundary)[chains.ends].any(1)
    length = np.log(np.maximum(chains.length_m, 1) / USUAL_LENGTH_M)
    return np.column_stack([np.ones(len(chains)), *np.log(probabilities / (1 - probabilities)), length, is_dead_end])


def confidence(evidence: Floats, calibration: Mapping[str, float]) -> Floats:
    """From 0 to 1, for each row of evidence."""
    return np.asarray(0.5 + 0.5 * np.tanh(evidence @ [calibration[name] for name in UNCALIBRATED] / 2))
