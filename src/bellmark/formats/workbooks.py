"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Literal

import polars as pl

from bellmark.core.errors import InputError
from bellmark.formats.sheets import HEADER_ROWS, Likeness, Sheet, unreadable


def open_workbook(path: Path, likeness: Likeness) -> Sheet:
    import fastexcel

    def load(sheet: str, dtype: Literal["string", "float", "boolean"], rows: int | None = None) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype).to_polars()

    try:
        book = fastexcel.read_excel(path)
        heads = {sheet: load(sheet, "string", HEADER_ROWS).fill_null("").rows() for sheet in book.sheet_names}
    except fastexcel.FastExcelError as error:
        raise unreadable(str(path), error) from None
    candidates = [(likeness(cells), sheet, row) for sheet, head in heads.items() for row, cells in enumerate(head)]
    if not candidates:
        raise InputError(f"{path} is empty.")
    best, sheet, row = max(candidates, key=lambda candidate: candidate[0])
    rivals = [other for score, other, _ in candidates if score == best > 1 and other != sheet]
    if rivals:
        raise InputError(
            f'{path}: the sheets "{sheet}" and "{rivals[0]}" both hold such a table. Save the right one on its own.'
        )

    def read(positions: list[int], numeric: list[int], _: str | None) -> list[pl.Series]:
        views = (load(sheet, dtype)[row + 1 :, positions] for dtype in ("string", "float", "boolean"))
        columns = [
            _workbook_cells(text, number, truth, at in numeric)
            for at, text, number, truth in zip(positions, *views, strict=True)
        ]
        places = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=1, dtypes="string").available_columns()
        _refuse_errors(
            path, {places[at].absolute_index: column for at, column in zip(positions, columns, strict=True)}, row + 2
        )
        return columns

    return Sheet(str(path), [cell.strip() for cell in heads[sheet][row]], read, row + 2, "workbook")


def _workbook_cells(text: pl.Series, number: pl.Series, truth: pl.Series, amounts: bool) -> pl.Series:
    """One column from three readings of it. As text, numbers are rounded. As truth values, only texts are null."""
    numeric = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if numeric.sum() == text.count():
        return number
    digits = number.cast(pl.String).str.strip_suffix(".0")
    if amounts or text.str.contains(r"^[-+(]?[\d. ]*\d,\d").any():  # 1.234 must not look like thousands
        digits = digits.str.replace(r"(\.\d{3})$", "${1}0")
    return digits.zip_with(numeric, text)


def _refuse_errors(path: Path, columns: dict[int, pl.Series], first_row: int) -> None:
    """Fastexcel gives #REF! and its like as empty cells, and an empty next state would end the episode."""
    if not any(column.null_count() for column in columns.values()) or not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet")]
    for letters, row in re.findall(r'<c r="([A-Z]+)(\d+)"[^>]* t="e"', b"".join(parts).decode()):
        at = sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(letters))) - 1
        if at in columns and int(row) >= first_row and columns[at].slice(int(row) - first_row, 1).null_count():
            raise InputError(
                f"{path}: the cell {letters}{row} holds an error, such as #REF! or #N/A. Mend its formula."
            )
