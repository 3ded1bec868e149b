"""Excel and OpenDocument workbooks."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from bellmark.core.errors import InputError, unknown
from bellmark.formats.sheets import HEADER_ROWS, Likeness, Sheet, unreadable
from bellmark.formats.worksheet import as_seen, check_sums, shortened


def open_workbook(path: Path, likeness: Likeness, chosen: str | None) -> Sheet:
    """Each loading parses a whole sheet. So the header is looked for in a copy of the first rows."""
    check_sums(path)
    short = shortened(path)
    book, heads = _opened(path, short or path), {}
    for sheet in book.sheet_names:
        if chosen is None or sheet.casefold() == chosen.casefold():
            heads[sheet] = _load(path, book, sheet, 0, n_rows=HEADER_ROWS, dtypes="string")
    if chosen is not None and not heads:
        raise InputError(f"{path}: {unknown('sheet', chosen, book.sheet_names)}")
    rows = {
        sheet: [*zip(*(cells.fill_null("") for cells in head.values()), strict=True)] for sheet, head in heads.items()
    }
    candidates = [(likeness(cells), sheet, row) for sheet in rows for row, cells in enumerate(rows[sheet])]
    if not candidates:
        raise InputError(f"{path} is empty.")
    best, sheet, row = max(candidates, key=lambda candidate: candidate[0])
    rivals = [other for score, other, _ in candidates if score == best > 1 and other != sheet]
    if rivals:
        raise InputError(
            f'{path}: the sheets "{sheet}" and "{rivals[0]}" both hold such a table. '
            f'Name the one to read, as in "{path}#{sheet}".'
        )

    def read(positions: list[int], numeric: list[int], _: str | None) -> list[pl.Series]:
        whole, places = _opened(path, path) if short else book, list(heads[sheet])
        wanted = {places[at]: at in numeric for at in positions}
        return as_seen(path, sheet, _columns(partial(_load, path, whole, sheet, row + 1), wanted), row + 2)

    name = str(path) if chosen is None else f"{path}#{sheet}"
    return Sheet(name, [cell.strip() for cell in rows[sheet][row]], read, row + 2, "workbook")


def _opened(path: Path, source: Path | bytes) -> Any:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it would warn of each empty column
    try:
        return fastexcel.read_excel(source)
    except fastexcel.FastExcelError as error:
        raise unreadable(str(path), error) from None


def _load(path: Path, book: Any, sheet: str, skipped: int, **options: Any) -> dict[int, pl.Series]:
    """The columns, by their place in the sheet."""
    from fastexcel import FastExcelError

    try:
        loaded = book.load_sheet(sheet, header_row=None, skip_rows=skipped, **options)
        places = [column.absolute_index for column in loaded.selected_columns]
        return dict(zip(places, loaded.to_polars(), strict=True))
    except FastExcelError as error:
        raise unreadable(str(path), error) from None


def _columns(load: Callable[..., dict[int, pl.Series]], wanted: dict[int, bool]) -> dict[int, pl.Series]:
    """`wanted` says of each column whether it holds amounts. One loading is enough for numbers, dates and text."""
    typed, read_as = {}, cache(lambda kind: load(dtypes=kind))
    with suppress(InputError):  # some column mixes types
        typed = load(schema_sample_rows=None, dtype_coercion="strict")

    def column(at: int) -> pl.Series:
        cells = typed.get(at, pl.Series())
        if cells.dtype == pl.String or (cells.dtype in (pl.Float64, pl.Boolean) and not cells.has_nulls()):
            return cells.cast(pl.String) if cells.dtype == pl.Boolean else cells
        if cells.dtype == pl.Datetime and not cells.has_nulls():
            return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        text = read_as("string")[at]
        if cells.dtype == pl.Float64 and cells.count() == text.count():  # or a label such as NA became null
            return cells
        if cells.dtype.is_temporal():
            return text
        return _workbook_cells(text, read_as("float")[at], read_as("boolean")[at], wanted[at])

    return {at: column(at) for at in wanted}


def _workbook_cells(text: pl.Series, number: pl.Series, truth: pl.Series, amounts: bool) -> pl.Series:
    """One column from three readings of it. As text, numbers are rounded. As truth values, only texts are null."""
    numeric = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if numeric.sum() == text.count():
        return number
    digits = number.cast(pl.String).str.strip_suffix(".0")
    if amounts or text.str.contains(r"^[-+(]?[\d. ]*\d,\d").any():  # 1.234 must not look like thousands
        digits = digits.str.replace(r"(\.\d{3})$", "${1}0")
    return digits.zip_with(numeric, text)
