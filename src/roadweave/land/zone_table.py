"""The tables of a result's zones."""

import geopandas as gpd
import numpy as np
import pandas as pd
from pyproj import CRS

from roadweave.land.demand.tally import KINDS_OF_DAY
from roadweave.land.legend import Legend
from roadweave.land.mapping import Mapped
from roadweave.land.uses import Uses
from roadweave.land.zones import Zones
from roadweave.traces.readers.values import Floats


def zone_table(
    zones: Zones, trips: Floats, uses: Uses | None, mapped: Mapped, legend: Legend, crs: CRS | None
) -> gpd.GeoDataFrame:
    """Without `uses`, a zone's use is the one that the image gave its pixels."""
    weights = (uses.posteriors[:, :-1] if uses else mapped.posterior_sums)[: len(legend.uses)]
    basis = uses.basis if uses else np.where(weights.any(0), "image", "none")
    with np.errstate(invalid="ignore"):
        probability, shares = weights.max(0) / weights.sum(0), mapped.pixels / mapped.pixels.sum(0)
    columns = {
        "zone_id": zones.ids,
        "use": pd.Series(np.array(legend.uses)[weights.argmax(0)]).mask(basis == "none"),
        # A label or a rule has no measured probability.
        "probability": np.where(np.isin(basis, ["demand", "image"]), probability, np.nan).astype(float).round(3),
        "basis": basis,
        "trips": trips.sum((1, 2, 3)).round(3),
    }
    by_code = sorted(zip(legend.codes.values(), legend.names, shares.round(4), strict=True), key=lambda one: one[0])
    return gpd.GeoDataFrame(
        columns | {f"share_{name}": one for _, name, one in by_code}, geometry=zones.shapes.to_crs(crs)
    )


def demand_table(zones: Zones, trips: Floats) -> pd.DataFrame:
    """A row for each zone, kind of day that has trips, and hour."""
    kinds = trips.any((0, 2, 3))
    rows = pd.MultiIndex.from_product(
        [zones.ids, np.array(KINDS_OF_DAY)[kinds], range(24)], names=["zone_id", "day", "hour"]
    )
    return pd.DataFrame(
        np.moveaxis(trips[:, kinds], 2, 3).reshape(-1, 2), rows, ["generated", "attracted"]
    ).reset_index()
