"""Times in seconds since 1970, or since midnight where a file gives no date."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from roadweave.traces.readers.values import Floats, as_text, numbers, part, plain_numbers

DAY_S = 86_400
# Smaller times count from midnight or from a trip's start.
EARLIEST_DATED_S = 1e8
SPREADSHEET_1970_DAYS = 25_569
CLOCK = (
    r"(?i)^(?P<date>.*?)[ T,]*(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? *(?P<half>[AP]M)? *"
    r"(?:[A-Z]{1,5})? *(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)? *(?P<year>\d{4})?$"
)
ZONE = r"(?i):\d\d(?:[.,]\d+)? *(?:[AP]M)? *(?:Z|UTC|GMT|(?:[A-Z]{1,5})? *[-+]\d\d?:?(?:\d\d)?) *(?:\d{4})?$"
# Where a date could be read in several of these ways, the way that keeps a batch closest together wins.
DATE_FORMATS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y%m%d", "%y%m%d", "%d%m%y")


def seconds(time: pa.Array, date: pa.Array | None = None, header: str = "") -> Floats:
    """A time column, with its date column if it has one. A time without a zone is taken as it stands."""
    time_s = _times(time, header, beside_date=date is not None)
    if date is None or (time_s > EARLIEST_DATED_S).any():
        return time_s
    return time_s + day_starts(as_text(date))


def are_instants(column: pa.Array, header: str) -> bool:
    """Whether `seconds` gives UTC for a column, rather than what some clock showed."""
    if re.search(r"(?i)utc|gmt", header) or (pa.types.is_timestamp(column.type) and column.type.tz):
        return True
    if pa.types.is_temporal(column.type):
        return False
    some = column.drop_null()[:1000]
    if np.isfinite(counts := numbers(some)).any():
        typical = float(np.nanmedian(counts))
        return typical > EARLIEST_DATED_S and not _is_compact(typical)
    return bool(pc.any(pc.match_substring_regex(as_text(some), ZONE)).as_py())


def _is_compact(count: float) -> bool:
    """Such as 20140201000001."""
    return 1.98e13 < count < 2.1e13


def _times(column: pa.Array, header: str, *, beside_date: bool) -> Floats:
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.asarray(ticks / 1000 ** ("s", "ms", "us", "ns").index(column.type.unit))
    if (counts := plain_numbers(column)) is not None:
        return _counted(counts, header, beside_date=beside_date)
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            column[:8].cast(kind)
            return _times(column.cast(kind), header, beside_date=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
    written = _written(column)
    if np.isnan(written).all():
        return _counted(numbers(column), header, beside_date=beside_date)
    return written


def _counted(counts: Floats, header: str, *, beside_date: bool) -> Floats:
    """Numbers, whose unit shows in their size."""
    counts = np.where(np.isfinite(counts), counts, np.nan)
    known = counts[counts > 0]
    typical = np.median(known[:: len(known) // 1000 + 1]) if len(known) else 0
    hours, minutes, rest = counts // 10_000 % 100, counts // 100 % 100, counts % 100
    if _is_compact(typical):
        return day_starts(pa.array(counts // 1e6, from_pandas=True).cast(pa.int64()).cast(pa.string())) + (
            hours * 3600 + minutes * 60 + rest
        )
    if typical > EARLIEST_DATED_S:
        return np.asarray(counts / 1000.0 ** int(np.clip((np.log10(typical) - 8) // 3, 0, 3)))
    if re.search(r"(?i)(\b|_)ms\b|milli", header):
        return counts / 1000
    if beside_date and not ((minutes > 59) | (rest >= 60) | (counts >= 240_000)).any():  # 173418
        return hours * 3600 + minutes * 60 + rest
    gaps = np.diff(np.unique(known[:10_000]))
    if 30_000 < typical < 60_000 and len(gaps) and np.median(gaps) < 0.005:  # a spreadsheet's days
        return ((counts - SPREADSHEET_1970_DAYS) * DAY_S).round(2)
    return counts


def _written(column: pa.Array) -> Floats:
    """A clock time, after a date in any usual form or none."""
    matches = pc.extract_regex(pc.replace_substring_regex(as_text(column), r"(:\d\d),(\d)", r"\1.\2"), CLOCK)

    def said(name: str, text: str) -> Floats:
        return np.asarray(pc.equal(pc.ascii_upper(pc.struct_field(matches, name)), text).fill_null(False), float)

    hour = part(matches, "hour")
    hour = np.where(said("half", "AM") + said("half", "PM"), hour % 12 + 12 * said("half", "PM"), hour)
    zone_s = (part(matches, "zone_hour", 0) * 3600 + part(matches, "zone_minute", 0) * 60) * (1 - 2 * said("sign", "-"))
    clock_s = hour * 3600 + part(matches, "minute") * 60 + part(matches, "second", 0) - zone_s
    dates = as_text(pc.binary_join_element_wise(*(pc.struct_field(matches, name) for name in ("date", "year")), " "))
    if dates.null_count == len(dates):
        return clock_s
    # A spreadsheet writes midnight as the bare date.
    dates = pc.if_else(matches.is_valid(), dates, as_text(column))
    return np.nan_to_num(clock_s) + day_starts(dates)


def day_starts(text: pa.Array) -> Floats:
    """The start of each day, from text."""
    coded = text.dictionary_encode()
    words = pd.Series(coded.dictionary.to_pylist(), dtype=str)
    dashed = words.str.replace(r"[/.] ?| 00:00:00.*", "-", regex=True).str.strip("-")
    dashed = dashed.where(~dashed.str.fullmatch(r"\d{5}"), "0" + dashed)
    readings = [
        pd.to_datetime(dashed.where(dashed.str.len() >= (8 if form == "%Y%m%d" else 0)), format=form, errors="coerce")
        for form in DATE_FORMATS
    ]
    with warnings.catch_warnings(action="ignore"):
        named = words.where(words.str.contains("[A-Za-z]{3}"))
        readings.append(pd.to_datetime(named, format="mixed", errors="coerce", utc=True).dt.tz_localize(None))
    days_s = [(reading - pd.Timestamp(0).as_unit("s")).dt.total_seconds() for reading in readings]
    best = min(days_s, key=lambda day_s: (day_s.isna().sum(), day_s.max() - day_s.min()))
    return np.append(best.to_numpy(), np.nan)[np.asarray(coded.indices.fill_null(-1))]
