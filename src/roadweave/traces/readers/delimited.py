"""CSV, TSV and their kin, compressed or not, and GeoLife's `.plt`."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv

from roadweave.errors import InputError
from roadweave.traces.readers.columns import (
    Batch,
    NamedColumns,
    NoCoordinatesError,
    find_roles,
    has_coordinates,
    no_coordinates,
)

HEAD_CHARS = 2**16
BLOCK_CHARS = 2**23
MAX_LINES_IN_CELL = 20
MAX_TEXT_BYTES = 2**36
MAX_TITLE_LINES = 50
# In this order, since a decimal comma splits a semicolon file evenly too.
DELIMITERS = "\t;|, "
GEOLIFE_COLUMNS = {"lat": 0, "lon": 1, "date": 5, "time": 6}


@dataclass(frozen=True)
class Layout:
    """Where the data is in a file."""

    delimiter: str
    lines_before: int
    width: int
    positions: dict[str, int]
    headers: list[str]

    def with_roles(self, positions: dict[str, int]) -> "Layout":
        """With the positions of the columns to read."""
        return replace(self, width=max(self.width, max(positions.values()) + 1), positions=positions)


def open_text(path: Path) -> IO[str]:
    """A file as text, decompressed if its suffix says so."""
    return io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", "replace")


def blocks_of_lines(file: IO[str], path: Path) -> Iterator[str]:
    """The rest of a file, in blocks that end with a line, and outside quotation marks where they can."""
    read_chars = 0
    while block := file.read(BLOCK_CHARS):
        block += file.readline(BLOCK_CHARS)
        for _ in range(MAX_LINES_IN_CELL):
            if block.count('"') % 2 == 0 or not (line := file.readline(BLOCK_CHARS)):
                break
            block += line
        if (read_chars := read_chars + len(block)) > MAX_TEXT_BYTES:
            raise InputError(f"{path.name} holds over {MAX_TEXT_BYTES >> 30} GiB of text, the limit; split it by area.")
        # Some loggers pad their cells with zero bytes.
        yield block.replace("\0", "")


def read_head(path: Path) -> str:
    """The start of a file's text."""
    with open_text(path) as text:
        return text.read(HEAD_CHARS)


def read_geolife(path: Path) -> Iterator[Batch]:
    """One trip of the person whose folder holds `Trajectory/`."""
    folder = path.resolve().parent
    owner = str(folder.parent) if folder.name.casefold() == "trajectory" else str(path)
    batches = read_rows(path, Layout(",", 6, 7, GEOLIFE_COLUMNS, [""] * 7))
    return (replace(batch, owner=owner, is_utc=True) for batch in batches)


def possible_headers(head: str, file_name: str) -> Iterator[Layout]:
    """Each early line, split by each mark that may be the delimiter, as a layout that has no positions yet."""
    if "\0" in head[:6]:
        raise InputError(f"{file_name} is not UTF-8 text; save it as CSV UTF-8, or in another format such as Parquet.")
    tables, widths = _split(head)
    for number in range(min(MAX_TITLE_LINES, len(tables[","]))):
        for mark, rows in tables.items():
            if len(rows[number]) >= widths[mark] - 1 and (mark != " " or max(widths.values()) == widths[mark]):
                yield Layout(mark, number + 1, widths[mark], {}, rows[number])


def find_layout(head: str, named: NamedColumns, file_name: str) -> Layout:
    """Of a table of coordinates under any title, with or without a header."""
    failure = None
    for layout in possible_headers(head, file_name):
        row = layout.headers
        try:
            positions = find_roles(row, named, file_name)
        except InputError as error:
            failure = failure or (error if len(row) > 1 else None)
            continue
        places = [row[positions[role]] for role in ("lon", "lat", "lonlat", "latlon") if role in positions]
        is_data = all(re.search(r"\d[.,]\d", place) for place in places)
        # POINT(41.9 12.5) in a row of data is no header, and does not say which number is the latitude.
        if has_coordinates(positions) and all(map(str.strip, places)) and (has_coordinates(named) or not is_data):
            if is_data:
                layout = replace(layout, lines_before=layout.lines_before - 1, headers=[""] * len(row))
            return layout.with_roles(positions)
    if not (first := first_row(head)):
        raise NoCoordinatesError(f"{file_name} is empty; give a file of GPS fixes.")
    raise failure or no_coordinates(first, file_name)


def first_row(head: str) -> list[str]:
    """The first that is as wide as most, to show in a message."""
    tables, widths = _split(head)
    mark = next((mark for mark in DELIMITERS if widths[mark] > 1), ",")
    return next((row for row in tables[mark] if len(row) >= max(widths[mark], 1) and any(row)), [])


def _split(head: str) -> tuple[dict[str, list[list[str]]], dict[str, int]]:
    lines = head.replace("\0", "").split("\n")[: 4 * MAX_TITLE_LINES]
    tables = {mark: [next(csv.reader([line], delimiter=mark), []) for line in lines] for mark in DELIMITERS}
    return tables, {mark: _usual_width(rows) for mark, rows in tables.items()}


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def read_rows(path: Path, layout: Layout) -> Iterator[Batch]:
    """The cells of the layout's columns, as text."""
    headers = {role: "".join(layout.headers[position : position + 1]) for role, position in layout.positions.items()}
    with open_text(path) as file:
        for _ in range(layout.lines_before):
            file.readline(HEAD_CHARS)
        for block in blocks_of_lines(file, path):
            rows, unreadable = _even_rows(block, layout), 0
            if rows is None:
                rows, unreadable = _uneven_rows(block, layout, path.name)
            columns = {role: rows[str(position)].combine_chunks() for role, position in layout.positions.items()}
            yield Batch(columns, headers, unreadable_rows=unreadable)


def _even_rows(block: str, layout: Layout) -> pa.Table | None:
    """A block whose rows all have the usual width; None for any other."""
    quotes, wanted = block.count('"'), sorted(set(map(str, layout.positions.values())))
    if quotes % 2:
        return None
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(layout.width)))),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=quotes > 0),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted, strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None


def _uneven_rows(block: str, layout: Layout, file_name: str) -> tuple[pa.Table, int]:
    """Some writers leave out empty cells at a row's end, or add some. Rows with other faults are only counted."""
    try:
        rows = csv.reader(io.StringIO(block), delimiter=layout.delimiter, strict=True)
        cells = [row for row in rows if any(map(str.strip, row))]
    except csv.Error:
        raise InputError(f"{file_name} has a quotation mark that is never closed; remove it or close it.") from None
    needed, most = max(layout.positions.values()) + 1, max(layout.width, len(layout.headers))
    whole = [row for row in cells if len(row) >= needed and not any(row[most:])]
    columns = {str(at): pa.array([row[at] or None for row in whole], pa.string()) for at in layout.positions.values()}
    return pa.table(columns), len(cells) - len(whole)
