"""The folder in which a run keeps its finished windows, and from which the next one goes on."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roadweave.errors import InputError, OutputError
from roadweave.network.scratch import holds_windows

log = logging.getLogger(__name__)

PREFIX = "roadweave-windows-"
# Bad input must be mended, which outdates the windows. More than this is kept anyway, in case a drive came loose.
WORTH_KEEPING_BYTES = 50_000_000


def resume_folder(output: Path) -> Path:
    """Where the run that writes a file keeps its windows."""
    return output.with_name(f"{output.name}.resume")


@contextmanager
def scratch_for(output: Path | None, identity: object) -> Iterator[Path]:
    """Yield the start of the scratch files' paths. They outlive a stop, and serve only a run of the same `identity`."""
    if output is None:
        with tempfile.TemporaryDirectory(prefix="roadweave-") as scratch:
            yield Path(scratch, PREFIX)
        return
    folder = resume_folder(output)
    start = folder / f"{PREFIX}{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}"
    try:
        # Probability from traces shows where single vehicles went.
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"{folder} cannot be made ({error.strerror}); clear the way or choose another name."
        ) from error
    if stale := [file for file in _files(folder) if not file.name.startswith(start.name)]:
        log.info("The inputs, model or options changed, so %s is started afresh.", folder.name)
        _delete(stale)
    try:
        yield start
    except BaseException as error:
        files = _files(folder)
        is_cheap = isinstance(error, InputError) and sum(file.stat().st_size for file in files) < WORTH_KEEPING_BYTES
        if is_cheap or not any(map(holds_windows, files)):
            _delete(files)
        else:
            log.info("The finished windows stay in %s; run the same command to go on.", folder)
        raise
    else:
        _delete(_files(folder))
    finally:
        with suppress(OSError):  # it stays if anything is left in it
            folder.rmdir()


def _files(folder: Path) -> list[Path]:
    return list(folder.glob(f"{PREFIX}*"))


def _delete(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
