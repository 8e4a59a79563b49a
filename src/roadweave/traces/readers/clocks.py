"""A batch's times, as they were recorded or on the local clock."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from roadweave.errors import InputError
from roadweave.traces.readers import times, values
from roadweave.traces.readers.columns import Batch

# A zone's offset changes only on a quarter of an hour.
QUARTER_S = 900
LATEST_S = 9e9


@dataclass(frozen=True)
class LocalClock:
    """Asks for local times. Only those that name an instant need the zone."""

    zone: ZoneInfo | None

    @classmethod
    def of(cls, name: str | None) -> "LocalClock":
        """From the value of `--timezone`."""
        try:
            return cls(ZoneInfo(name) if name else None)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f"--timezone cannot be {name!r}; give a name such as America/New_York.") from None

    def reading(self, utc_s: values.Floats, name: str) -> values.Floats:
        """What it showed at some instants."""
        if self.zone is None:
            raise InputError(
                f"{name} has times with a zone, in UTC or as epochs, and hours must be local; "
                "name the local zone, as in --timezone America/New_York."
            )
        if np.nanmax(utc_s) < times.EARLIEST_DATED_S:
            raise InputError(f"{name} has times in UTC but no dates, so the local hour is unknown; add the dates.")
        quarter, quarters_s = pd.factorize(np.nan_to_num(utc_s).clip(0, LATEST_S) // QUARTER_S * QUARTER_S)
        local = pd.to_datetime(quarters_s, unit="s", utc=True).tz_convert(self.zone).tz_localize(None)
        return np.asarray(utc_s + (local.as_unit("s").asi8 - quarters_s)[quarter])


def read_times(batch: Batch, name: str, clock: LocalClock | None) -> values.Floats:
    """From the columns `time` and `date`; NaN without them."""
    columns = batch.columns
    role = "time" if "time" in columns else "date"
    if role not in columns:
        return np.full(len(batch), np.nan)
    header = batch.headers.get(role, "")
    time_s = times.seconds(columns[role], columns.get("date") if role == "time" else None, header)
    if role == "date" and not (time_s % times.DAY_S > 0).any():
        return np.full(len(time_s), np.nan)
    unread = np.isnan(time_s)
    if unread.any():
        words = values.as_text(columns[role].filter(unread)).drop_null()
        if len(words) > max(2, len(time_s) / 2):
            otherwise = "" if clock else ", or ignore them with --columns time=,date="
            raise InputError(
                f"{name} has times that cannot be read, such as {words[0].as_py()[:40]!r}; "
                f"write them like 2024-05-31 14:30:00{otherwise}."
            )
    if clock and not unread.all() and (batch.is_utc or times.are_instants(columns[role], header)):
        return clock.reading(time_s, name)
    return time_s
