"""The starts and ends of the trips in GPS traces."""

import logging
from dataclasses import replace

import numpy as np

from roadweave.errors import InputError
from roadweave.geo.crs import WGS84, reproject
from roadweave.land.demand.hours import when_at
from roadweave.land.demand.tally import ATTRACTED, GENERATED, Tally
from roadweave.traces.cleaning import IMPOSSIBLE_STEPS, STEPS, clean, in_order
from roadweave.traces.files import TraceFile
from roadweave.traces.fixes import Fixes
from roadweave.traces.readers.clocks import LocalClock
from roadweave.traces.readers.columns import NamedColumns
from roadweave.traces.reading import read_traces

log = logging.getLogger(__name__)

# A trip ends where the vehicle gets no further than at a walk for this long, or falls silent for the longer time.
MIN_STAY_S, WALK_M_S, MAX_SILENCE_S = 300.0, 1.0, 1800.0
MAX_IMPOSSIBLE_SHARE = 0.3


def add_traces(files: list[TraceFile], tally: Tally, named: NamedColumns, crs: str | None, clock: LocalClock) -> None:
    """Each track that the files tell apart is a trip, or several if it has stays."""
    fixes, ledger = read_traces(files, named, crs, clock)
    metres = tally.zones.in_metres.crs
    fixes = fixes.without(np.isnan(fixes.time_s), "without a time", ledger.counts)
    if not len(fixes):
        raise InputError(f"{ledger.name} has no times, and demand is by the hour; name them with --columns time=...")
    # As a vehicle, a track outlasts the cuts that cleaning makes.
    fixes = replace(fixes, xy=reproject(fixes.xy, WGS84, metres), vehicle=fixes.trip)
    fixes = in_order(fixes.without(~np.isfinite(fixes.xy.sum(1)), "far from the zones", ledger.counts))
    is_bare = np.bincount(fixes.trip)[fixes.trip] == 2  # a start and an end, however far apart
    tracks = [_between_stays(clean(batch, ledger.counts)) for batch in fixes.take(~is_bare).batches() if len(batch)]
    if ledger.counts[IMPOSSIBLE_STEPS] > MAX_IMPOSSIBLE_SHARE * ledger.counts[STEPS]:
        raise InputError(
            f"{ledger.name} mixes the fixes of several vehicles; name their ids with --columns vehicle=..."
        )
    log.info("%s", ledger.describe()[0])
    for trips in (fixes.take(is_bare), *tracks):
        firsts, lasts = np.flatnonzero(np.diff(trips.joined(), prepend=False, append=False)).reshape(-1, 2).T
        for end, at in ((GENERATED, firsts), (ATTRACTED, lasts)):
            tally.add(end, tally.zones.at(trips.xy[at], metres), when_at(trips.time_s[at]), 1)


def _between_stays(moving: Fixes) -> Fixes:
    gap_s = np.diff(moving.time_s)
    stays = (gap_s >= MAX_SILENCE_S) | ((gap_s >= MIN_STAY_S) & (moving.step_m() < WALK_M_S * gap_s))
    return replace(moving, trip=moving.vehicle).cut(stays)
