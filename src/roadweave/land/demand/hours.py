"""The day of the week and the hour of a row or a matrix."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from roadweave.errors import InputError
from roadweave.land.tables import words_of
from roadweave.traces.readers import times
from roadweave.traces.readers.clocks import LocalClock, read_times
from roadweave.traces.readers.columns import Batch
from roadweave.traces.readers.values import Floats, as_text

DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Where a file says only which kind of day it is, or nothing.
WEEKDAY, WEEKEND, ANY_DAY = 7, 8, 9
DAY_KINDS = {"weekday": WEEKDAY, "workday": WEEKDAY, "wd": WEEKDAY, "weekend": WEEKEND, "we": WEEKEND}
FIRST_DAY_OF_1970 = 3
# Transport models count on past midnight.
LAST_HOUR = 47
HOUR = re.compile(
    r"h?(\d\d?)(?:[.,]\d+|(?:[:h]\d\d){0,2})h?(?: ?([ap])\.?m\.?)?(?: ?(?:-|\u2013|to) ?\d\d?(?::\d\d)?)?"
)
DATE = re.compile(r"((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")
NUMBERED_DAY = re.compile(r"(?i)(?<![a-z])d(?:ay|ow)?_?([0-6])(?=[-_ ]h?\d|h)")
FLAGS = dict.fromkeys(("1", "true", "yes"), WEEKEND) | dict.fromkeys(("0", "false", "no"), WEEKDAY)


class When(NamedTuple):
    """For each row, or for all: the day, from 0 for Monday, and the hour. NaN where a cell does not say."""

    day: Floats
    hour: Floats


def day_named(word: str) -> int | None:
    """From a day's name or its start, or the name of a kind of day."""
    word = word.rstrip(".")
    days = [day for day, name in enumerate(DAY_NAMES) if len(word) > 2 and name.startswith(word)]
    return days[0] if days else DAY_KINDS.get(word.removesuffix("s"))


def when_at(local_s: Floats) -> When:
    """From the local clock's seconds, since 1970 or since midnight."""
    day = (local_s // times.DAY_S + FIRST_DAY_OF_1970) % 7
    return When(np.where(local_s < times.EARLIEST_DATED_S, ANY_DAY, day), local_s // 3600 % 24)


def when_of(batch: Batch, name: str, clock: LocalClock) -> When:
    """From a time or an hour, with a date, a day of the week, a flag for weekends, or none of these."""
    columns, hour = batch.columns, None
    dated: dict[str, str] = {role: role for role in ("time", "date") if role in columns}
    for role in [role for role in ("time", "hour") if role in columns]:
        if (hours := _hours(columns[role], batch.headers[role], name)) is not None:
            hour = hours
            dated.pop(role, None)
        else:
            dated.setdefault("time", role)
    if "day" in columns and re.search(r"\d[-/.]\d+[-/.]\d", str(columns["day"][0])):
        dated.setdefault("date", "day")
    if "time" in dated:
        when = when_at(read_times(batch.renamed(dated), name, clock))
    elif "date" in dated:
        when = when_at(times.day_starts(as_text(columns[dated["date"]])))._replace(hour=np.full(1, np.nan))
        if hour is None:  # it may hold whole times
            when = when_at(read_times(batch.renamed(dated), name, clock))
    else:
        when = When(np.full(1, ANY_DAY, float), np.full(1, np.nan))
    if not (when.day < WEEKDAY).any() and (given := sorted({"day", "weekend"} & set(columns))):
        kind = given[0]
        when = when._replace(day=_days(columns[kind], batch.headers[kind], name, is_flag=kind == "weekend"))
    return when if hour is None else when._replace(hour=hour)


def day_in(text: str) -> int:
    """The day that the name of a file or a matrix gives as a date, a word or like d5; or else ANY_DAY."""
    if found := DATE.search(text):
        with suppress(ValueError):
            return date(int(found[1]), int(found[2]), int(found[3])).weekday()
    if found := NUMBERED_DAY.search(text):
        return int(found[1])
    days = (day_named(word) for word in re.findall("[a-z]+", text.casefold()))
    return next((day for day in days if day is not None), ANY_DAY)


def when_named(text: str) -> When | None:
    """From the name of a file or a matrix, such as od_07, sat_1700 or 2024-05-31T07; None if it is not plain."""
    day, text = day_in(text), NUMBERED_DAY.sub(" ", DATE.sub(" ", text)).casefold()
    text = re.sub(r"(?<!\d)(\d\d?)(?:[:h]00)+|(?<!\d)(\d\d)00(?:00)?(?!\d)|(?<!\d)(?:19|20)\d\d(?!\d)", r"\1\2", text)
    hours = [_on_24_hours(*pair) for pair in re.findall(r"(\d+)(?: ?([ap])m(?![a-z]))?", text)]
    is_plain = hours and (hours[1:] in ([], [hours[0] + 1]) or not any(hours[1:])) and hours[0] <= LAST_HOUR
    return When(np.full(1, day, float), np.full(1, hours[0] % 24, float)) if is_plain else None


def _on_24_hours(hour: str, half: str | None) -> int:
    return int(hour) % 12 + 12 * (half == "p") if half else int(hour)


def _hours(column: pa.Array, header: str, name: str) -> Floats | None:
    """None for a column that holds mostly other things, such as whole times."""

    def parsed(cells: pa.Array) -> Floats:
        words, word_at = words_of(cells, name)
        hours = [_on_24_hours(*found.groups()) if (found := HOUR.fullmatch(word)) else np.nan for word in words]
        return np.array(hours, float)[word_at]

    spread = column.take(np.linspace(0, len(column) - 1, 100, dtype=int))
    if pa.types.is_timestamp(column.type) or not np.mean(parsed(spread) <= LAST_HOUR) > 0.9:
        return None
    if re.search(r"(?i)utc|gmt", header):
        raise InputError(f"{name} has {header}, and hours must be local; give whole times, or local hours.")
    hours = parsed(column)
    return np.where(hours <= LAST_HOUR, hours % 24, np.nan)


def _days(column: pa.Array, header: str, name: str, *, is_flag: bool) -> Floats:
    words, word_at = words_of(column, name)
    numbered = FLAGS if is_flag else {str(day): day for day in range(7)}
    days = [numbered.get(word, day_named(word)) for word in words]
    for word in (word for word, day in zip(words, days, strict=True) if word and day is None):
        raise InputError(
            f"{name} has {header} {word[:30]!r}; number the days from 0 for Monday to 6 for Sunday, "
            "or write their names, or weekday and weekend."
        )
    return np.array(days, float)[word_at]
