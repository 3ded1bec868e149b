"""Running a serial kernel on all cores, a slice each.

Unlike Numba's `parallel=True`, this is safe from several threads at once and after a fork.
"""

import os
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

import numba
import numpy as np

Result = TypeVar("Result")

_LEAST_WORK = 150_000  # transitions; a smaller share takes less time than waking a thread
_ZERO = np.uint32(0)  # with unsigned edges, a kernel need not allow for negative indices


def in_slices(function: Callable[..., Result], count: int, work: int, *arguments: Any) -> list[Result]:
    """`function(*arguments, start, stop)` for slices that cover `range(count)`, which hold `work` transitions."""
    parts = min(numba.config.NUMBA_NUM_THREADS, work // _LEAST_WORK, count)
    if parts <= 1:
        return [function(*arguments, _ZERO, np.uint32(count))]
    edges = [np.uint32(count * part // parts) for part in range(parts + 1)]
    replies: list[SimpleQueue[Any]] = [SimpleQueue() for _ in range(1, parts)]
    for part, reply in enumerate(replies, 1):
        _jobs(os.getpid()).put((function, (*arguments, edges[part], edges[part + 1]), reply))
    results = [function(*arguments, _ZERO, edges[1]), *(reply.get() for reply in replies)]
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


@cache
def _jobs(process: int) -> SimpleQueue[Any]:
    """The queue that this process's workers serve. A forked child inherits no threads, so it starts its own."""
    jobs: SimpleQueue[Any] = SimpleQueue()
    for _ in range(numba.config.NUMBA_NUM_THREADS - 1):
        Thread(target=_serve, args=(jobs,), name="bellmark", daemon=True).start()
    return jobs


def _serve(jobs: SimpleQueue[Any]) -> None:
    while True:
        _run(*jobs.get())  # a call of its own, so that an idle worker keeps no model alive


def _run(function: Callable[..., Any], arguments: tuple[Any, ...], reply: SimpleQueue[Any]) -> None:
    try:
        reply.put(function(*arguments))
    except Exception as error:
        reply.put(error)
