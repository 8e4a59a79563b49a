"""Telling a table's form from its header, and adding its rows to the tally."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roadweave.errors import InputError
from roadweave.geo.crs import WGS84
from roadweave.land.demand.hours import ANY_DAY, When, day_in, when_named, when_of
from roadweave.land.demand.tally import ATTRACTED, GENERATED, Tally
from roadweave.land.tables import plain_word, words_of
from roadweave.land.zones import ID_NAMES
from roadweave.traces.datums import in_degrees
from roadweave.traces.readers import values
from roadweave.traces.readers.amounts import amounts
from roadweave.traces.readers.clocks import LocalClock
from roadweave.traces.readers.columns import Batch, NamedColumns, find_roles, position_of

STARTS = "origin start pickup pu from departure orig o source tripstart tpeppickup lpeppickup"
ENDS = "destination end dropoff do to arrival dest d target tripend tpepdropoff lpepdropoff stop"
ZONE_WORDS, TIME_WORDS = "zoneid zone id locationid taz geoid", "time datetime timestamp"
LON_WORDS, LAT_WORDS = "lon lng long longitude centroidlongitude x", "lat latitude centroidlatitude y"


def _joined(ends: str, words: str) -> str:
    return " ".join(f"{end}{word} {word}{end}" for end, word in product(ends.split(), words.split()))


USUAL_NAMES = {
    "origin": f"origin from orig o {_joined(STARTS, ZONE_WORDS)}",
    "destination": f"destination to dest d {_joined(ENDS, ZONE_WORDS)}",
    "start_lon": _joined(STARTS, LON_WORDS),
    "start_lat": _joined(STARTS, LAT_WORDS),
    "end_lon": _joined(ENDS, LON_WORDS),
    "end_lat": _joined(ENDS, LAT_WORDS),
    "generated": "generated produced production productions generation departures pickups origins outflow",
    "attracted": "attracted attraction attractions arrivals dropoffs destinations inflow",
    "zone": ID_NAMES,
    "trips": "trips tripcount ntrips numtrips numberoftrips count n "
    " flow flows volume demand journeys rides weight value",
    "time": f"{TIME_WORDS} {_joined(STARTS, TIME_WORDS)} startedat departure start timeutc timestamputc epoch unixtime",
    "end_time": f"{_joined(ENDS, TIME_WORDS)} endedat arrival end",
    "date": "date startdate servicedate",
    "hour": "hour hourofday hr starthour hod timeofday",
    "day": "dayofweek dow weekday daytype dayname day",
    "weekend": "isweekend weekend",
}
POSITIONS = ("start_lon", "start_lat", "end_lon", "end_lat")
PAIR, TOTALS = ("origin", "destination"), ("zone", "generated", "attracted")
TIMING = ("time", "date", "hour", "day", "weekend")
# The role of a matrix's column is this and the zone's id.
TO_ZONE = "to "
MEASURE = re.compile(r"\d[.,]\d{3}|\d:\d\d")
SUM = re.compile(r"(grand |row |column )?(totals?|sum|all)")


@dataclass(frozen=True)
class TableReader:
    """Reads one table. `stem` is its file's name, which may give the hour."""

    name: str
    stem: str
    tally: Tally
    named: NamedColumns
    crs: str | None
    clock: LocalClock

    def find(self, headers: Sequence[str]) -> dict[str, int] | None:
        """The columns of the form that a header shows, if it shows any."""
        if any(position_of(headers, str(name)) is None for name in self.named.values() if name):
            return None
        found = find_roles(headers, self.named, self.name, USUAL_NAMES | {"zone": self.tally.zones.id_names})
        timing = {role: found[role] for role in TIMING if role in found}
        for form in (PAIR, POSITIONS, TOTALS) if "origin" in self.named else (POSITIONS, PAIR, TOTALS):
            if set(form) <= set(found):
                roles = form if form == TOTALS else (*form, "trips", "end_time")
                return {role: found[role] for role in roles if role in found} | timing
        return self._matrix_columns([plain_word(header) for header in headers], timing, found)

    def _matrix_columns(self, words: list[str], timing: dict[str, int], found: dict[str, int]) -> dict[str, int] | None:
        others = [at for at in range(len(words)) if at not in timing.values()]
        origin = found.get("origin", found.get("zone", others[0] if others else 0))
        columns = {TO_ZONE + words[at]: at for at in others if at > origin and words[at] and not self.is_sum(words[at])}
        known = sum(role.removeprefix(TO_ZONE) in self.tally.zones.positions for role in columns)
        # A row of data has a number in the corner, or fractions or times after it.
        is_data = not words or re.fullmatch(r"[\d.,]+", words[origin]) or any(map(MEASURE.search, columns))
        is_header = not is_data and len(columns) >= len(others) - 3
        return columns | timing | {"origin": origin} if known > 1 and is_header else None

    def is_sum(self, word: str) -> bool:
        """Whether an id stands for all zones."""
        return bool(SUM.fullmatch(word)) and word not in self.tally.zones.positions

    def add(self, batch: Batch) -> None:
        """Rows of any form."""
        batch = self._without_sums(batch)
        columns = batch.columns
        if not len(batch):
            return
        leaves = arrives = self._when(batch)
        if "end_time" in columns:
            timing = {role: role for role in TIMING if role in columns and role != "hour"} | {"time": "end_time"}
            later = when_of(batch.renamed(timing), self.name, self.clock)
            arrives = When(*(np.where(np.isnan(later.hour), *pair) for pair in zip(leaves, later, strict=True)))
        if "zone" in columns:
            for end, role in ((GENERATED, "generated"), (ATTRACTED, "attracted")):
                self.tally.add_named(end, *words_of(columns["zone"], self.name), leaves, self._trips(batch, role))
        elif "start_lon" in columns:
            xy = np.column_stack([values.degrees(columns[role]) for role in POSITIONS]).reshape(-1, 2)
            origin, destination = self.tally.zones.at(in_degrees(xy, self.crs), WGS84).reshape(-1, 2).T
            self.tally.add(GENERATED, origin, leaves, trips := self._trips(batch))
            self.tally.add(ATTRACTED, destination, arrives, trips)
        elif "destination" in columns:
            trips = self._trips(batch)
            self.tally.add_named(GENERATED, *words_of(columns["origin"], self.name), leaves, trips)
            self.tally.add_named(ATTRACTED, *words_of(columns["destination"], self.name), arrives, trips)
        else:
            roles = [role for role in columns if role.startswith(TO_ZONE)]
            cells = pa.concat_arrays([columns[role].cast(pa.string()) for role in roles])
            matrix = amounts(cells, self.name, "count of trips", are_whole=False).reshape(len(roles), -1).T
            destinations = [role.removeprefix(TO_ZONE) for role in roles]
            add_matrix(self.tally, matrix, words_of(columns["origin"], self.name), destinations, leaves)

    def _without_sums(self, batch: Batch) -> Batch:
        for role in [role for role in (*PAIR, "zone", "time", "hour", "day") if role in batch.columns]:
            if pa.types.is_string(kind := batch.columns[role].type) or pa.types.is_large_string(kind):
                distinct = batch.columns[role].unique()
                some = distinct.filter(pc.match_substring_regex(distinct, "(?i)total|sum|all")).to_pylist()
                if sums := [cell for cell in some if self.is_sum(plain_word(cell))]:
                    batch = batch.filtered(pc.invert(pc.is_in(batch.columns[role], pa.array(sums, kind))))
        return batch

    def _when(self, batch: Batch) -> When:
        if {"time", "hour", "date"} & set(batch.columns):
            when = when_of(batch, self.name, self.clock)
            return when._replace(day=np.where(when.day == ANY_DAY, day_in(self.stem), when.day))
        if not (named := when_named(self.stem)):
            raise InputError(
                f"{self.name} has no column of times or hours, and no hour in its name; "
                "add a column 'hour', name one with --columns time=..., or name the file like od_07.csv."
            )
        return named

    def _trips(self, batch: Batch, role: str = "trips") -> values.Floats:
        if role not in batch.columns:
            return np.ones(len(batch))
        return amounts(batch.columns[role], self.name, batch.headers[role], are_whole=False)


def add_matrix(
    tally: Tally, matrix: values.Floats, origins: tuple[list[str], np.ndarray], destinations: list[str], when: When
) -> None:
    """Rows of trips to each destination. `origins` is as `words_of` gives it."""
    tally.add_named(GENERATED, *origins, when, np.nansum(matrix, 1))
    slots, slot = np.unique(
        np.nan_to_num(np.column_stack(np.broadcast_arrays(*when)), nan=-1), axis=0, return_inverse=True
    )
    for at, (day, hour) in enumerate(np.where(slots < 0, np.nan, slots)):
        arrived = np.nansum(matrix if len(slots) == 1 else matrix[slot == at], 0)
        tally.add_named(ATTRACTED, destinations, np.arange(len(destinations)), When(day, hour), arrived)
