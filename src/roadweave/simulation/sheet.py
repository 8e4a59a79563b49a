"""Drawing a simulated landscape's shapes, in metres from its corner."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from roadweave.geo.grid import Points
from roadweave.network.sketch import unit
from roadweave.simulation.texture import Pixels
from roadweave.traces.fixes import lengths

# A landscape is this many metres across, at a metre a pixel.
SIZE_M = 512
# Shapes are drawn this many times as fine and then averaged, as a camera would.
FINE = 2
FRACTION_BITS = 4
LINE_STEP_M = 4.0


def resampled(line: Points, step_m: float = LINE_STEP_M) -> Points:
    """A line with evenly spaced vertices."""
    along_m = np.r_[0, np.cumsum(lengths(np.diff(line, axis=0)))]
    at_m = np.linspace(0, along_m[-1], int(along_m[-1] / step_m) + 2)
    return np.column_stack([np.interp(at_m, along_m, axis) for axis in line.T])


def sideways(line: Points) -> Points:
    """The unit normal at each vertex."""
    steps = np.diff(line, axis=0)
    return np.asarray(unit(np.vstack([steps[:1], steps[:-1] + steps[1:], steps[-1:]]))[:, ::-1] * (1, -1))


def beside(line: Points, offset_m: ArrayLike) -> Points:
    """A parallel line; the offset may change along it."""
    return np.asarray(line + sideways(line) * np.reshape(offset_m, (-1, 1)))


def boxes(centres: Points, normals: Points, sides_m: ArrayLike) -> NDArray[np.float64]:
    """Corners as (n, 4, 2) of rectangles whose second side lies along the normal."""
    halves = np.broadcast_to(sides_m, centres.shape) / 2
    along, across = normals[:, ::-1] * (1, -1) * halves[:, :1], normals * halves[:, 1:]
    return np.asarray(centres[:, None] + np.stack([along + across, across - along, -along - across, along - across], 1))


def value_at(plane: NDArray[np.generic], xy: NDArray[np.float64]) -> NDArray[np.float32]:
    """A plane's values under points; those outside take the nearest edge's."""
    pixels = np.clip(xy, 0, SIZE_M - 1).astype(np.intp)
    return plane[pixels[..., 1], pixels[..., 0]].astype(np.float32)


class Sheet:
    """A transparent layer. A later shape replaces what is under it."""

    def __init__(self, bands: int = 4) -> None:
        self.pixels = np.zeros((SIZE_M * FINE, SIZE_M * FINE, bands), np.uint8)

    def strip(self, line: Points, width_m: ArrayLike, colour: ArrayLike, opacity: float = 1) -> None:
        """A strip along a line; the width may change along it."""
        # OpenCV also fills the outline, which adds half a fine pixel on each side.
        half_m = np.maximum(np.asarray(width_m) - 1 / FINE, 0) / 2
        ink = _inks(colour, opacity)[0]
        # The thick line rounds the ends, and fills the holes where the outline crosses itself in a bend.
        thickness = max(1, int(half_m.min() * FINE) * 2)
        cv2.polylines(self.pixels, [_fixed(line)], False, ink, thickness, shift=FRACTION_BITS)
        if thickness > 1:
            offsets = sideways(line) * np.reshape(half_m, (-1, 1))
            outline = np.vstack([line + offsets, (line - offsets)[::-1]])
            cv2.fillPoly(self.pixels, [_fixed(outline)], ink, shift=FRACTION_BITS)

    def threads(
        self, lines: "list[Points] | NDArray[np.float64]", colour: ArrayLike, opacity: float = 1, thickness: int = 1
    ) -> None:
        """Thin lines, with the thickness in fine pixels."""
        corners = [_fixed(line) for line in lines] if isinstance(lines, list) else list(_fixed(lines))
        cv2.polylines(self.pixels, corners, False, _inks(colour, opacity)[0], thickness, shift=FRACTION_BITS)

    def fill(self, corners: NDArray[np.float64], colours: ArrayLike, opacity: float = 1) -> None:
        """Convex shapes, each in its own colour or all in one."""
        inks = _inks(colours, opacity)
        for index, shape in enumerate(_fixed(corners)):
            cv2.fillConvexPoly(self.pixels, shape, inks[index % len(inks)], shift=FRACTION_BITS)

    def averaged(self) -> NDArray[np.uint8]:
        """The sheet at a metre a pixel."""
        return np.asarray(cv2.resize(self.pixels, (SIZE_M, SIZE_M), interpolation=cv2.INTER_AREA), np.uint8)

    def laid_on(self, picture: Pixels, texture: Pixels | float = 1, fade: Pixels | float = 1) -> Pixels:
        """The picture under this sheet, whose colours are multiplied by `texture` and opacity by `fade`."""
        *inks, opacity = cv2.split(self.averaged())
        clear, gain = 1 - opacity * np.float32(1 / 255) * fade, np.multiply(texture, fade, dtype=np.float32)
        bands = [under * clear + ink * gain for under, ink in zip(cv2.split(picture), inks, strict=True)]
        return np.asarray(cv2.merge(bands), np.float32)


def _inks(colours: ArrayLike, opacity: float) -> list[list[float]]:
    """Colours with their opacity, and already multiplied by it."""
    rows = np.clip(np.atleast_2d(colours), 0, 255)
    return list((np.column_stack([rows, np.full(len(rows), 255)]) * opacity).tolist())


def _fixed(xy: NDArray[np.float64]) -> NDArray[np.int32]:
    return np.rint((xy * FINE - 0.5) * 2**FRACTION_BITS).astype(np.int32, order="C")
