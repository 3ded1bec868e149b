"""From a file or a frame to a header and the cells under it."""

import ast
import csv
import gzip
import io
import os
import re
import sys
import zipfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from bellmark.core.errors import InputError

Source = Any
"""A path, or a pandas or Polars frame."""

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
_HEADER_ROWS = 100  # how far down a header is looked for
_HEAD_BYTES = 1 << 18

Likeness = Callable[[Sequence[str]], int]


class Sheet(NamedTuple):
    name: str
    header: list[str]
    cells: Callable[[list[int]], list[pl.Series]]
    """Reads the columns at these positions."""
    first_row: int
    """What the first row of cells is called: as a spreadsheet shows it, or 0 in a frame or a Parquet file."""
    origin: Literal["text", "semicolons", "workbook", "typed"]


def is_frame(source: Source) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or bool(pandas and isinstance(source, pandas.DataFrame))


def open_sheet(source: Source, likeness: Likeness) -> Sheet:
    """`likeness` says how much a row looks like the header. It chooses the row, the separator and the worksheet."""
    if is_frame(source):
        return _polars("the frame", source.lazy()) if hasattr(source, "lazy") else _pandas(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A table is a file's path, or a pandas or Polars frame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_dir() or not path.exists():
        raise missing_file(path)
    try:
        if path.suffix.lower() in PARQUET:
            return _polars(str(path), pl.scan_parquet(path, glob=False))
        return _workbook(path, likeness) if path.suffix.lower() in WORKBOOKS else _text(path, likeness)
    except (OSError, EOFError, csv.Error, pl.exceptions.PolarsError) as error:
        raise _unreadable(str(path), error) from None


def missing_file(path: Path) -> InputError:
    import difflib

    if path.is_dir():
        return InputError(f"{path} is a folder. Name a file in it.")
    neighbours = [file.name for file in islice(path.parent.glob("*"), 10_000)]
    nearest = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.75)
    advice = f"Did you mean {path.with_name(nearest[0])}?" if nearest else "Check its name and folder."
    return InputError(f"There is no file {path}. {advice}")


def _unreadable(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0][:120]
    if isinstance(error, UnicodeError) or "utf-8" in cause.lower():
        return InputError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8", or as xlsx or Parquet with that ending.')
    if "CSV malformed" in cause or "as dtype `str`" in cause:
        return InputError(
            f'{name}: a quotation mark is never closed. Quote a cell that contains one, and double it: "5"" pipe".'
        )
    return InputError(f"{name} cannot be read ({cause}). Check that it is whole, and is what its ending says.")


def _collect(name: str, frame: pl.LazyFrame) -> list[pl.Series]:
    try:
        return frame.collect().get_columns()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise _unreadable(name, error) from None


def _polars(name: str, frame: pl.LazyFrame) -> Sheet:
    header = frame.collect_schema().names()
    return Sheet(name, header, lambda positions: _collect(name, frame.select(pl.nth(positions))), 0, "typed")


def _pandas(frame: Any) -> Sheet:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()

    def convert(column: Any) -> pl.Series:
        """Without `polars.from_pandas`, which needs PyArrow, and refuses a column that mixes numbers and text."""
        values = column.to_numpy()
        if values.dtype.kind in "biufmM" and not hasattr(column.dtype, "na_value"):
            return pl.Series(values.astype("M8[us]") if values.dtype.kind == "M" else values, nan_to_null=True)
        try:
            codes, distinct = column.factorize()
        except TypeError:  # lists and arrays
            codes, distinct = column.map(lambda cell: tuple(map(str, cell)), na_action="ignore").factorize()
        texts = pl.Series([*map(spelled, distinct.tolist()), None], dtype=pl.String)
        return texts.gather(codes)

    header = [str(name) for name in frame.columns]
    return Sheet("the frame", header, lambda positions: [convert(frame.iloc[:, at]) for at in positions], 0, "typed")


