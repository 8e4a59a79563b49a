"""Running a function over many windows: on every core, in order, with progress."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import cv2
import pyarrow as pa
from tqdm import tqdm

from roadweave.memory import give_back_memory

log = logging.getLogger(__name__)

LONG_STAGE_TASKS = 10

Task = TypeVar("Task")
Result = TypeVar("Result")


_workers: ContextVar[int | None] = ContextVar("workers", default=None)


def usable_cores() -> int:
    """The threads to keep busy: as the user asked, or else as affinity and container quotas allow."""
    return _workers.get() or cv2.getNumberOfCPUs()


@contextmanager
def limited_to(workers: int | None) -> Iterator[None]:
    """Within the block, we and our libraries use this many threads; None leaves them be."""
    token, opencv, arrow = _workers.set(workers), cv2.getNumThreads(), pa.cpu_count()
    try:
        if workers:
            cv2.setNumThreads(workers)
            pa.set_cpu_count(workers)
        yield
    finally:
        _workers.reset(token)
        if workers:
            cv2.setNumThreads(opencv)
            pa.set_cpu_count(arrow)


def progress_bar(label: str | None, total: float, done: float = 0) -> "tqdm[Any]":
    """A bar on standard error that appears after two seconds, if `roadweave` logs at INFO."""
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        miniters=0,
        disable=not label or not log.isEnabledFor(logging.INFO),
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=60,
        leave=False,
        bar_format="{desc} {percentage:3.0f}% {bar:30} {remaining} left{postfix}",
    )


def map_in_order(
    function: Callable[[Task], Result], tasks: Sequence[Task], *, workers: int, label: str | None, ahead: int = 2
) -> Iterator[Result]:
    """Yield results in the tasks' order, holding only `ahead` of them for each worker. No label, no bar."""
    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = in_order(
                lambda task: pool.submit(copy_context().run, function, task),
                tasks,
                ahead=lambda: ahead * workers,
                label=label,
            )
            yield from (future.result() for future in futures)
        finally:
            pool.shutdown(cancel_futures=True)
    if len(tasks) >= LONG_STAGE_TASKS:
        give_back_memory()


def in_order(
    submit: Callable[[Task], Result], tasks: Sequence[Task], *, ahead: Callable[[], int], label: str | None
) -> Iterator[Result]:
    """Yield each task's future, having submitted only so many `ahead`."""
    pending: deque[Result] = deque()
    with progress_bar(label, len(tasks)) as bar:
        for position in range(len(tasks)):
            pending.extend(map(submit, tasks[position + len(pending) : position + ahead()]))
            yield pending.popleft()
            bar.update()
