"""Running a function over many windows on the workers of a dask.distributed scheduler."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from roadweave import __version__
from roadweave.errors import InputError, MissingExtraError, RemoteError
from roadweave.work import Result, Task, in_order

try:
    import distributed
except ImportError as error:
    raise MissingExtraError('--scheduler needs dask; install it with pip install "roadweave[cluster]".') from error

CONNECT_S = 10
# How long to wait while the scheduler has no worker.
PATIENCE_S = 120
POLL_S = 2
# Results are taken in order, so the workers need this many tasks each to ride out a slow one.
AHEAD = 4


@dataclass(frozen=True)
class Scheduler:
    """A connection to a scheduler."""

    client: Any
    address: str

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str) -> Iterator[Result]:
        """Yield results in the tasks' order. The function travels once, as a task that outlives any one worker."""
        if not tasks:
            return
        pickled = pickle.dumps(function)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a plan with traces is large
                loaded = self.client.submit(_load, __version__, pickled, pure=False)
            submit = partial(self.client.submit, _call, loaded, pure=False)
            for future in in_order(submit, tasks, ahead=lambda: AHEAD * max(1, self._threads()), label=label):
                yield self._result(future)
        except distributed.KilledWorker as error:
            raise RemoteError(f"The workers of {self.address} keep dying; give each thread 1 GB of memory.") from error
        except ImportError as error:
            raise RemoteError(f"{self.address} lacks {error.name}; install roadweave on each machine.") from error
        except InputError as error:
            raise RemoteError(f"On a worker, which must see the files at the same paths: {error}") from error
        except (CancelledError, OSError) as error:
            raise self._lost() from error

    def _threads(self) -> int:
        if self.client.status != "running":
            raise self._lost()
        return sum(self.client.nthreads().values())

    def _result(self, future: Any) -> Any:
        last_seen = time.monotonic()
        while True:
            try:
                return future.result(POLL_S)
            except TimeoutError:
                last_seen = time.monotonic() if self._threads() else last_seen
                if time.monotonic() - last_seen > PATIENCE_S:
                    raise RemoteError(f"{self.address} has no worker; start some with dask worker.") from None

    def _lost(self) -> RemoteError:
        return RemoteError(f"{self.address} stopped answering, or lacks roadweave; restart it, and run this again.")


@contextmanager
def connected(address: str) -> Iterator[Scheduler]:
    """Connect for the length of a run."""
    logs = logging.getLogger("distributed")
    level = logs.level
    logs.setLevel(logging.CRITICAL + 1)  # a lost connection gets one sentence, not its tracebacks
    try:
        try:
            client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise RemoteError(f"--scheduler {address} does not answer; give the address that it printed.") from error
        with client:
            yield Scheduler(client, address)
    finally:
        logs.setLevel(level)


def _load(release: str, pickled: bytes) -> Any:
    if release != __version__:
        raise RemoteError(f"A worker has roadweave {__version__}, not {release}; install one release everywhere.")
    return pickle.loads(pickled)


def _call(function: Callable[[Task], Result], task: Task) -> Result:
    return function(task)
