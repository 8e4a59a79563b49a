"""Users' text inside XML."""

import re
from xml.sax.saxutils import escape

# XML cannot hold these at all.
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}


def as_xml(value: object) -> str:
    """For an element's content or a quoted attribute."""
    return escape(FORBIDDEN.sub("\ufffd", str(value)), ENTITIES)
