"""Users' files as one set of fixes in WGS 84, with the user's ids replaced by serial numbers."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from roadweave.errors import InputError, first_few
from roadweave.memory import give_back_memory
from roadweave.traces.cleaning import CUTS
from roadweave.traces.datums import in_degrees
from roadweave.traces.files import TraceFile, name_of, read_batches
from roadweave.traces.fixes import NO_ID, Fixes
from roadweave.traces.readers import times, values
from roadweave.traces.readers.clocks import LocalClock, read_times
from roadweave.traces.readers.columns import Batch, NamedColumns, check_roles, plain_name
from roadweave.traces.readers.tables import require_few_enough

# Receivers without a fix report zero. There is no land within a degree of it.
NULL_ISLAND_DEGREES = 1.0
# Porto's format gives each trip's start, and then a position at this interval.
POLYLINE_INTERVAL_S = 15.0
Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Ledger:
    """What was read, and what became of it."""

    files: list[TraceFile]
    # By reason: the fixes dropped and the trips cut, and under "read" all rows.
    counts: Counter[str]
    period: str
    has_ids: bool

    @property
    def name(self) -> str:
        """The first file's name, and how many follow."""
        return first_few(list(map(name_of, self.files)), 1)

    def losses(self, *, cuts: bool = False) -> str:
        """The counts of fixes dropped, or of trips cut, as part of a sentence."""
        listed = (reason for reason, count in self.counts.items() if count and reason != "read")
        return ", ".join(f"{self.counts[reason]:,} {reason}" for reason in listed if (reason in CUTS) == cuts)

    def describe(self) -> list[str]:
        """What was read, dropped and cut."""
        lines = [f"{self.name}: {self.counts['read']:,} fixes, {self.period}."]
        lines += [f"Fixes dropped: {self.losses()}."] if self.losses() else []
        return lines + ([f"Trips cut: {self.losses(cuts=True)}."] if self.losses(cuts=True) else [])


def read_traces(
    files: list[TraceFile], columns: NamedColumns | None, crs: str | None, clock: LocalClock | None = None
) -> tuple[Fixes, Ledger]:
    """Read in batches, keeping only the fixes that are on the Earth. They are not yet sorted or cleaned."""
    check_roles(columns or {})
    in_degrees(np.empty((0, 2)), crs)  # refuses an unknown CRS before any file is read
    reader, parts = _Reader(crs, clock), []
    for number, file in enumerate(files):
        for batch in read_batches(file, columns or {}):
            try:
                parts.append(reader.convert(batch, number, name_of(file)))
            except pa.ArrowException as error:
                raise InputError(
                    f"{name_of(file)} has coordinates, times or ids that are neither numbers nor text; see --columns."
                ) from error
            require_few_enough(reader.counts["read"], name_of(file))
    ledger = Ledger(files, reader.counts, "", reader.has_ids)
    if not sum(map(len, parts)):
        fix = (
            f" ({ledger.losses()}); write places like -58.38 or 58.38W" if ledger.losses() else "; give recorded tracks"
        )
        raise InputError(f"{ledger.name} holds no usable GPS fix{fix}.")
    fixes = Fixes.concat(parts)
    del parts
    give_back_memory()
    _forget_frozen_clocks(fixes)
    timed = np.isfinite(fixes.time_s)
    if not timed.all():
        stray = ~timed & (np.bincount(fixes.trip, timed) > 0)[fixes.trip]
        fixes = fixes.without(stray, "without a time", reader.counts)
    return _with_days(fixes), replace(ledger, period=_period(fixes.time_s[np.isfinite(fixes.time_s)]))


