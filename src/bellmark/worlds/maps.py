"""Reading a grid world's text map."""

import math
from typing import Literal, NamedTuple

from bellmark.core.errors import InputError, quoted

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


_PLAIN = {".": Cell("floor"), "S": Cell("start"), "#": Cell("wall")}


def read_map(text: str) -> list[list[Cell]]:
    """The cells, row by row from the top."""
    if not isinstance(text, str):
        raise InputError(f"A map is text with one line for each row, not {type(text).__name__}.")
    lines = [line.split() for line in text.splitlines() if line.strip()]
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
