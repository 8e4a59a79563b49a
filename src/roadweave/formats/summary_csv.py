"""A small table for a spreadsheet."""

from pathlib import Path

import pandas as pd

from roadweave.formats.sealed import Seal

SEAL = Seal("roadweave_checksum,,{}\r\n")
# A spreadsheet runs a cell that starts like this as a formula.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def as_text(table: pd.DataFrame) -> str:
    """With a byte-order mark, by which Excel knows UTF-8."""
    return "\ufeff" + table.replace(FORMULA, r"'\1", regex=True).to_csv(index=False, lineterminator="\r\n")


def write(table: pd.DataFrame, path: Path) -> None:
    """With a last row that shows later edits."""
    SEAL.write([as_text(table)], path)