class _Reader:
    """Converts batches, and remembers the ids met so far."""

    def __init__(self, crs: str | None, clock: LocalClock | None) -> None:
        self._clock = clock
        self.counts: Counter[str] = Counter()
        self.has_ids = False
        self._serials: dict[object, int] = {}
        self._lines = 0
        self._crs = crs

    def convert(self, batch: Batch, file_number: int, name: str) -> Fixes:
        """One batch's usable fixes."""
        batch = batch.filled()
        columns, time_s = batch.columns, read_times(batch, name, self._clock)
        elevation_m = values.numbers(columns["elevation"]) if "elevation" in columns else np.full(len(time_s), np.nan)
        trip, vehicle = self._identify(columns, batch, file_number)
        if "lon" in columns and "lat" in columns:
            xy = np.column_stack(
                [_read_axis(columns, batch, role, mark) for role, mark in (("lon", "ew"), ("lat", "ns"))]
            )
        else:
            xyz, row, starts_line = values.vertices(columns.get("lonlat", columns.get("latlon")))
            empty = len(time_s) - len(np.unique(row))
            self.counts.update({"read": empty, "unreadable": empty})
            xy = np.ascontiguousarray(xyz[:, :2] if "lonlat" in columns else xyz[:, 1::-1])
            time_s, trip, vehicle = time_s[row], trip[row], vehicle[row]
            elevation_m = np.where(np.isnan(elevation_m[row]), xyz[:, 2], elevation_m[row])
            if starts_line.any():
                time_s, trip, vehicle = self._as_lines(row, starts_line, time_s, vehicle, columns, batch)
        self.counts.update({"read": len(xy) + batch.unreadable_rows, "unreadable": batch.unreadable_rows})
        return self._on_earth(Fixes(xy, time_s, trip, vehicle, elevation_m.astype(np.float32)), batch, name)

    def _identify(self, columns: dict[str, pa.Array], batch: Batch, file_number: int) -> tuple[Codes, Codes]:
        """Vehicle ids hold across files. Trip ids hold within a file and a vehicle, since they often start again."""
        count = len(batch)
        if "id" in columns and 2 * len(columns["id"].unique()) <= count:
            columns["vehicle"] = columns["id"]
        self.has_ids |= "vehicle" in columns or "trip" in columns

        def coded(role: str) -> tuple[NDArray[np.int64], list[str | None]]:
            if role not in columns:
                return np.zeros(count, np.int64), [None]
            ids = columns[role].dictionary_encode(null_encoding="encode")
            return np.asarray(ids.indices, np.int64), values.as_text(ids.dictionary).to_pylist()

        (vehicle, vehicle_ids), (trip, trip_ids) = coded("vehicle"), coded("trip")
        pair, pairs = pd.factorize(vehicle * len(trip_ids) + trip)
        serials = []
        for key in pairs.tolist():
            vehicle_id, trip_id = vehicle_ids[key // len(trip_ids)], trip_ids[key % len(trip_ids)]
            track = (vehicle_id, trip_id, None if vehicle_id and not trip_id else file_number)
            owner = vehicle_id or batch.owner or (trip_id and track)
            serials.append((self._serial(track), self._serial(owner) if owner else NO_ID))
        tracks, vehicles = np.array(serials, np.int32).reshape(-1, 2).T
        return tracks[pair], vehicles[pair]

    def _serial(self, key: object) -> int:
        return self._serials.setdefault(key, len(self._serials))

    def _as_lines(
        self,
        row: NDArray[np.integer],
        starts_line: NDArray[np.bool_],
        time_s: values.Floats,
        vehicle: Codes,
        columns: dict[str, pa.Array],
        batch: Batch,
    ) -> tuple[values.Floats, Codes, Codes]:
        """Each line is a trip. One time cannot date its vertices, except in Porto's format."""
        starts = starts_line | (np.diff(row, prepend=-1) != 0)
        line, count = np.cumsum(starts) - 1, int(starts.sum())
        trip = np.array([self._serial(self._lines + index) for index in range(count)], np.int32)[line]
        self._lines += count
        self.has_ids = True
        interval_s = POLYLINE_INTERVAL_S if plain_name(batch.headers.get("lonlat", "")) == "polyline" else np.nan
        time_s = time_s + (np.arange(len(line)) - np.flatnonzero(starts)[line]) * interval_s
        return time_s, trip, vehicle if {"vehicle", "trip"} & set(columns) else trip[np.searchsorted(row, row)]

    def _on_earth(self, fixes: Fixes, batch: Batch, name: str) -> Fixes:
        fixes = fixes.without(~np.isfinite(fixes.xy[:, 0] + fixes.xy[:, 1]), "unreadable", self.counts)
        fixes = fixes.without(np.maximum(*np.abs(fixes.xy).T) < NULL_ISLAND_DEGREES, "at (0, 0)", self.counts)
        lon_lat = in_degrees(fixes.xy, self._crs or (batch.crs and str(batch.crs)))
        lon, lat = np.abs(lon_lat).T
        impossible = ~((lon <= 360) & (lat <= 90))
        if 2 * impossible.sum() > len(fixes) and (len(fixes) > 10 or self.counts["read"] <= 10):
            if np.median(lon) <= 90 and np.median(lat) <= 180:
                raise InputError(f"{name} has latitudes beyond 90°; swap longitude and latitude, with --columns.")
            raise InputError(f"{name} has coordinates that are not degrees; give their CRS with --gps-crs.")
        return fixes.moved(lon_lat).without(impossible, "out of range", self.counts)


def _read_axis(columns: dict[str, pa.Array], batch: Batch, role: str, mark: str) -> values.Floats:
    axis = values.degrees(columns[role]) / (1e7 if plain_name(batch.headers.get(role, "")).endswith("e7") else 1)
    return np.where(values.is_negative_mark(columns[mark]), -np.abs(axis), axis) if mark in columns else axis


def _forget_frozen_clocks(fixes: Fixes) -> None:
    """A trip of several fixes that all have one time has only the time of its start, or of its export."""
    first_s, last_s = np.full((2, fixes.trip.max() + 1), np.nan)
    np.fmin.at(first_s, fixes.trip, fixes.time_s)
    np.fmax.at(last_s, fixes.trip, fixes.time_s)
    frozen = (first_s == last_s) & (np.bincount(fixes.trip) > 2)
    if frozen.any():
        fixes.time_s[frozen[fixes.trip]] = np.nan


def _with_days(fixes: Fixes) -> Fixes:
    """Times of day in logs that run in order: each fall of the clock starts a new day."""
    if not 0 < np.fmax.reduce(fixes.time_s) <= times.DAY_S:
        return fixes
    fixes = fixes.take(np.argsort(fixes.trip, kind="stable"))
    step_s = np.diff(fixes.time_s) * fixes.joined()
    if (step_s < 0).sum() > 0.05 * (step_s > 0).sum():
        return fixes
    return replace(fixes, time_s=fixes.time_s + times.DAY_S * np.r_[0, np.cumsum(step_s < -3600)])


def _period(time_s: values.Floats) -> str:
    if not len(time_s):
        return "with no times"
    first, last = np.clip([time_s.min(), time_s.max()], -1e10, 1e11).round().tolist()
    if last < times.EARLIEST_DATED_S:
        return f"undated, from {timedelta(seconds=first)} to {timedelta(seconds=last)}"
    start, end = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=moment) for moment in (first, last))
    return f"from {start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S}"
