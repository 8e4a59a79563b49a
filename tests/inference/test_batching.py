import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from roadweave.inference.batching import Batcher


def test_waiting_inputs_of_one_shape_run_together_and_each_gets_its_own_result():
    sizes, is_busy, may_finish = [], threading.Event(), threading.Event()

    def double(stacks):
        sizes.append(len(stacks))
        is_busy.set()
        may_finish.wait()
        return [stacks * 2.0]

    batcher, stacks = Batcher(double), [np.full((1, 2 + (value == 3)), value) for value in range(5)]
    with ThreadPoolExecutor(5) as pool:
        results = [pool.submit(batcher, stacks[0])]
        is_busy.wait()
        results += [pool.submit(batcher, stack) for stack in stacks[1:]]
        while sum(map(len, list(batcher._waiting.values()))) < 4:
            time.sleep(0.01)
        may_finish.set()
    assert [result.result()[0].tolist() for result in results] == [(2 * stack).tolist() for stack in stacks]
    assert sorted(sizes) == [1, 1, 3]


def test_failure_reaches_the_caller():
    with pytest.raises(IndexError):
        Batcher(lambda stacks: [stacks[9]])(np.zeros((1, 2)))
