"""Running a serial kernel on all cores, a slice each.

Unlike Numba's `parallel=True`, this is safe from several threads at once and after a fork.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import numba
import numpy as np

Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
"""The environment variables for a worker process that has one core to itself."""

_LEAST_WORK = 150_000  # transitions; a smaller share takes less time than waking a thread
_ZERO = np.uint32(0)  # with unsigned edges, a kernel need not allow for negative indices


def in_slices(function: Callable[..., Result], count: int, work: int, *arguments: Any) -> list[Result]:
    """`function(*arguments, start, stop)` for slices that cover `range(count)`, which hold `work` transitions."""
    parts = min(numba.config.NUMBA_NUM_THREADS, work // _LEAST_WORK, count)
    if parts <= 1:
        return [function(*arguments, _ZERO, np.uint32(count))]
    edges = [np.uint32(count * part // parts) for part in range(parts + 1)]
    slices = [_Slice(partial(function, *arguments, start, stop)) for start, stop in pairwise(edges)]
    for part in slices[1:]:
        _waiting(os.getpid()).put(part)
    for part in slices:  # on a busy machine a worker may be late, and then the caller does its share
        part.run()
    return [part.result() for part in slices]


class _Slice:
    """A call that the first thread to come makes."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.unclaimed = [call]
        self.outcome: SimpleQueue[Any] = SimpleQueue()

    def run(self) -> None:
        try:
            call = self.unclaimed.pop()
        except IndexError:
            return
        try:
            self.outcome.put(call())
        except Exception as error:
            self.outcome.put(error)

    def result(self) -> Any:
        if isinstance(outcome := self.outcome.get(), Exception):
            raise outcome
        return outcome


@cache
def _waiting(process: int) -> SimpleQueue[_Slice]:
    """The queue that this process's workers serve. A forked child inherits no threads, so it starts its own."""
    slices: SimpleQueue[_Slice] = SimpleQueue()

    def serve() -> None:
        while True:
            slices.get().run()

    for _ in range(numba.config.NUMBA_NUM_THREADS - 1):
        Thread(target=serve, name="bellmark", daemon=True).start()
    return slices
