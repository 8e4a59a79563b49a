"""NMEA 0183 logs: the RMC and GGA sentences of any satellite system."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import xor
from pathlib import Path

import pandas as pd
import pyarrow as pa

from roadweave.traces.readers.columns import Batch
from roadweave.traces.readers.delimited import blocks_of_lines, open_text

SENTENCE = re.compile(r"\$([A-Z]{2}(?:RMC|GGA),[-+.,\w]{20,160})(?:\*([0-9A-Fa-f]{2}))?", re.ASCII)
POSITION = re.compile(r"(\d\d)(\d\d)(\d\d(?:\.\d+)?),(?:A,)?(\d\d)(\d\d\.\d+),([NS]),(\d{2,3})(\d\d\.\d+),([EW]),(.*)")
# GGA's qualities that are a real fix, as opposed to none, dead reckoning or simulation.
REAL_FIXES = tuple("12345")


def read_nmea(path: Path) -> Iterator[Batch]:
    """One receiver's log. Sentences that fail their checksum, or report no fix, are counted as unreadable."""
    date = None
    with open_text(path) as file:
        for block in blocks_of_lines(file, path):
            rows = [_parse(*sentence) for sentence in SENTENCE.findall(block)]
            table = pd.DataFrame(filter(None, rows), columns=["time", "lon", "lat", "date", "elevation"])
            # The two sentences of one instant share a time; only RMC has the date, and only GGA the elevation.
            table = table.groupby((table.time.diff() != 0).cumsum()).first()
            days = pd.to_datetime(table.pop("date"), format="%d%m%y", errors="coerce").ffill().bfill()
            date = days.iloc[-1] if days.notna().any() else date
            if date is not None:
                table["time"] = days.fillna(date) + pd.to_timedelta(table.time, "s")
            columns = {role: pa.array(table[role].to_numpy(), from_pandas=True) for role in table}
            yield Batch(columns, unreadable_rows=rows.count(None), owner=str(path), is_utc=True)


def _parse(body: str, checksum: str) -> tuple[float, float, float, str | None, str | None] | None:
    match = POSITION.fullmatch(body[6:])
    if not match or (checksum and int(checksum, 16) != reduce(xor, body.encode())):
        return None
    hours, minutes, seconds, lat_degrees, lat_minutes, north, lon_degrees, lon_minutes, east, tail = match.groups()
    more, is_rmc = [*tail.split(","), "", "", ""], body[2:5] == "RMC"
    if not is_rmc and more[0] not in REAL_FIXES:
        return None
    return (
        int(hours) * 3600 + int(minutes) * 60 + float(seconds),
        (int(lon_degrees) + float(lon_minutes) / 60) * (1 if east == "E" else -1),
        (int(lat_degrees) + float(lat_minutes) / 60) * (1 if north == "N" else -1),
        more[2] or None if is_rmc else None,
        None if is_rmc else more[3] or None,
    )
