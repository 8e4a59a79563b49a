"""The one exception tree. Each message is a sentence that names the file, the cause and the fix."""

from collections.abc import Sequence


class RoadweaveError(Exception):
    """A mistake that the user can put right."""


class InputError(RoadweaveError):
    """An input file or option cannot be used as it is."""


class OutputError(RoadweaveError):
    """A result cannot be written where it was asked for."""


class RemoteError(RoadweaveError):
    """A web server or a cluster failed. Running again may help."""


class MissingExtraError(RoadweaveError):
    """A feature needs an optional dependency."""


def first_few(texts: Sequence[str], most: int) -> str:
    """Some texts and how many follow, as part of a sentence."""
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    """Refuse a value that is not among an option's choices."""
    if value not in choices:
        raise InputError(f"{option} cannot be {value!r}; choose one of {', '.join(choices)}.")


def require_between(option: str, value: float | None, lowest: float, highest: float) -> None:
    """Refuse a number outside an option's range; None means that the option was not given."""
    if value is not None and not lowest <= value <= highest:
        raise InputError(f"{option} cannot be {value:g}; give a number from {lowest:g} to {highest:g}.")
