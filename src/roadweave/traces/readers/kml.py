"""KML and KMZ. GDAL's driver leaves out the times of a `gx:Track`, so the XML is read here."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

import pyarrow as pa

from roadweave.errors import InputError
from roadweave.traces.readers.columns import Batch

MAX_KML_BYTES = 2**31
ROLES = ("trip", "time", "lon", "lat", "elevation")
Row = tuple[str | None, ...]


def read_kml(path: Path) -> Iterator[Batch]:
    """The richest form that a file has, since loggers write the same trip in several: tracks, timed points, lines."""
    with ExitStack() as opened:
        file: IO[bytes]
        if path.suffix.lower() == ".kmz":
            archive = opened.enter_context(zipfile.ZipFile(path))
            member = min(archive.infolist(), key=lambda member: not member.filename.lower().endswith(".kml"))
            size, file = member.file_size, opened.enter_context(archive.open(member))
        else:
            size, file = path.stat().st_size, opened.enter_context(path.open("rb"))
        if size > MAX_KML_BYTES:
            raise InputError(f"{path.name} holds over {MAX_KML_BYTES // 2**30} GiB of KML, the limit; save it as CSV.")
        tracks, points, lines = _rows(file)
    rows = tracks or (points if 2 * len(points) >= len(lines) else lines)
    if rows:
        yield Batch(
            {role: pa.array(values, pa.string()) for role, values in zip(ROLES, zip(*rows, strict=True), strict=True)}
        )


def _rows(file: IO[bytes]) -> tuple[list[Row], list[Row], list[Row]]:
    tracks: list[Row] = []
    points: list[Row] = []
    lines: list[Row] = []

    def row(trip: int, time: str | None, place: list[str]) -> Row:
        return (str(trip), time, *[*place, None, None, None][:3])

    for _, element in ElementTree.iterparse(file):
        if not element.tag.endswith("Placemark"):
            continue
        for track in element.iterfind(".//{*}Track"):
            times, trip = [when.text for when in track.iterfind("{*}when")], len(tracks)
            places = [(place.text or "").split() for place in track.iterfind("{*}coord")]
            times = times if len(times) == len(places) else [None] * len(places)
            tracks += [row(trip, time, place) for time, place in zip(times, places, strict=True)]
        for line in element.iterfind(".//{*}LineString/{*}coordinates"):
            trip = len(lines)
            lines += [row(trip, None, place.split(",")) for place in (line.text or "").replace(", ", ",").split()]
        time, place = element.findtext("{*}TimeStamp/{*}when"), element.findtext("{*}Point/{*}coordinates")
        if time and place:
            points.append(row(0, time, place.split(",")))
        element.clear()
    return tracks, points, lines
