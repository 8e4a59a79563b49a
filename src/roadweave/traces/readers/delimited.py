"""CSV, TSV and their kin, compressed or not, and GeoLife's `.plt`."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from roadweave.errors import InputError
from roadweave.traces.readers.columns import Batch, NamedColumns, find_roles, has_coordinates, no_coordinates

HEAD_BYTES = 2**16
# Also the longest row.
BLOCK_BYTES = 2**23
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


def read_head(path: Path) -> str:
    """A file's first lines, decompressed."""
    with pa.input_stream(path) as stream:
        head = stream.read(HEAD_BYTES)
    return str(head.decode("utf-8-sig", "replace"))


def require_within_limit(read_bytes: int, path: Path) -> None:
    """Refuse text that goes on and on."""
    if read_bytes > MAX_TEXT_BYTES:
        raise InputError(f"{path.name} holds over {MAX_TEXT_BYTES // 2**30} GiB of text, the limit; split it by area.")


def read_delimited(path: Path, head: str, named: NamedColumns) -> Iterator[Batch]:
    """A table under any title, with or without a header."""
    if "\0" in head[:1000]:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8, Parquet, GPX or a vector file.")
    return _batches(path, _find_layout(head, named, path.name))


def read_geolife(path: Path) -> Iterator[Batch]:
    """One trip of the person whose folder holds `Trajectory/`."""
    folder = path.resolve().parent
    owner = str(folder.parent) if folder.name.casefold() == "trajectory" else None
    return (replace(batch, owner=owner) for batch in _batches(path, Layout(",", 6, 7, GEOLIFE_COLUMNS, [""] * 7)))


def _find_layout(head: str, named: NamedColumns, file_name: str) -> Layout:
    lines = head.replace("\r\n", "\n").replace("\r", "\n").split("\n")[: 4 * MAX_TITLE_LINES]
    tables = {mark: [next(csv.reader([line], delimiter=mark), []) for line in lines] for mark in DELIMITERS}
    widths = {mark: _usual_width(rows) for mark, rows in tables.items()}
    failure = None
    for number in range(min(MAX_TITLE_LINES, len(lines))):
        for mark, rows in tables.items():
            row = rows[number]
            if len(row) < widths[mark] - 1 or (mark == " " and max(widths.values()) > widths[mark]):
                continue
            try:
                positions = find_roles(row, named, file_name)
            except InputError as error:
                failure = failure or (error if len(row) > 1 else None)
                continue
            places = [row[positions[role]] for role in ("lon", "lat", "lonlat", "latlon") if role in positions]
            if has_coordinates(positions) and all(place.strip() for place in places):
                is_data = all(sum(map(str.isdigit, place)) > 1 for place in places)
                width = max(widths[mark], *(position + 1 for position in positions.values()))
                return Layout(mark, number + (not is_data), width, positions, [""] * len(row) if is_data else row)
    mark = next((mark for mark in DELIMITERS if widths[mark] > 1), ",")
    first = next((row for row in tables[mark] if len(row) >= max(widths[mark], 1) and any(row)), None)
    if first is None:
        raise InputError(f"{file_name} is empty; give a file of GPS fixes.")
    raise failure or no_coordinates(first, file_name)


def _usual_width(rows: list[list[str]]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _batches(path: Path, layout: Layout) -> Iterator[Batch]:
    ragged: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row.text)
        return "skip"

    wanted = sorted({str(position) for position in layout.positions.values()})
    headers = {role: "".join(layout.headers[position:][:1]) for role, position in layout.positions.items()}

    def batch_of(rows: pa.RecordBatch, unreadable_rows: int = 0) -> Batch:
        columns = {role: rows[str(position)] for role, position in layout.positions.items()}
        return Batch(columns, headers, unreadable_rows=unreadable_rows)

    names = list(map(str, range(layout.width)))
    with (
        pa.input_stream(path) as stream,
        pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, skip_rows=layout.lines_before, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                strings_can_be_null=True,
            ),
        ) as blocks,
    ):
        for count, rows in enumerate(blocks):
            require_within_limit(count * BLOCK_BYTES, path)
            yield batch_of(rows)
    # Some writers leave out empty cells at a row's end, or add some. A row with other faults is not guessed at.
    if any("\n" in text.strip() for text in ragged):
        raise InputError(f"{path.name} has a quotation mark that is never closed; remove it or close it.")
    needed = max(layout.positions.values()) + 1
    cells = list(csv.reader(filter(str.strip, ragged), delimiter=layout.delimiter))
    whole = [row for row in cells if len(row) >= needed and not any(row[max(layout.width, len(layout.headers)) :])]
    if cells:
        columns = {name: pa.array([row[int(name)] or None for row in whole], pa.string()) for name in wanted}
        yield batch_of(pa.record_batch(columns), len(cells) - len(whole))