def spelled(value: Any) -> str:
    """A Python value as a label. A whole number has no point, since a gap turns a column of them into floats."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, tuple | list):
        return compound([spelled(part) for part in value])
    return str(int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value).strip()


def compound(parts: Sequence[str]) -> str:
    """The one label for several: "(14, 10, 0)". Different parts never give the same label."""
    return "({})".format(", ".join(repr(part) if ", " in part or part[:1] in "'\"" else part for part in parts))


def parts_of(label: str) -> tuple[str, ...]:
    """The labels that `compound` made this one from."""
    parts = re.findall(r"""(?:^|, )('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.+?(?=, |$))""", label[1:-1], re.DOTALL)
    return tuple(ast.literal_eval(part) if part[0] in "'\"" else part for part in parts)


def _text(path: Path, likeness: Likeness) -> Sheet:
    name = str(path)
    content = path if path.is_file() else path.read_bytes()  # a pipe can be read only once
    with path.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        start = gzip.open(file).read(_HEAD_BYTES) if path.suffix.lower() == ".gz" else file.read(_HEAD_BYTES)  # noqa: SIM115
    try:
        head = start.decode("utf-8-sig", "strict" if len(start) < _HEAD_BYTES else "replace")
    except UnicodeError as error:
        raise _unreadable(name, error) from None
    if not head.strip():
        raise InputError(f"{name} is empty.")

    candidates = []
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(head[: csv.field_size_limit()], newline=""), delimiter=separator)
        for row, cells in enumerate(islice(reader, _HEADER_ROWS)):
            cells = [cell.strip().strip('"') for cell in cells]
            candidates.append(((likeness(cells), any(cells), -row, len(cells)), cells, separator, row, reader.line_num))
    _, header, separator, header_row, header_lines = max(candidates, key=lambda candidate: candidate[0])

    def read(positions: list[int]) -> list[pl.Series]:
        cells = pl.scan_csv(
            content,
            has_header=False,
            separator=separator,
            skip_lines=header_lines,
            eol_char="\n" if "\n" in head else "\r",
            schema={str(position): pl.String for position in range(len(header) + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        )
        *columns, spare = _collect(name, cells.select(pl.nth([*positions, len(header)])))
        if spare.null_count() < len(spare) and len(long := (spare.str.strip_chars() != "").arg_true()):
            raise InputError(
                f"{name}: row {long[0] + header_row + 2} has more cells than the header's {len(header)}. "
                f"Put quotes around a label or a number that contains {separator!r}."
            )
        return columns

    return Sheet(name, header, read, header_row + 2, "semicolons" if separator == ";" else "text")


def _workbook(path: Path, likeness: Likeness) -> Sheet:
    import fastexcel

    def load(sheet: str, dtype: Literal["string", "float", "boolean"], rows: int | None = None) -> pl.DataFrame:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype).to_polars()

    try:
        book = fastexcel.read_excel(path)
        heads = {sheet: load(sheet, "string", _HEADER_ROWS).fill_null("").rows() for sheet in book.sheet_names}
    except fastexcel.FastExcelError as error:
        raise _unreadable(str(path), error) from None
    candidates = [(likeness(cells), sheet, row) for sheet, head in heads.items() for row, cells in enumerate(head)]
    if not candidates:
        raise InputError(f"{path} is empty.")
    best, sheet, row = max(candidates, key=lambda candidate: candidate[0])
    rivals = [other for score, other, _ in candidates if score == best > 1 and other != sheet]
    if rivals:
        raise InputError(
            f'{path}: the sheets "{sheet}" and "{rivals[0]}" both hold such a table. Save the right one on its own.'
        )

    def read(positions: list[int]) -> list[pl.Series]:
        views = (load(sheet, dtype)[row + 1 :, positions] for dtype in ("string", "float", "boolean"))
        columns = [_workbook_cells(*cells) for cells in zip(*views, strict=True)]
        places = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=1).available_columns()
        _refuse_errors(
            path, {places[at].absolute_index: column for at, column in zip(positions, columns, strict=True)}, row + 2
        )
        return columns

    return Sheet(str(path), [cell.strip() for cell in heads[sheet][row]], read, row + 2, "workbook")


def _workbook_cells(text: pl.Series, number: pl.Series, truth: pl.Series) -> pl.Series:
    """One column from three readings of it. As text, numbers are rounded. As truth values, only texts are null."""
    numeric = truth.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if numeric.sum() == text.count():
        return number
    digits = number.cast(pl.String).str.strip_suffix(".0")
    if text.str.contains(r"^[-+(]?[\d. ]*\d,\d").any():  # beside decimal commas, 1.234 must not look like thousands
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
