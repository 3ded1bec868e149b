"""Grids of values and arrows as text."""

from itertools import zip_longest

from bellmark.core.arrays import Floats, Ints
from bellmark.lessons.page import signed
from bellmark.worlds.drawing import ARROWS
from bellmark.worlds.layout import Layout


def grid_lines(layout: Layout, values: Floats | None = None, actions: Ints | None = None, digits: int = 3) -> list[str]:
    def word(kind: str, state: int) -> str:
        if state < 0:
            return ("^" if kind == "cliff" else "#") + "  " * (values is not None and actions is not None)
        parts = [] if values is None else [signed(values[state], digits)]
        if actions is not None:
            parts.append("·" if kind == "exit" else ARROWS[layout.moves[actions[state]]])
        return " ".join(parts)

    rows = zip(layout.cells, layout.state.tolist(), strict=True)
    words = [[word(cell.kind, state) for cell, state in zip(*row, strict=True)] for row in rows]
    width = max(len(text) for line in words for text in line)
    return [" ".join(text.rjust(width) for text in line) for line in words]


def side_by_side(titled: dict[str, list[str]]) -> list[str]:
    blocks = [[title, *lines] for title, lines in titled.items()]
    widths = [max(map(len, block)) for block in blocks]
    rows = zip_longest(*blocks, fillvalue="")
    return ["      ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip() for row in rows]
