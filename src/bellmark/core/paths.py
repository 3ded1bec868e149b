"""A path as a user gives it."""

import os
from contextlib import suppress
from pathlib import Path

from bellmark.core.errors import InputError, quoted


def user_path(name: str | os.PathLike[str]) -> Path:
    """With ~ as the home folder. A name that the system cannot look up is refused, so `exists` never raises later."""
    path = Path(name)
    with suppress(RuntimeError, ValueError):  # "~$book.xlsx" is nobody's home
        path = path.expanduser()
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"The path {quoted(str(name)[:200])} cannot be used: {reason}. Check its name.") from None
    return path
