"""The frozen plan for some imagery, and the picture in any window of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadweave.geo.area import Area
from roadweave.geo.grid import Window
from roadweave.imagery.bands import choose_bands
from roadweave.imagery.files import RasterFile, RasterSource, open_rasters
from roadweave.imagery.layer import Layer
from roadweave.imagery.mosaic import Mosaic, lay_out
from roadweave.imagery.placement import Placement, place
from roadweave.imagery.stretch import Stretch, sample_colours

COARSEST_IMAGERY_M = 2.5


@dataclass(frozen=True)
class Scene:
    """Everything scene-wide, settled before the first window is read."""

    mosaic: Mosaic
    stretches: Mapping[str, Stretch]

    @classmethod
    def of(
        cls,
        mosaic: Mosaic,
        samples: Mapping[str, NDArray[Any]] | None = None,
        fit: Callable[[NDArray[Any]], Stretch] = Stretch.of_samples,
    ) -> "Scene":
        """Settle a mosaic's stretch, from its `sample_colours` if those are at hand."""
        return cls(mosaic, {dtype: fit(seen) for dtype, seen in (samples or sample_colours(mosaic)).items()})

    def read(self, window: Window) -> NDArray[np.uint8]:
        """Stretched colours and validity as (rows, columns, 4); a pure function of the plan and the window."""
        return self.mosaic.compose(
            window, lambda layer, patch: self.stretches[layer.bands.dtype].to_rgba(patch.values), self.stretches
        )

    def describe(self) -> list[str]:
        """What was chosen, a line for each kind of file."""
        kinds: dict[str, list[Layer]] = {}
        for layer in self.mosaic.layers:
            choice = layer.bands.describe()
            if stretch := self.stretches.get(layer.bands.dtype):
                choice += f", stretched from about {min(stretch.low):.4g} to {max(stretch.high):.4g}"
            kinds.setdefault(f"{layer.placement.pixel_size_m:.2g} m pixels, {choice}", []).append(layer)
        return [
            f"{layers[0].file.name}{f' and {len(layers) - 1} more' if layers[1:] else ''}: {kind}."
            for kind, layers in kinds.items()
        ]


def imagery_layer(file: RasterFile, placement: Placement, bands: Sequence[int] | None) -> Layer:
    """A file as a picture."""
    with file.open() as dataset:
        return Layer(file, placement, choose_bands(dataset, file.name, bands))


def open_scenes(
    imagery: RasterSource,
    working_pixel_m: float,
    *,
    area: Area | None = None,
    pixel_size_m: float | None = None,
    bands: Sequence[int] | None = None,
    crs: str | None = None,
) -> list[Scene]:
    """Open, check and plan imagery, to be read at `working_pixel_m`."""
    return plan_scenes(open_layers(imagery, pixel_size_m, bands, crs), working_pixel_m, area)


def open_layers(
    imagery: RasterSource, pixel_size_m: float | None, bands: Sequence[int] | None, crs: str | None
) -> list[Layer]:
    """Open and check imagery."""
    return [
        imagery_layer(file, place(file, pixel_size_m=pixel_size_m, crs=crs, coarsest_m=COARSEST_IMAGERY_M), bands)
        for file in open_rasters(imagery)
    ]


def plan_scenes(layers: Sequence[Layer], pixel_size_m: float, area: Area | None = None) -> list[Scene]:
    """One plan for each far-apart cluster of imagery."""
    return [Scene.of(mosaic) for mosaic in lay_out(layers, pixel_size_m, area)]
