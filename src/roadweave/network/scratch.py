"""Bytes for each pixel of a scene, kept on disk so that memory does not grow with it and a run can resume."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from roadweave.errors import OutputError
from roadweave.geo.cells import CellIndex
from roadweave.geo.grid import Grid, Points, Window
from roadweave.work import map_in_order

UNOBSERVED = 255
BLOCK_PX = 128
DEFAULT_WINDOW_PX = 1536
SCHEMA = """
CREATE TABLE IF NOT EXISTS blocks (band, top, left, bottom, right, codes, PRIMARY KEY (band, top, left));
CREATE TABLE IF NOT EXISTS finished (top, left, bottom, right, PRIMARY KEY (top, left));
"""

Codes = NDArray[np.uint8]


class Block(NamedTuple):
    """A small window of one band, compressed."""

    band: str
    top: int
    left: int
    bottom: int
    right: int
    codes: bytes


@dataclass(frozen=True)
class ScratchRaster:
    """One band of an SQLite file of blocks. What was not written reads as `UNOBSERVED`."""

    BAND: ClassVar[str]

    path: Path
    grid: Grid
    windows: Sequence[Window]

    @classmethod
    def blocks(cls, window: Window, codes: Codes) -> list[Block]:
        """A window's codes, ready to store."""
        blocks, codec = [], pa.Codec("zstd", 1)
        for block in window.cut_by(BLOCK_PX):
            part = np.ascontiguousarray(codes[block.within(window)])
            if part.min() < UNOBSERVED:
                blocks.append(Block(cls.BAND, *block, codec.compress(part, asbytes=True)))
        return blocks

    def unfinished(self) -> list[Window]:
        """The windows that no run has stored yet. The file is created if there is none."""
        with _database(self.path, "rwc") as database:
            database.executescript(SCHEMA)
            finished = set(database.execute("SELECT * FROM finished"))
        return [window for window in self.windows if window not in finished]

    def store(self, windows: Sequence[Window], windows_blocks: Iterable[list[Block]]) -> None:
        """Store each window whole or not at all."""
        for window, blocks in zip(windows, windows_blocks, strict=True):
            with _database(self.path, "rw") as database, database:
                database.executemany("INSERT OR IGNORE INTO blocks VALUES (?, ?, ?, ?, ?, ?)", blocks)
                database.execute("INSERT OR IGNORE INTO finished VALUES (?, ?, ?, ?)", window)

    def read(self, window: Window) -> Codes:
        """A window's codes; it may reach beyond the grid."""
        codes, codec = np.full(window.shape, UNOBSERVED, np.uint8), pa.Codec("zstd")
        query = "SELECT * FROM blocks WHERE band = ? AND top > ? AND left > ? AND top < ? AND left < ?"
        top, left, bottom, right = map(int, window)
        with _database(self.path, "rw") as database:
            for _, *sides, packed in database.execute(
                query, (self.BAND, top - BLOCK_PX, left - BLOCK_PX, bottom, right)
            ):
                block = Window(*sides)
                part, (rows, columns) = block.clipped(window), block.shape
                if 0 not in part.shape:
                    whole = np.frombuffer(codec.decompress(packed, rows * columns), np.uint8).reshape(block.shape)
                    codes[part.within(window)] = whole[part.within(block)]
        return codes

    def codes_at(self, points: Points, workers: int) -> Codes:
        """The codes at (column, row) positions."""
        groups = list(CellIndex(points, DEFAULT_WINDOW_PX).groups())

        def look_up(group: NDArray[np.int32]) -> Codes:
            pixels = np.floor(points[group]).astype(np.int64)
            window = Window.around(np.floor(points[group]) + 0.5)
            return self.read(window)[pixels[:, 1] - window.top, pixels[:, 0] - window.left]

        codes = np.empty(len(points), np.uint8)
        for group, found in zip(groups, map_in_order(look_up, groups, workers=workers, label="Sampling"), strict=True):
            codes[group] = found
        return codes


def holds_windows(path: Path) -> bool:
    """Whether a scratch file has any finished window."""
    with suppress(OutputError), _database(path, "rw") as database:
        return any(database.execute("SELECT * FROM finished"))
    return False


@contextmanager
def _database(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", 60, uri=True)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"{path.parent} cannot hold the windows ({error}); free some space and run it again."
        ) from error
    except (sqlite3.DatabaseError, OSError) as error:
        raise OutputError(f"{path.parent} is damaged; delete it and run it again.") from error
