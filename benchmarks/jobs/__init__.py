"""The jobs that everything.py times. Each module is one table, and imports only what its own jobs need."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    size: str
    ours: Callable[[], object]
    plain: Callable[[], object]
    command: str | None = None  # what follows `bellmark`
    calls: int = 1  # how many times `ours` and `plain` do the job


class Case(NamedTuple):
    yardstick: str
    job: Callable[[bool], Job]  # on the large input, or else the small one


CASES: dict[str, Case] = {}
written: list[Path] = []


def case(name: str, yardstick: str, *arguments: object) -> Callable:
    def register(job: Callable[..., Job]) -> Callable[..., Job]:
        CASES[name] = Case(yardstick, lambda large: job(large, *arguments))
        return job

    return register


def stored(name: str, write: Callable[[Path], object]) -> Path:
    """A file or a run folder in the working folder, which the first job to need it writes."""
    path, draft = Path(name), Path(f"{os.getpid()}-{name}")
    if not path.exists():
        write(draft)
        written.append(draft.rename(path))
    return path
