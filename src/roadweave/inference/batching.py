"""Joining the calls that several threads make at once into one."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

Stack = NDArray[np.uint8]
Outputs = list[NDArray[np.float32]]


class Batcher:
    """Whoever finds the device free runs every waiting input of the same shape as its own. Nobody waits for more."""

    def __init__(self, run: Callable[[Stack], Outputs]) -> None:
        self._run, self._device, self._queue = run, threading.Lock(), threading.Lock()
        self._waiting: dict[tuple[int, ...], list[tuple[Stack, Future[Outputs]]]] = {}

    def __call__(self, stack: Stack) -> Outputs:
        """The outputs for a batch of one."""
        own = Future[Outputs]()
        with self._queue:
            self._waiting.setdefault(stack.shape, []).append((stack, own))
        with self._device:
            if not own.done():
                with self._queue:
                    stacks, futures = zip(*self._waiting.pop(stack.shape), strict=True)
                try:
                    outputs = self._run(np.concatenate(stacks))
                except Exception as error:
                    for future in futures:
                        future.set_exception(error)
                else:
                    for index, future in enumerate(futures):
                        future.set_result([output[index : index + 1] for output in outputs])
        return own.result()
