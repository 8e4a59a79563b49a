"""A small table for a spreadsheet, whose last row shows whether it was edited."""

import hashlib
from pathlib import Path

import pandas as pd

# A spreadsheet runs a cell that starts like this as a formula.
FORMULA = r"^(\s*[=+\-@]|[\t\r])"
MAX_BYTES = 2**30


def write(table: pd.DataFrame, path: Path) -> None:
    """With a byte-order mark, by which Excel knows UTF-8."""
    safe = table.replace(FORMULA, r"'\1", regex=True)
    body = safe.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")
    path.write_bytes(body + _last_row(body))


def is_untouched(path: Path) -> bool:
    """Whether a file is as `write` left it."""
    content, length = path.read_bytes() if path.stat().st_size < MAX_BYTES else b"", len(_last_row(b""))
    return content[-length:] == _last_row(content[:-length])


def _last_row(body: bytes) -> bytes:
    return f"roadweave_checksum,,sha256:{hashlib.sha256(body).hexdigest()[:16]}\r\n".encode()
