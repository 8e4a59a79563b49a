"""Running a function over many windows: on every core, in order, with progress."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import cv2
from tqdm import tqdm

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Result = TypeVar("Result")


def usable_cores() -> int:
    """The cores that this process may use, honouring affinity and container quotas."""
    return cv2.getNumberOfCPUs()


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
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool, progress_bar(label, len(tasks)) as bar:
        try:
            for position in range(len(tasks)):
                submitted = position + len(pending)
                pending.extend(pool.submit(function, task) for task in tasks[submitted : position + ahead * workers])
                yield pending.popleft().result()
                bar.update()
        finally:
            pool.shutdown(cancel_futures=True)
