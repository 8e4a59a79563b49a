"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from roadweave.errors import InputError, require_choice
from roadweave.traces.readers.values import undecorated

# Each role's usual names, best first, in lower case with only their letters and digits.
USUAL_NAMES = {
    "lon": "lon longitude lng long longitudeew gpslon gpslongitude locationlong positionlong longitudee7 x easting",
    "lat": "lat latitude latitudens gpslat gpslatitude locationlat positionlat latitudee7 y northing",
    "lonlat": "lonlat geometry geom wkt thegeom point polyline",
    "latlon": "latlon latlng latlong",
    "time": "timestamp datetime time gpstime utctime timeutc timestamputc utc unixtime epoch recordedat ts t seconds "
    "timestampms timems epochms millis localtime",
    "date": "date utcdate gpsdate localdate",
    "trip": "tripid trip trackid trackfid trajectoryid trajid tid traceid journeyid rideid orderid runid sessionid",
    "vehicle": "vehicleid vehicle vehid taxiid taxi carid busid truckid deviceid device driverid userid user uid "
    "unitid imei plate",
    "elevation": "elevation ele altitude alt height z",
    "ns": "ns",
    "ew": "ew",
    # A vehicle or a trip if its values repeat, and otherwise a row's number.
    "id": "id",
}
ROLES = ("lon", "lat", "lonlat", "latlon", "time", "date", "trip", "vehicle", "elevation")
COORDINATE_ROLES = {"lon", "lat", "lonlat", "latlon"}
EXAMPLE = "--columns vehicle=1,time=2,lon=3,lat=4"

# By role: a name, a number from 1, or nothing to leave that role out.
NamedColumns = Mapping[str, str | int | None]


@dataclass(frozen=True)
class Batch:
    """Some rows of a file."""

    columns: dict[str, pa.Array]
    # The file's own name for each role, which may tell a unit.
    headers: dict[str, str] = field(default_factory=dict)
    crs: Any = None
    unreadable_rows: int = 0
    # Whose receiver it was, where the file's place tells.
    owner: str | None = None
    # Whether the format's times are UTC without saying so.
    is_utc: bool = False

    def filtered(self, kept: Any) -> "Batch":
        """The rows that some flags choose."""
        return replace(self, columns={role: column.filter(kept) for role, column in self.columns.items()})

    def filled(self) -> "Batch":
        """Less its empty rows, and with plain columns."""
        plain = replace(self, columns={role: undecorated(column) for role, column in self.columns.items()})
        filled = np.any([np.asarray(column.is_valid()) for column in plain.columns.values()], axis=0)
        return plain if filled.all() else plain.filtered(filled)

    def renamed(self, sources: Mapping[str, str]) -> "Batch":
        """With these roles alone, each played by the column that had another."""
        columns = {role: self.columns[source] for role, source in sources.items()}
        return replace(self, columns=columns, headers={role: self.headers[source] for role, source in sources.items()})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def check_roles(named: NamedColumns) -> None:
    """Refuse a role that does not exist."""
    for role in named:
        require_choice("A role in --columns", role, ROLES)


def plain_name(header: str) -> str:
    """A header without its case, spacing, punctuation and unit in brackets."""
    return re.sub(r"[\[(].*|[\W_]", "", header.casefold())


def find_roles(
    headers: Sequence[str], named: NamedColumns, file_name: str, usual_names: Mapping[str, str] = USUAL_NAMES
) -> dict[str, int]:
    """The position of each role's column: as the user named it, or else by its usual name."""
    positions = {role: _position(headers, str(name), file_name) for role, name in named.items() if name}
    plain = [plain_name(header) for header in headers]
    for role, names in usual_names.items():
        settled = role in named or (role in COORDINATE_ROLES and has_coordinates(positions))
        name = next((name for name in names.split() if name in plain), None)
        if name and not settled and plain.index(name) not in positions.values():
            if plain.count(name) > 1:
                raise InputError(
                    f"{file_name} has two columns named {headers[plain.index(name)]!r}; "
                    f"choose one by its number, as in --columns {role}={plain.index(name) + 1}."
                )
            positions[role] = plain.index(name)
    if "id" in positions and ("vehicle" in positions or "trip" in positions or "vehicle" in named):
        del positions["id"]
    return positions


def has_coordinates(roles: Mapping[str, object]) -> bool:
    """Whether these roles are enough to place a fix."""
    return ("lon" in roles and "lat" in roles) or "lonlat" in roles or "latlon" in roles


class NoCoordinatesError(InputError):
    """A table is not one of positions."""


def no_coordinates(headers: Sequence[str], file_name: str) -> InputError:
    """The error for a table whose longitude and latitude were not found."""
    shown = ", ".join(repr(header[:30]) for header in headers[:12])
    return NoCoordinatesError(
        f"{file_name} has no columns named like lon and lat (it starts with {shown}); give them by name or number, "
        f"as in {EXAMPLE}, or latlon=3 for one column with the latitude first."
    )


def by_role(rows: pa.RecordBatch, headers: Mapping[str, str], **more: Any) -> Batch:
    """The columns of these names."""
    return Batch({role: rows[header] for role, header in headers.items()}, dict(headers), **more)


def position_of(headers: Sequence[str], name: str) -> int | None:
    """Of the column that a user named, by its header or its number from 1."""
    for spelling in (str, str.casefold, plain_name):
        spelt = [spelling(header.strip()) for header in headers]
        if spelling(name) in spelt and not name.isdecimal():
            return spelt.index(spelling(name))
    return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(headers) else None


def _position(headers: Sequence[str], name: str, file_name: str) -> int:
    if (position := position_of(headers, name)) is None:
        raise InputError(f"{file_name} has no column {name!r}; in --columns, give its header or a number from 1.")
    return position
