"""A small table for a spreadsheet."""

from pathlib import Path

import pandas as pd

from roadweave.formats.sealed import Seal

SEAL = Seal("roadweave_checksum,,{}\r\n")
# A spreadsheet runs a cell that starts like this as a formula.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def write(table: pd.DataFrame, path: Path) -> None:
    """With a byte-order mark, by which Excel knows UTF-8."""
    SEAL.write(["\ufeff", table.replace(FORMULA, r"'\1", regex=True).to_csv(index=False, lineterminator="\r\n")], path)
