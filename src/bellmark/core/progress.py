"""A progress bar on stderr, for work that outlasts a moment."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar(title: str, show: bool | None = None) -> Iterator[Callable[[float | None, str], None]]:
    """Yields `report(fraction done or None, note)`. By default it is drawn only in a terminal or a notebook."""
    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    due = time.monotonic() + _QUIET_SECONDS
    draw = None
    with ExitStack() as stack:

        def report(fraction: float | None, note: str) -> None:
            nonlocal draw
            if show and time.monotonic() > due:
                draw = draw or _open_bar(title, stack)
                draw(fraction, note)

        yield report


def _open_bar(title: str, stack: ExitStack) -> Callable[[float | None, str], None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    text = [TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[note]}")]
    columns = (text[0], BarColumn(), TimeElapsedColumn(), text[1])
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4)
    task = stack.enter_context(bar).add_task(title, total=None, note="")
    return lambda fraction, note: bar.update(task, total=None if fraction is None else 1, completed=fraction, note=note)
