"""The rows of a table that hold no data: blank ones, units, repeated headers, totals and footnotes."""

import re

import numpy as np
import polars as pl

from bellmark.core.arrays import Ints
from bellmark.formats.labels import as_text, tidy

Columns = dict[str, list[pl.Series]]
"""The cells of each role. A series bears its heading."""

TOTAL = r"(?i)^(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|итого|合计|合計):?$"
AMOUNTS = ("probability", "reward")

_SUBTOTAL = rf"{TOTAL}|\S total$"
_NOTE = re.compile(r"[#*`©]|\(\d+ rows?|.*(?::\s|(?:\s\S+){3})")
_RULE = re.compile(r"[-:=+]{3,}")
_FOOT_ROWS = 100


def margins(columns: Columns) -> Ints:
    """Their positions, in order."""
    found = np.union1d(_within(columns), _under_header(columns))
    return np.union1d(found, _foot(columns)).astype(np.int64)


def _labels(columns: Columns) -> list[pl.Series]:
    return [column for role, parts in columns.items() if role not in AMOUNTS for column in parts]


def _rows(columns: Columns, first: int, count: int) -> list[dict[str, list[str]]]:
    """For each of these rows, the cells that are not empty."""
    texts = {
        role: [*zip(*(tidy(part.slice(first, count), guarded=False) for part in parts), strict=True)]
        for role, parts in columns.items()
    }
    rows = (zip(texts, row, strict=True) for row in zip(*texts.values(), strict=True))
    return [{role: [*filter(None, cells)] for role, cells in row if any(cells)} for row in rows]


def _within(columns: Columns) -> Ints:
    """Blank rows, subtotals, and the headers of files that were joined. Few rows are looked at closely."""
    suspect = pl.repeat(False, len(columns["state"][0]), eager=True)
    for key in (columns[role][0] for role in ("state", "action") if role in columns):
        suspect |= (key < "!").fill_null(True) | (key == key.name) if key.dtype == pl.String else key.is_null()
    if not len(rows := suspect.arg_true()):
        return rows.to_numpy()
    labels, amounts = _labels(columns), [column for role in AMOUNTS for column in columns.get(role, ())]
    texts = pl.DataFrame({str(at): tidy(one.gather(rows), guarded=False) for at, one in enumerate(labels + amounts)})
    named = pl.nth(range(len(labels)))
    blank = pl.all_horizontal(pl.all().is_null())
    header = pl.all_horizontal(pl.nth(at) == column.name for at, column in enumerate(labels + amounts))
    subtotal = (pl.sum_horizontal(named.is_not_null()) == 1) & pl.coalesce(named).str.contains(_SUBTOTAL)
    return rows.filter(texts.select(blank | header | subtotal).to_series().fill_null(False)).to_numpy()


def _under_header(columns: Columns) -> list[int]:
    """A line of dashes, or the units of the amounts."""
    [row] = _rows(columns, 0, 1) or [{}]
    amounts = "".join(cell for role in AMOUNTS for cell in row.get(role, ()))
    units = "state" not in row and amounts and not re.search(r"\d", amounts)
    return [0] if row and (units or all(_RULE.fullmatch(cell) for cells in row.values() for cell in cells)) else []


def _foot(columns: Columns) -> range:
    """Totals and notes. A stray word counts as a note only under one of those or a blank row.

    Elsewhere it may be what is left of a row, in a file that was cut short.
    """
    start = end = len(columns["state"][0])
    first, unchecked = max(end - _FOOT_ROWS, 1), []
    for at, row in reversed([*enumerate(_rows(columns, first, _FOOT_ROWS), first)]):
        labels = [cell for role, cells in row.items() if role not in AMOUNTS for cell in cells]
        words = [label for label in labels if not re.fullmatch(r"[-\d.,' ]+", label)]
        whole = row.keys() >= columns.keys() & {"state", "action", *AMOUNTS}
        within = whole and words[:1] in (row.get("action"), row.get("next_state"))  # a label such as "sum"
        total = len(words) == 1 and re.match(TOTAL, words[0]) and not within
        remark = words and _NOTE.match(labels[0])
        note = words and not whole and (len(labels) == 1 or (remark and not row.keys() & AMOUNTS))
        if labels and not (total or note):
            break
        unchecked += words[:1]
        if total or remark or not labels:
            if not all(_is_unique(columns, word) for word in unchecked):
                break
            start, unchecked = at, []
    return range(start, end)


def _is_unique(columns: Columns, word: str) -> bool:
    texts = (as_text(column) for column in _labels(columns) if not column.dtype.is_numeric())
    return sum((text.str.strip_chars() == word).sum() for text in texts) <= 1
