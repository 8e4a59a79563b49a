"""Outputs appear whole or not at all, and never at the cost of a user's file."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from roadweave.errors import OutputError

StrPath = str | os.PathLike[str]


def check_target(
    target: Path, *, is_ours: Callable[[Path], bool], overwrite: bool, inputs: Iterable[Path] = (), folder: bool = False
) -> None:
    """Refuse a target that is or holds an input, cannot be written, or holds anything but our own output."""
    parent = next(parent for parent in target.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OutputError(f"{target} cannot be written, since {parent} is not a writable folder; choose another place.")
    if not target.exists():
        return
    if any(
        path.resolve().is_relative_to(target.resolve()) or (path.exists() and path.samefile(target)) for path in inputs
    ):
        raise OutputError(f"{target} is or holds an input of this run; choose another name for the output.")
    if not (target.is_dir() if folder else target.is_file()):
        raise OutputError(f"{target} exists and is not a {'folder' if folder else 'file'}; choose another name.")
    if not overwrite and not is_ours(target):
        raise OutputError(f"{target} holds work that roadweave did not write; choose another name or pass --overwrite.")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to, which takes the target's place if the block succeeds."""
    place = target.resolve()
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".roadweave-", dir=place.parent) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            if draft.is_dir() and place.exists():
                for file in draft.iterdir():  # whatever else the folder holds stays
                    file.replace(place / file.name)
            else:
                draft.replace(place)
    except OSError as error:
        cause = error.strerror or error
        raise OutputError(f"{target} cannot be written ({cause}); free some space or choose another place.") from error
