"""The files of `--demand`, each read in its own form."""

from collections.abc import Sequence
from pathlib import Path

from roadweave.errors import InputError, first_few, require_choice
from roadweave.land.demand import forms
from roadweave.land.demand.omx import add_omx
from roadweave.land.demand.tally import Tally
from roadweave.land.demand.trips import add_traces
from roadweave.land.tables import header_of, open_table
from roadweave.land.zones import Zones
from roadweave.traces.files import KML, SUFFIXES, VECTOR, TraceFile, TraceSource, find_files, name_of, suffix_of
from roadweave.traces.readers import columns
from roadweave.traces.readers.clocks import LocalClock
from roadweave.traces.readers.values import Floats

OMX = ".omx"


def find_demand(source: TraceSource) -> list[TraceFile]:
    """Each file once, with folders searched."""
    return find_files(source, "demand", (*SUFFIXES, OMX))


def _stem(path: Path) -> str:
    return path.name[: path.name.lower().rfind(suffix_of(path))]


def read_demand(
    files: list[TraceFile],
    zones: Zones,
    *,
    named: columns.NamedColumns,
    crs: str | None,
    timezone: str | None,
    weekend: Sequence[str],
) -> Floats:
    """Trips as (zone, weekday or weekend, generated or attracted, hour), summed over all the files' days."""
    tally, clock, traces = Tally(zones, weekend), LocalClock.of(timezone), []
    for role in named:
        require_choice("A role in --columns", role, tuple(dict.fromkeys([*forms.USUAL_NAMES, *columns.ROLES])))
    for file in files:
        suffix, stem = (suffix_of(file), _stem(file)) if isinstance(file, Path) else ("", "")
        reader = forms.TableReader(name_of(file), stem, tally, named, crs, clock)
        if isinstance(file, Path) and suffix == OMX:
            add_omx(file, tally)
        elif suffix in (*VECTOR, *KML, ".zip") or (batches := open_table(file, reader.find, "a table")) is None:
            traces.append(file)
        else:
            for batch in batches:
                reader.add(batch)
    if traces:
        try:
            add_traces(traces, tally, {role: named[role] for role in columns.ROLES if role in named}, crs, clock)
        except columns.NoCoordinatesError:
            raise InputError(
                f"{name_of(traces[0])} is in no known form of demand (it starts with {header_of(traces[0])}); give "
                "time,origin,destination,trips or zone_id,hour,generated,attracted, or name its columns with --columns."
            ) from None
    return tally.finished(first_few(list(map(name_of, files)), 1))
