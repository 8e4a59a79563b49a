"""Tables of demand or labels, from CSV and its kin, Parquet or a data frame."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from roadweave.errors import InputError, first_few
from roadweave.traces.files import PARQUET, TraceFile, name_of, refusing_damaged, suffix_of
from roadweave.traces.readers import delimited, tables
from roadweave.traces.readers.columns import Batch, by_role

MAX_ROWS = 2 * 10**9
LISTED = 5
WHOLE_NUMBER = re.compile(r"\+?0*(\d+)(?:[.,]0*)?")
# As R and NumPy write numbers.
WITH_EXPONENT = re.compile(r"\d(\.\d+)?e\+\d\d?")

# From a row of names to the position of each role's column; None if it is not the header that is wanted.
RoleFinder = Callable[[Sequence[str]], dict[str, int] | None]


def open_table(file: TraceFile, find: RoleFinder, expected: str) -> Iterator[Batch] | None:
    """Its rows that are not empty, some at a time; None if it has no such header."""

    def tidied(batches: Iterator[Batch]) -> Iterator[Batch]:
        with refusing_damaged(file, expected):
            for batch in batches:
                if batch.unreadable_rows:
                    raise InputError(
                        f"{name_of(file)} has {batch.unreadable_rows:,} rows with too few or too many cells; "
                        "delete any notes among its rows, and put quotation marks around cells that hold its delimiter."
                    )
                if len(batch := batch.filled()):
                    yield batch

    with refusing_damaged(file, expected):
        batches = _open(file, find)
    return None if batches is None else tidied(batches)


def header_of(file: TraceFile) -> str:
    """A table's first names, for a message."""
    if isinstance(file, Path):
        is_parquet = suffix_of(file) in PARQUET
        return listed(pyarrow.parquet.read_schema(file).names if is_parquet else _first_row(file), 12) or "nothing"
    return listed(map(str, file.columns), 12)


def _first_row(path: Path) -> list[str]:
    return delimited.first_row(delimited.read_head(path))


def _open(file: TraceFile, find: RoleFinder) -> Iterator[Batch] | None:
    def headers(names: Sequence[str]) -> dict[str, str]:
        return {role: names[position] for role, position in (find(names) or {}).items()}

    if isinstance(file, pd.DataFrame):
        frame = tables.with_index_as_columns(file)
        return tables.frame_batches(frame, found) if (found := headers(list(frame.columns))) else None
    if suffix_of(file) in PARQUET:
        return _parquet(file, found) if (found := headers(pyarrow.parquet.read_schema(file).names)) else None
    failure = None
    for layout in delimited.possible_headers(delimited.read_head(file), file.name):
        try:
            if positions := find(layout.headers):
                return delimited.read_rows(file, layout.with_roles(positions))
        except InputError as error:
            failure = failure or (error if len(layout.headers) > 1 else None)
    if failure:
        raise failure
    return None


def _parquet(path: Path, headers: dict[str, str]) -> Iterator[Batch]:
    with pyarrow.parquet.ParquetFile(path) as file:
        if file.metadata.num_rows > MAX_ROWS:
            raise InputError(f"{path.name} has over {MAX_ROWS:,} rows, the limit; sum its trips by hour first.")
        for rows in file.iter_batches(tables.BATCH_ROWS, columns=list(set(headers.values()))):
            yield by_role(rows, headers)


def words_of(column: pa.Array, name: str) -> tuple[list[str], NDArray[np.intp]]:
    """A column's distinct values as `plain_word`s, and which of them each row has."""
    coded = (column.cast(pa.string()) if pa.types.is_null(column.type) else column).dictionary_encode("encode")
    words = [plain_word(value) for value in coded.dictionary.to_pylist()]
    if any("\ufffd" in word for word in words):
        raise InputError(f"{name} is not UTF-8 text; save it as CSV UTF-8.")
    return words, np.asarray(coded.indices, np.intp)


def plain_word(value: object) -> str:
    """An id or a label without its case and stray spaces, so that 007, 7 and 7.0 are one; empty for a blank."""
    word = "" if pd.isna(value) else " ".join(normalize("NFKC", str(value)).casefold().split())
    if WITH_EXPONENT.fullmatch(word):
        word = repr(float(word))
    return number[1] if (number := WHOLE_NUMBER.fullmatch(word)) else word


def listed(names: Iterable[object], most: int = LISTED) -> str:
    """The first few, for a message."""
    return first_few([repr(str(name)[:30]) for name in names], most)
