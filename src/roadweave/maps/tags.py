"""Ids, one-way flags and bridges, as maps spell them."""

import numpy as np
import pandas as pd

YES = ("yes", "y", "true", "t", "1")
NO = ("no", "n", "false", "f", "0")
FLOWS = dict.fromkeys((*YES, "ft"), 1) | dict.fromkeys(("-1", "reverse", "tf"), -1) | dict.fromkeys(NO, 0)
# Geofabrik's shapefiles: both ways, forwards, and backwards.
LETTER_FLOWS = {"b": 0, "f": 1, "t": -1}
ID_COLUMNS = ("map_id", "osm_id", "osmid", "id", "road_id", "objectid", "fid")


def tags_of(table: pd.DataFrame) -> pd.DataFrame:
    """`map_id`, `flow` and `bridge` from columns with their usual names; null where the table does not say."""
    columns = {str(name).strip().lower(): name for name in table.columns}

    def text(*names: str) -> pd.Series:
        for name in (name for name in names if name in columns):
            # One null turns a column of integers into floats, which must not be spelled 7.0.
            return table[columns[name]].convert_dtypes().astype("string").str.strip()
        return pd.Series(index=table.index, dtype="string")

    oneway, bridge = text("oneway", "one_way").str.lower(), text("bridge").str.lower()
    flow = oneway.map(LETTER_FLOWS if oneway.isin(["b"]).any() else FLOWS, na_action="ignore")
    is_bridge = (~bridge.isin(NO)).astype("boolean").mask(bridge.isna() | bridge.isin(["", "none", "null", "nan"]))
    return pd.DataFrame(
        {"map_id": text(*ID_COLUMNS), "flow": flow.to_numpy(float, na_value=np.nan), "bridge": is_bridge}
    )
