"""Adding up the starts and ends of trips."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from roadweave.errors import InputError
from roadweave.land.demand.hours import ANY_DAY, WEEKDAY, WEEKEND, When, day_named
from roadweave.land.shapes import NO_SHAPE
from roadweave.land.tables import listed, plain_word
from roadweave.land.zones import Zones
from roadweave.traces.readers.values import Floats

log = logging.getLogger(__name__)

GENERATED, ATTRACTED = 0, 1
KINDS_OF_DAY = ("weekday", "weekend")
# A kind of day with a smaller share of the trips is only the other's night, run past midnight.
MIN_SHARE = 0.02


class Tally:
    """Trips as (zone, kind of day, generated or attracted, hour), and those that could not be placed."""

    def __init__(self, zones: Zones, weekend: Sequence[str]) -> None:
        days = [day_named(plain_word(word)) for word in weekend]
        if any(day is None or day >= WEEKDAY for day in days):
            raise InputError(f"--weekend cannot be {','.join(weekend)!r}; name its days, as in fri,sat.")
        self.zones = zones
        self._trips = np.zeros((len(zones), 2, 2, 24))
        self._is_weekend = np.isin(np.arange(ANY_DAY + 1), np.array([*days, WEEKEND]))
        self._strangers: Counter[str] = Counter()
        self._outside = self._untimed = 0.0

    def add(self, end: int, zone: NDArray[np.intp], when: When, trips: Floats | float) -> None:
        """One end of some trips, in zones or else outside them."""
        zone, day, hour, trips = np.broadcast_arrays(zone, *when, np.nan_to_num(trips))
        is_timed = np.isfinite(day + hour)
        kept = is_timed & (zone != NO_SHAPE)
        self._untimed += trips[~is_timed].sum()
        self._outside += trips[is_timed & ~kept].sum()
        kind = self._is_weekend[day[kept].astype(int)]
        np.add.at(
            self._trips.reshape(-1), ((zone[kept] * 2 + kind) * 2 + end) * 24 + hour[kept].astype(int), trips[kept]
        )

    def add_named(self, end: int, ids: list[str], id_at: NDArray[np.intp], when: When, trips: Floats) -> None:
        """The same, where row i is in the zone `ids[id_at[i]]`."""
        zone = self.zones.named(ids)
        sums = np.bincount(id_at, np.nan_to_num(trips), len(ids))
        self._strangers.update({ids[at]: sums[at] for at in np.flatnonzero((zone == NO_SHAPE) & (sums > 0))})
        self.add(end, zone[id_at], when, trips)

    def finished(self, name: str) -> Floats:
        """The trips, having said what was read and left out."""
        trips, placed = self._trips, self._trips.sum()
        strangers = listed(word for word, _ in self._strangers.most_common())
        if not placed:
            raise InputError(f"{name} {self._why_none(strangers)}.")
        if np.count_nonzero(trips.sum((0, 1, 2))) < 2:
            raise InputError(f"{name} has all its trips in one hour of the day; give them by hour, like 7 or 07:30.")
        if not trips.sum((0, 1, 3)).all():
            raise InputError(f"{name} has only the starts or only the ends of its trips in the zones; give both.")
        by_kind = trips.sum((0, 2, 3))
        trips[:, by_kind < MIN_SHARE * placed] = 0
        split = "" if by_kind.min() >= MIN_SHARE * placed else ", with one kind of day"
        starts, ends = trips.sum((0, 1, 3))
        log.info(
            "%s: %s trips generated and %s attracted in the zones%s.", name, f"{starts:,.0f}", f"{ends:,.0f}", split
        )
        where = (
            f"in zones that {self.zones.name} lacks ({strangers})"
            if strangers
            else "outside the zones or without a position"
        )
        for count, reason in ((self._outside, f"are {where}"), (self._untimed, "have no readable time")):
            if count:
                share = f"{count / (placed + self._outside + self._untimed):.1%}"
                log.warning("%s: %s starts and ends (%s) %s, and are left out.", name, f"{count:,.0f}", share, reason)
        return trips

    def _why_none(self, strangers: str) -> str:
        if strangers and self._outside:
            return (
                f"names no zone of {self.zones.name}: its ids are {strangers}, and the zones' are like "
                f"{listed(self.zones.ids[:3])}; correct them, or name the zones' ids with --zone-column"
            )
        if self._outside:
            return f"has no trip in {self.zones.name}; check --gps-crs, and whether longitude and latitude are swapped"
        return "has no trip with a time of day; give trips with their times, or by hour"
