"""The input that every segmenter takes: eight bytes a pixel, zero where a source is absent."""

import numpy as np
from numpy.typing import NDArray

CHANNELS = ("red", "green", "blue", "imagery_valid", "trace_1", "trace_2", "trace_3", "traces_valid")
IMAGERY_VALID = CHANNELS.index("imagery_valid")
# Inputs are padded to a multiple of this, the coarsest stride of any architecture.
STRIDE_PX = 32
# The width output has one value for each square of this side.
WIDTH_STRIDE_PX = 4


def stack_channels(rgba: NDArray[np.uint8], traces: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
    """Lay a picture and its trace maps out as (rows, columns, channels), padded with unobserved ground."""
    rows, columns = rgba.shape[:2]
    stack = np.zeros((rows + -rows % STRIDE_PX, columns + -columns % STRIDE_PX, len(CHANNELS)), np.uint8)
    # Widening four bytes to eight is several times as fast as a strided copy.
    stack.view("<u8")[:rows, :columns] = rgba.view("<u4")
    if traces is not None:
        stack.view(np.uint32)[:rows, :columns, 1:] = traces.view(np.uint32)
    return stack
