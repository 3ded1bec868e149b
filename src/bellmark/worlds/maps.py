"""Reading a grid world's text map."""

import math
import os
import re
from typing import Any, Literal, NamedTuple

from bellmark.core.errors import InputError, quoted
from bellmark.worlds.files import read_text

MAX_CELLS = 1_000_000

_LEGEND = (
    'A cell is "." (floor), "S" (start), "#" (wall), a number (an exit with that reward), "(-3)" (floor with its own '
    'reward) or "^-100" (a cliff), and may have a name, as in "D=+10". Put spaces between cells.'
)


class Cell(NamedTuple):
    kind: Literal["floor", "start", "wall", "exit", "cliff"]
    reward: float | None = None
    """None where it is the world's step reward."""
    name: str | None = None


_FILE = re.compile(r".*\.[A-Za-z]{2,4}")
_PLAIN = {".": Cell("floor"), "S": Cell("start"), "#": Cell("wall")}


def read_map(source: Any) -> list[list[Cell]]:
    """The cells, row by row from the top. `source` is a map's text, a list of its rows, or a text file."""
    lines = [words for line in _text(source).splitlines() if (words := _words(line))]
    if not 0 < sum(map(len, lines)) <= MAX_CELLS:
        raise InputError(f"A map needs from 1 to {MAX_CELLS:,} cells. {_LEGEND}")
    cells = [[_cell(word, row, column) for column, word in enumerate(line, 1)] for row, line in enumerate(lines, 1)]
    names: set[str | None] = set()
    for row, line in enumerate(cells, 1):
        if len(line) != len(cells[0]):
            raise InputError(f"Line {row} of the map has {len(line)} cells, but line 1 has {len(cells[0])}.")
        for cell in line:
            if cell.name and cell.name in names:
                raise InputError(f"Line {row} of the map repeats the name {quoted(cell.name)}. Give each cell its own.")
            names.add(cell.name)
    if not any(cell.kind in ("floor", "start") for line in cells for cell in line):
        raise InputError(f"The map has no floor to stand on. {_LEGEND}")
    return cells


def _text(source: Any) -> str:
    if isinstance(source, list | tuple):
        return "\n".join(" ".join(map(str, row)) if isinstance(row, list | tuple) else str(row) for row in source)
    if isinstance(source, str) and not _FILE.fullmatch(source):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A map is text with one line for each row, or a file, not {type(source).__name__}.")
    return read_text(source, "map", 30 * MAX_CELLS)


def _words(line: str) -> list[str]:
    """A spreadsheet puts commas or semicolons between cells. Cells of one character need nothing between them."""
    words = line.split()
    if len(words) == 1 and (separator := ";" if ";" in line else ",") in line:
        return [cell.strip('"') or "." for cell in words[0].split(separator)]
    words = [word.rstrip(",;") for word in words]
    return [cell for word in words for cell in (word if set(word) <= _PLAIN.keys() else [word])]


def _cell(word: str, row: int, column: int) -> Cell:
    if word in _PLAIN:
        return _PLAIN[word]
    name, _, body = word.replace("−", "-").rpartition("=")
    if body in _PLAIN:
        return _PLAIN[body]._replace(name=name or None)
    try:
        if body.startswith("(") and body.endswith(")"):
            cell = Cell("floor", float(body[1:-1]))
        else:
            cell = Cell("cliff" if body.startswith("^") else "exit", float(body.removeprefix("^")))
    except ValueError:
        cell = Cell("floor")
    if cell.reward is None or not math.isfinite(cell.reward):
        raise InputError(f"Line {row}, cell {column} of the map is {quoted(word)}.\n{_LEGEND}")
    return cell._replace(name=name or None)
