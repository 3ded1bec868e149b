"""Excel and OpenDocument workbooks."""

import logging
from pathlib import Path
from typing import Any, Literal

import polars as pl

from bellmark.core.errors import InputError, unknown
from bellmark.formats.sheets import HEADER_ROWS, Likeness, Sheet, unreadable
from bellmark.formats.worksheet import as_seen


def open_workbook(path: Path, likeness: Likeness, chosen: str | None) -> Sheet:
    import fastexcel

    def load(sheet: str, dtype: Literal["string", "float", "boolean"], rows: int | None = None) -> pl.DataFrame:
        try:
            return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype).to_polars()
        except fastexcel.FastExcelError as error:
            raise unreadable(str(path), error) from None

    try:
        book = fastexcel.read_excel(path)
    except fastexcel.FastExcelError as error:
        raise unreadable(str(path), error) from None
    names = [name for name in book.sheet_names if chosen is None or name.casefold() == chosen.casefold()]
    if chosen is not None and not names:
        raise InputError(f"{path}: {unknown('sheet', chosen, book.sheet_names)}")
    heads = {sheet: load(sheet, "string", HEADER_ROWS).fill_null("").rows() for sheet in names}
    candidates = [(likeness(cells), sheet, row) for sheet, head in heads.items() for row, cells in enumerate(head)]
    if not candidates:
        raise InputError(f"{path} is empty.")
    best, sheet, row = max(candidates, key=lambda candidate: candidate[0])
    rivals = [other for score, other, _ in candidates if score == best > 1 and other != sheet]
    if rivals:
        raise InputError(
            f'{path}: the sheets "{sheet}" and "{rivals[0]}" both hold such a table. '
            f'Name the one to read, as in "{path}#{sheet}".'
        )

    def read_typed(positions: list[int]) -> tuple[list[pl.Series], list[Any]] | None:
        """Each reading parses the whole sheet. One is enough where every column is full, of numbers or of text."""
        logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it would warn of each empty column
        try:
            typed = book.load_sheet(
                sheet, header_row=None, skip_rows=row + 1, schema_sample_rows=None, dtype_coercion="strict"
            )
        except fastexcel.FastExcelError:
            return None
        columns = typed.to_polars()[:, positions].get_columns()
        if any(cells.null_count() or cells.dtype not in (pl.Float64, pl.String, pl.Boolean) for cells in columns):
            return None
        texts = [cells.cast(pl.String) if cells.dtype == pl.Boolean else cells for cells in columns]
        return texts, typed.available_columns()

    def read_mixed(positions: list[int], numeric: list[int]) -> tuple[list[pl.Series], list[Any]]:
        views = (load(sheet, dtype)[row + 1 :, positions] for dtype in ("string", "float", "boolean"))
        columns = [
            _workbook_cells(text, number, truth, at in numeric)
            for at, text, number, truth in zip(positions, *views, strict=True)
        ]
        first = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=1, dtypes="string")
        return columns, first.available_columns()

    def read(positions: list[int], numeric: list[int], _: str | None) -> list[pl.Series]:
        long = len(heads[sheet]) == HEADER_ROWS
        columns, places = (long and read_typed(positions)) or read_mixed(positions, numeric)
        placed = {places[at].absolute_index: column for at, column in zip(positions, columns, strict=True)}
        return as_seen(path, sheet, placed, row + 2)

    name = str(path) if chosen is None else f"{path}#{sheet}"
    return Sheet(name, [cell.strip() for cell in heads[sheet][row]], read, row + 2, "workbook")


def _workbook_cells(text: pl.Series, number: pl.Series, truth: pl.Series, amounts: bool) -> pl.Series:
    """One column from three readings of it. As text, numbers are rounded. As truth values, only texts are null."""
    numeric = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if numeric.sum() == text.count():
        return number
    digits = number.cast(pl.String).str.strip_suffix(".0")
    if amounts or text.str.contains(r"^[-+(]?[\d. ]*\d,\d").any():  # 1.234 must not look like thousands
        digits = digits.str.replace(r"(\.\d{3})$", "${1}0")
    return digits.zip_with(numeric, text)
