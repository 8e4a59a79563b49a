"""GPS fixes as columns."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadweave.geo.grid import Points

# Work on fixes goes in batches of about this many, which bounds its memory and keeps it in the cache.
FIXES_PER_BATCH = 80_000
NO_ID = -1


@dataclass(frozen=True)
class Fixes:
    """One entry a fix. Ids are serial numbers, so the user's own never leave the reader.

    A step runs from a fix to the next one of its trip, and has the position of its first fix.
    """

    # Longitude and latitude as read, and metres once placed on a grid.
    xy: Points
    # NaN where unknown, like the elevation.
    time_s: NDArray[np.float64]
    trip: NDArray[np.int32]
    # Without a vehicle id, the trip as the file gave it. Without either it is NO_ID, until cleaning gives each run
    # between gaps a negative number.
    vehicle: NDArray[np.int32]
    elevation_m: NDArray[np.float32]

    @classmethod
    def of(cls, xy: Points, time_s: NDArray[np.float64], trip: NDArray[np.integer[Any]]) -> "Fixes":
        """Fixes with no vehicle ids and no elevation."""
        numbers = trip.astype(np.int32)
        return cls(xy, time_s, numbers, numbers, np.full(len(xy), np.nan, np.float32))

    @classmethod
    def concat(cls, parts: Sequence["Fixes"]) -> "Fixes":
        """Several sets as one; equal ids are the same trip or vehicle."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.xy)

    def digest(self) -> str:
        """Changes with any fix."""
        digest = hashlib.sha256()
        for field in fields(self):
            digest.update(np.ascontiguousarray(getattr(self, field.name)).data)
        return digest.hexdigest()

    def take(self, rows: NDArray[Any]) -> "Fixes":
        """Some fixes, by flags or by position."""
        if rows.dtype == bool:
            return self if rows.all() else self.take(np.flatnonzero(rows))
        return Fixes(*(getattr(self, field.name).take(rows, axis=0) for field in fields(self)))

    def without(self, dropped: NDArray[np.bool_], reason: str, counts: Counter[str]) -> "Fixes":
        """Less some fixes, which are counted under a reason."""
        counts[reason] += int(dropped.sum())
        return self.take(~dropped)

    def batches(self) -> list["Fixes"]:
        """Views of whole trips, some at a time."""
        columns = [getattr(self, field.name) for field in fields(self)]
        return [Fixes(*(column[rows] for column in columns)) for rows in trip_batches(self.trip)]

    def moved(self, xy: Points) -> "Fixes":
        """The same fixes at other coordinates."""
        return replace(self, xy=xy)

    def cut(self, steps: NDArray[np.bool_]) -> "Fixes":
        """With a new trip after each of these steps, and trips numbered afresh from 0."""
        starts = np.r_[False, steps | ~self.joined()][: len(self)]
        return replace(self, trip=np.cumsum(starts, dtype=np.int32))

    def joined(self) -> NDArray[np.bool_]:
        """For each fix but the last, whether a step leaves it."""
        return np.asarray(self.trip[1:] == self.trip[:-1])

    def step_m(self) -> NDArray[np.float64]:
        """For each fix but the last, the distance to the next."""
        return lengths(np.diff(self.xy, axis=0))

    def merged(self, spacing_m: float) -> "Fixes":
        """Each run of fixes within `spacing_m` of travel as their mean, so that a fast logger counts for no more."""
        if not len(self):
            return self
        joined = self.joined()
        travelled_m = np.r_[0, np.cumsum(self.step_m() * joined)]
        travelled_m -= np.maximum.accumulate(travelled_m * np.r_[True, ~joined])
        firsts = np.flatnonzero(np.r_[True, ~joined | (np.diff((travelled_m / spacing_m).astype(np.int64)) > 0)])
        counts = np.diff(firsts, append=len(self))
        xy = np.add.reduceat(self.xy, firsts) / counts[:, None]
        time_s = np.add.reduceat(self.time_s, firsts) / counts
        return Fixes(xy, time_s, self.trip[firsts], self.vehicle[firsts], self.elevation_m[firsts])


def trip_batches(trip: NDArray[np.int32]) -> list[slice]:
    """Sorted fixes in at least one batch, each of whole trips, so that the batches' size changes nothing."""
    firsts = np.unique(np.r_[0, np.searchsorted(trip, trip[::FIXES_PER_BATCH])]).tolist()
    return list(map(slice, firsts, [*firsts[1:], len(trip)]))


def lengths(vectors: Points) -> NDArray[np.float64]:
    """The length of each vector; several times as fast as `np.hypot`."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
