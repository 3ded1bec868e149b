"""The text file that holds a map or a maze."""

import os

from bellmark.core.errors import InputError, quoted
from bellmark.core.paths import user_path


def read_text(name: str | os.PathLike[str], kind: str, most: int, advice: str = "Check its name and folder.") -> str:
    path = user_path(name)
    try:
        # An undecodable byte becomes U+FFFD, which is then refused with its line and column.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(most)
    except OSError as error:
        raise InputError(f"The {kind} {quoted(str(name))} cannot be read: {error.strerror}. {advice}") from None
    if len(text) == most:
        raise InputError(f"{name} is too long for a {kind}: it has {most:,} characters or more.")
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text. Save it as plain text in UTF-8.")
    return text
