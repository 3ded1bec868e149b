"""Users' labels in plain text."""

from collections.abc import Sequence


def printable(label: object, width: int = 60) -> str:
    """A user's label, with no character left that would steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(label)[:width])


def aligned(lines: Sequence[Sequence[object]], sides: str) -> str:
    """A table as text. `sides` has "<" or ">" for each column."""
    cells = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = (zip(line, sides, widths, strict=True) for line in cells)
    return "\n".join("  ".join(f"{cell:{side}{width}}" for cell, side, width in row).rstrip() for row in rows)
