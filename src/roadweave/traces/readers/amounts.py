"""Counts of people or trips, as spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roadweave.errors import InputError
from roadweave.traces.readers import values

THOUSANDS = r"^[1-9]\d{0,2}(?:[,.]\d{3})+$"
BLANKS = pa.array(["na", "n/a", "#n/a", "nan", "null", "none", "-", ""])


def amounts(column: pa.Array, name: str, header: str, *, are_whole: bool) -> values.Floats:
    """Numbers from zero up, with NaN for blanks. Unless they `are_whole`, 1.234 among its like is a fraction."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        coded = column.dictionary_encode(null_encoding="encode")
        numbers = _from_text(coded.dictionary, name, header, are_whole=are_whole)[np.asarray(coded.indices)]
    else:
        numbers = values.numbers(column)
    if ((numbers < 0) | np.isinf(numbers)).any():
        raise InputError(f"{name} has a negative or endless {header}; leave such cells empty.")
    return numbers


def _from_text(column: pa.Array, name: str, header: str, *, are_whole: bool) -> values.Floats:
    text = pc.replace_substring_regex(values.as_text(pc.utf8_normalize(column, "NFKC")), r"[\s'\x{2019}]", "")
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), BLANKS), None, text)
    text = pc.replace_substring_regex(text, r"^(\d{1,3}),(\d{3}\.\d+)$|^(\d{1,3})\.(\d{3},\d+)$", r"\1\2\3\4")
    marked = text.filter(pc.match_substring_regex(text, "[,.]"))
    has_plain = pc.any(pc.match_substring_regex(text, r"^[1-9]\d*$")).as_py()
    if pc.all(pc.match_substring_regex(marked, THOUSANDS)).as_py() and (are_whole or has_plain):
        if pc.any(pc.match_substring(marked, ".")).as_py():
            raise InputError(
                f"{name} has {header} {marked[0].as_py()!r}, which may be thousands or a fraction; "
                "write whole numbers without marks."
            )
        text = pc.replace_substring(text, ",", "")
    numbers = values.numbers(text)
    if len(unread := text.filter(np.isnan(numbers)).drop_null()):
        raise InputError(f"{name} has {header} {unread[0].as_py()[:30]!r}, which is no number; correct it.")
    return numbers
