"""Mazes as text, checked, with the ways that lead from each cell."""

import os
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bellmark.core.errors import InputError, listed
from bellmark.worlds.files import read_text

WALL, FLOOR, DOT, CAPSULE, PACMAN, GHOST = SYMBOLS = tuple("% .oPG")
DIRECTIONS = ("north", "east", "south", "west")
MAX_SIDE = 200
MAX_GHOSTS = 100

_SHIPPED = Path(__file__).with_name("mazes")


@dataclass(frozen=True)
class Maze:
    """Cells are numbered row by row. The outer wall is closed, so every open cell has four neighbours."""

    cells: str
    width: int

    @property
    def height(self) -> int:
        return len(self.cells) // self.width

    def find(self, symbol: str) -> list[int]:
        return [cell for cell, found in enumerate(self.cells) if found == symbol]

    @cached_property
    def exits(self) -> list[dict[int, int]]:
        """For each cell, {direction: the cell that it leads to}."""
        strides = (-self.width, 1, self.width, -1)
        return [
            {way: cell + stride for way, stride in enumerate(strides) if WALL not in (found, self._at(cell + stride))}
            for cell, found in enumerate(self.cells)
        ]

    def _at(self, cell: int) -> str:
        return self.cells[cell] if 0 <= cell < len(self.cells) else WALL

    def distances(self, source: int) -> dict[int, int]:
        """The moves from `source` to each cell that can be reached."""
        found, queue = {source: 0}, [source]
        for cell in queue:
            for neighbour in self.exits[cell].values():
                if neighbour not in found:
                    found[neighbour] = found[cell] + 1
                    queue.append(neighbour)
        return found


def read_maze(layout: str | os.PathLike[str]) -> Maze:
    """A shipped maze by its name, or the maze in a text file or in this text."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.txt"))}
    advice = f"Give the path of a text file, or one of {listed(list(shipped))}."
    if isinstance(layout, str) and "\n" in layout:
        return parse_maze("\n".join(layout.splitlines()))
    if not isinstance(layout, str | os.PathLike):
        raise InputError(f"layout cannot be {layout!r}. {advice}")
    path = shipped.get(layout, layout) if isinstance(layout, str) else layout
    return parse_maze(read_text(path, "maze", 25 * MAX_SIDE**2, advice), str(layout))


def parse_maze(text: str, name: str = "maze") -> Maze:
    """Blank lines and indentation around the maze, and spaces at the end of a line, are ignored."""
    blank = text[: len(text) - len(text.lstrip())].count("\n")
    written, lines = (
        [line.rstrip() for line in form.rstrip().split("\n")[blank:]] or [""] for form in (text, textwrap.dedent(text))
    )
    indent = len(written[0]) - len(lines[0])

    def refusal(row: int, column: int, fault: str) -> InputError:
        return InputError(f"{name}, line {blank + row + 1}, column {indent + column + 1}: {fault}")

    width = len(lines[0])
    for row, line in enumerate(lines):
        for column, symbol in enumerate(line[:width]):
            if fault := _symbol_fault(symbol, row, column, row in (0, len(lines) - 1) or column in (0, width - 1)):
                raise refusal(row, column, fault)
        if len(line) != width:
            fault = f"this line is {len(line)} wide, but the first is {width}. Give all lines the same length."
            raise refusal(row, min(len(line), width), fault)
    maze = Maze("".join(lines), max(width, 1))
    if found := _content_fault(maze):
        raise refusal(*divmod(found[0], maze.width), found[1])
    return maze


def _symbol_fault(symbol: str, row: int, column: int, on_edge: bool) -> str | None:
    if symbol == "\t":
        return "a tab has no fixed width. Use a space for each cell of floor."
    if symbol not in SYMBOLS:
        return f"{symbol!r} is no part of a maze. Use % (wall), a space, . (dot), o (capsule), P (Pacman) or G (ghost)."
    if max(row, column) >= MAX_SIDE:
        return f"a maze has at most {MAX_SIDE} lines and columns."
    if on_edge and symbol != WALL:
        return "the outer wall has a gap. Close it with %."
    return None


def _content_fault(maze: Maze) -> tuple[int, str] | None:
    """The cell at fault and what is wrong there. What is missing is reported at the maze's first cell."""
    starts, ghosts, dots = maze.find(PACMAN), maze.find(GHOST), maze.find(DOT)
    if not starts:
        return 0, "the maze that starts here has no Pacman. Mark his cell with P."
    if len(starts) > 1:
        return starts[1], "this is a second Pacman. Keep one P."
    if len(ghosts) > MAX_GHOSTS:
        return ghosts[MAX_GHOSTS], f"a maze has at most {MAX_GHOSTS} ghosts."
    if not dots:
        return 0, "the maze that starts here has no dot, so there is no game to win. Add a full stop."
    reached = maze.distances(starts[0])
    for dot in dots:
        if dot not in reached:
            return dot, "Pacman cannot reach this dot, so he could never win. Open a way to it, or remove it."
    return None
