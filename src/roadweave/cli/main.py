"""The entry point: logging, errors and exit statuses."""

import gc
import logging
import signal
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from roadweave.cli.commands import app
from roadweave.errors import RoadweaveError

USAGE_STATUS = 2
INTERRUPTED_STATUS = 130


def run() -> None:
    """The process's entry point. Collecting garbage among the libraries' objects slows both import and exit."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Notes go to standard error, and a user's mistake gets a sentence and status 2."""
    log = logging.getLogger("roadweave")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    # So that `kill` also removes drafts and scratch files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
    except (RoadweaveError, CycloptsError) as error:
        print(f"roadweave: {error}", file=sys.stderr)
        return USAGE_STATUS
    except KeyboardInterrupt:
        print("roadweave: interrupted.", file=sys.stderr)
        return INTERRUPTED_STATUS
    return 0
