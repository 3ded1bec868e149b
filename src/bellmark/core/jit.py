"""Compiling kernels with Numba, and keeping the result on disk."""

import hashlib
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(rb"^from bellmark\.([\w.]+) import", re.MULTILINE)


def compiled(**options: Any) -> Callable[[Function], Function]:
    """A decorator like `numba.njit(**options)`. Its kernels release the GIL and are cached."""

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        users_folder = numba.config.CACHE_DIR
        root = Path(users_folder or platformdirs.user_cache_dir("bellmark"))
        numba.config.CACHE_DIR = str(root / _fingerprint(function.__module__.removeprefix("bellmark.")))
        with suppress(RuntimeError):  # nowhere to write: compile in each process instead
            dispatcher.enable_caching()
        numba.config.CACHE_DIR = users_folder
        return dispatcher

    return decorate


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Tells why the first run is slow."""

    told = False

    def on_start(self, happening: Any) -> None:
        dispatcher = happening.data["dispatcher"]
        if not self.told and dispatcher.__module__.startswith("bellmark.") and sys.stderr:
            self.told = True
            kept = "Later runs skip this." if dispatcher.stats.cache_path else "Set NUMBA_CACHE_DIR to keep the result."
            print("Compiling for this machine.", kept, file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


class _CompilerTime(event.Listener):  # type: ignore[misc]
    """Adds up the time spent on compiling kernels and on loading them."""

    seconds, _depth, _since = 0.0, 0, 0.0

    def on_start(self, happening: Any) -> None:
        self._since = self._since if self._depth else time.perf_counter()
        self._depth += 1

    def on_end(self, happening: Any) -> None:
        self._depth -= 1
        self.seconds += 0 if self._depth else time.perf_counter() - self._since


def work_clock() -> float:
    """Seconds on a clock that stands still while Numba compiles, so that a first run gets its whole budget."""
    return time.perf_counter() - _compiler_time.seconds


_compiler_time = _CompilerTime()
event.register("numba:compiler_lock", _compiler_time)
event.register("numba:compile", _FirstCompilation())

kernel = compiled()
"""For any compiled function."""

hot = compiled(_nrt=False, forceinline=True)
"""For the inside of a hot loop. It cannot allocate, and so pays nothing for counting references to arrays."""


def direct(function: Function, *example: Any) -> Function:
    """A kernel's code for arguments of exactly the example's types. It skips the type check of each call."""
    if numba.config.DISABLE_JIT:
        return function
    return function.compile(tuple(map(numba.typeof, example)))  # type: ignore[attr-defined]


@cache
def _fingerprint(module: str) -> str:
    """A hash of the module and all that it imports from Bellmark.

    Numba notices a change only in a kernel's own file, and would keep a stale copy of one that it calls.
    """
    path = _PACKAGE.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = [_fingerprint(name.decode()) for name in _OWN_IMPORT.findall(source)]
    return hashlib.sha256(source + "".join(imported).encode()).hexdigest()[:16]
