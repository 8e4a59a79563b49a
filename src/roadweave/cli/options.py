"""The application, and the options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import App, Parameter

import roadweave

Number = TypeVar("Number", int, float)

app = App(
    name="roadweave",
    help="Routable road networks from overhead imagery and GPS traces, offline.",
    version=roadweave.__version__,
    help_format="plaintext",  # Markdown takes a quarter of the time that `--help` does
    default_parameter=Parameter(negative=()),
)

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Overwrite = Annotated[bool, Parameter(help="Replace an output that holds more than roadweave's own work.")]
Bands = Annotated[str | None, Parameter(help="The red, green and blue bands, such as 3,2,1, or one grey band.")]
Crs = Annotated[str | None, Parameter(help="The CRS of files that have coordinates but no CRS, such as EPSG:3857.")]
Gps = Annotated[list[Path] | None, Parameter(help="A file or folder of GPS traces. Repeat it for more.")]
Columns = Annotated[
    str | None,
    Parameter(help="The traces' columns, where their names do not tell, such as vehicle=1,time=2,lon=x,lat=y."),
]
GpsCrs = Annotated[str | None, Parameter(help="The traces' CRS, or GCJ-02 or BD-09.")]


def parse_numbers(option: str, text: str | None, kind: Callable[[str], Number]) -> list[Number] | None:
    """From text such as 3,2,1."""
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        raise roadweave.InputError(f"{option} cannot be {text!r}; give numbers with commas between them.") from None


def parse_columns(text: str | None) -> dict[str, str] | None:
    """From text such as lon=x,lat=y."""
    pairs = [part.partition("=") for part in (text or "").split(",") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise roadweave.InputError(f"--columns cannot be {text!r}; give roles and columns, as in lon=x,lat=y,time=3.")
    return {role.strip().lower(): column.strip() for role, _, column in pairs} or None
