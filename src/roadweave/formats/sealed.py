"""Text files that end with their own checksum, which shows whether they were edited."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Seal:
    """The last line of a kind of file, with a place for the checksum."""

    template: str

    def write(self, parts: Iterable[str], path: Path) -> None:
        """Write some text as UTF-8, and then the last line."""
        digest = hashlib.sha256()
        with path.open("wb") as file:
            for part in parts:
                digest.update(encoded := part.encode())
                file.write(encoded)
            file.write(self._last_line(digest.hexdigest()))

    def is_intact(self, path: Path) -> bool:
        """Whether a file is as `write` left it."""
        digest = hashlib.sha256()
        left = path.stat().st_size - len(self._last_line(digest.hexdigest()))
        with path.open("rb") as file:
            while left > 0 and (chunk := file.read(min(left, CHUNK_BYTES))):
                digest.update(chunk)
                left -= len(chunk)
            return file.read() == self._last_line(digest.hexdigest())

    def _last_line(self, checksum: str) -> bytes:
        return self.template.format(f"sha256:{checksum[:16]}").encode()


MARKUP = Seal("<!-- roadweave {} -->\n")
