"""A GeoTIFF on a web server, of which only the ranges that are needed are read."""

import re
import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from roadweave.errors import RemoteError

TIMEOUT_S = 30
GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_CONNECTTIMEOUT": TIMEOUT_S,
    "GDAL_HTTP_LOW_SPEED_TIME": TIMEOUT_S,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    # Neighbouring windows share their halos, and only ranges fetched one by one are cached.
    "GDAL_HTTP_MULTIRANGE": "SERIAL",
    "CPL_VSIL_CURL_CACHE_SIZE": 2**27,
}


def is_url(source: object) -> bool:
    """Whether the user named a web address."""
    return isinstance(source, str) and re.match("https?://", source, re.IGNORECASE) is not None


@dataclass(frozen=True)
class RemoteFile:
    """An address, which may hold a secret and so is never shown."""

    url: str = field(repr=False)
    # GDAL remembers what it read, and its failures, by address. The fragment gives each run its own, and is not sent.
    _fragment: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def name(self) -> str:
        """The file's name alone."""
        return PurePosixPath(re.split("[?#]", self.url)[0].rpartition("@")[2]).name

    @property
    def gdal_path(self) -> str:
        """What GDAL opens."""
        scheme, _, rest = self.url.partition("#")[0].replace(" ", "%20").partition(":")
        return f"/vsicurl/{scheme.lower()}:{rest}#{self._fragment}"

    def version(self) -> object:
        """Changes with the file; None if the server does not tell. A signature in the query may be renewed."""
        try:
            with self._first_byte() as answer:
                stamps = [answer.headers[name] for name in ("ETag", "Last-Modified", "Content-Range")]
        except (OSError, ValueError):
            return None
        parts = urlsplit(self.url)
        return (parts.netloc, parts.path, parts.query * (not stamps[0]), stamps) if any(stamps[:2]) else None

    def failure(self) -> RemoteError:
        """Why GDAL could not read the file, which it does not say."""
        try:
            with self._first_byte() as answer:
                cause = "is not a GeoTIFF, or its transfer broke off; check the address, and run this again"
                if answer.status != 206:
                    cause = "is on a server that cannot send part of a file; download it first"
        except (OSError, ValueError) as error:
            reason = f"HTTP {error.code}" if hasattr(error, "code") else "no answer"
            cause = f"cannot be fetched ({reason}); check the address and the connection, and run this again"
        return RemoteError(f"{self.name} {cause}.")

    def _first_byte(self) -> AbstractContextManager[Any]:
        from http.client import HTTPException
        from urllib.request import Request, urlopen  # slow to import, and most runs are local

        try:
            return urlopen(Request(self.url.replace(" ", "%20"), headers={"Range": "bytes=0-0"}), timeout=TIMEOUT_S)
        except HTTPException as error:
            raise ConnectionError from error
