"""Numbers and coordinates as people and loggers write them. What cannot be read becomes NaN."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

Floats = NDArray[np.float64]

DECIMAL = r"\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+"
ANGLE = (
    rf"^(?P<before>[NSEW]?) *(?P<sign>[-+]?)(?P<degrees>{DECIMAL}) *[°º]?"
    r"(?: *(?P<minutes>\d+\.?\d*) *['\x{2032}\x{2019}])?"
    r"(?: *(?P<seconds>\d+\.?\d*) *(?:''|[\x22\x{2033}\x{201d}]))? *(?P<after>[NSEW]?)$"
)


def undecorated(column: pa.Array) -> pa.Array:
    """The plain values of a column of categories, or of an extension's type."""
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def as_text(column: pa.Array) -> pa.Array:
    """Trimmed text, null where it is empty."""
    text = pc.ascii_trim_whitespace(pc.replace_substring(column.cast(pa.string()), "\u00a0", " "))
    return pc.if_else(pc.equal(text, ""), None, text)


def plain_numbers(column: pa.Array) -> Floats | None:
    """A column that holds nothing but numbers; None if it holds anything else."""
    try:
        column[:8].cast(pa.float64(), safe=False)  # a cast that fails goes through every value first
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def numbers(column: pa.Array) -> Floats:
    """Numbers, with a decimal point or comma, and perhaps the unit `m`."""
    if (values := plain_numbers(column)) is not None:
        return values
    return part(pc.extract_regex(_with_points(column), rf"^(?P<number>[-+]?(?:{DECIMAL})) *m?$"), "number")


def degrees(column: pa.Array) -> Floats:
    """Angles, also with minutes and seconds, or with a letter for the hemisphere."""
    if (values := plain_numbers(column)) is not None:
        return values
    parts = pc.extract_regex(pc.ascii_upper(_with_points(column)), ANGLE)
    size = part(parts, "degrees") + part(parts, "minutes", 0) / 60 + part(parts, "seconds", 0) / 3600
    negative = np.any([is_negative_mark(pc.struct_field(parts, name)) for name in ("before", "sign", "after")], axis=0)
    return np.where(negative, -size, size)


def is_negative_mark(marks: pa.Array) -> NDArray[np.bool_]:
    """Whether each mark means south or west."""
    return np.asarray(pc.match_substring_regex(marks.cast(pa.string()), r"^\s*[-SWsw]").fill_null(False))


def part(matches: pa.Array, name: str, missing: float = np.nan) -> Floats:
    """One group of a regular expression's matches, as numbers."""
    return np.asarray(as_text(pc.struct_field(matches, name)).cast(pa.float64()).fill_null(missing))


def vertices(column: pa.Array) -> tuple[Floats, NDArray[np.integer[Any]], NDArray[np.bool_]]:
    """The (n, 3) coordinates in a column of WKB, WKT or lists of pairs; their rows; and which start a line."""
    is_binary = column.type in (pa.binary(), pa.large_binary())
    if is_binary or pc.any(pc.match_substring_regex(column.cast(pa.string()), r"(?i)POINT|LINESTRING")).as_py():
        parse = shapely.from_wkb if is_binary else shapely.from_wkt
        parts, row = shapely.get_parts(parse(column.to_numpy(zero_copy_only=False), "ignore"), return_index=True)
        parts[shapely.get_dimensions(parts) > 1] = None
        xyz, owner = shapely.get_coordinates(parts, include_z=True, return_index=True)
        return xyz, row[owner], (np.diff(owner, prepend=-1) != 0) & (shapely.get_dimensions(parts)[owner] == 1)
    lists = pc.split_pattern(pc.ascii_trim(column.cast(pa.string()), "[]() "), ",")
    sizes = np.asarray(pc.list_value_length(lists).fill_null(1))
    words = pc.ascii_trim(pc.list_flatten(lists.filter(sizes % 2 == 0)), "[]() ")
    xy, row = degrees(words).reshape(-1, 2), np.repeat(np.arange(len(sizes)), sizes // 2 * (sizes % 2 == 0))
    return np.c_[xy, np.full(len(xy), np.nan)], row, (np.diff(row, prepend=-1) != 0) & (sizes[row] > 2)


def _with_points(column: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.replace_substring(as_text(column), ",", "."), "\u2212", "-")
