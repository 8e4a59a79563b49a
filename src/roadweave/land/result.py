"""A land-use map with its table of zones."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadweave.geo.grid import Grid
from roadweave.land.accuracy import Accuracy
from roadweave.outputs import StrPath


@dataclass(frozen=True, eq=False, repr=False)
class LandUse:
    """What `landuse` found.

    Attributes:
        codes: Each pixel's class on the image's grid; 0 is no data.
        grid: That grid's `crs` and `transform`.
        classes: Each code's name.
        zones: Each zone's `use`, its `probability` and `basis`, its `trips`, and the share of each class in it.
        demand: Trips by `zone_id`, `day` and `hour`.
        provenance: The `method`, each method's `cross_validation` figure, and the inputs' names.
        zone_accuracy: Against the test zones, if any were given.
        accuracy: Against the test pixels, if any were given.
        inputs: Files that writing must not replace.
    """

    codes: NDArray[np.uint8]
    grid: Grid
    classes: Mapping[int, str]
    zones: gpd.GeoDataFrame
    demand: pd.DataFrame
    provenance: Mapping[str, Any]
    zone_accuracy: Accuracy | None = None
    accuracy: Accuracy | None = None
    inputs: list[Path] = field(default_factory=list)

    @classmethod
    def read(cls, path: StrPath) -> "LandUse":
        """From a map that `write` made, and the table of zones beside it."""
        from roadweave.land import storage

        return storage.read(Path(path))

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the GeoTIFF, and beside it the zones as NAME-zones.gpkg and NAME-zones.csv."""
        from roadweave.land import storage

        storage.check_targets(Path(path), overwrite=overwrite, inputs=self.inputs)
        storage.write(self, Path(path))

    def shares(self) -> dict[int, float]:
        """Of the pixels that have a class, by code."""
        counts = {code: np.count_nonzero(self.codes == code) for code in self.classes}
        return {code: count / max(1, sum(counts.values())) for code, count in counts.items()}

    def summary(self) -> str:
        """The method and the classes' shares, and any test's tables."""
        shares = ", ".join(f"{share:.0%} {self.classes[code]}" for code, share in self.shares().items() if share)
        lines = [f"{shares}; by {self.provenance['method']}"]
        if (self.zones.basis == "balance").any():
            lines.append("With no --zone-labels, the zones were classed by their morning and evening balance of trips.")
        for title, accuracy in (("Test zones", self.zone_accuracy), ("Test pixels", self.accuracy)):
            lines += [f"\n{title}\n{accuracy.table()}"] if accuracy else []
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from roadweave.viewing import view

        return view(self)._repr_html_()

    def __repr__(self) -> str:
        return f"<LandUse: {self.summary().splitlines()[0]}>"
