"""CSV and its relatives."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import mmap
import re
import zipfile
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from bellmark.core.arrays import Array
from bellmark.core.errors import InputError
from bellmark.core.jit import kernel
from bellmark.formats.numbers import has_plain_commas
from bellmark.formats.sheets import HEADER_ROWS, Likeness, Sheet, collect, unreadable

_HEAD_BYTES = 1 << 17  # the most that the csv module takes in one cell
_WHOLE = re.compile(r"(-?\d{1,18})?", re.ASCII)
_PLAIN = re.compile(r"[-+\d.eE]*", re.ASCII)
_BYTES = tuple(np.frombuffer(b"+,-.09", np.uint8))


class _Head(NamedTuple):
    header: list[str]
    separator: str
    rows: int  # down to the header
    lines: int  # the same, or more where a cell holds a line break
    sample: list[list[str]]


def open_text(path: Path, likeness: Likeness) -> Sheet:
    name, zipped = str(path), path.suffix.lower() == ".gz"
    content = _content(path)
    with path.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        start = (gzip.GzipFile(fileobj=file) if zipped else file).read(_HEAD_BYTES)
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(start)
    except UnicodeError as error:
        raise unreadable(name, error) from None
    if not text.strip():
        raise InputError(f"{name} is empty.")
    if "\0" in text[:4]:
        raise unreadable(name, UnicodeError())
    head = _find_header(text, likeness)
    width = len(head.header)

    def parse(positions: list[int], types: dict[int, pl.DataType], commas: bool = False) -> list[pl.Series]:
        cells = pl.scan_csv(
            content,
            has_header=False,
            separator=head.separator,
            skip_lines=head.lines,
            eol_char="\r" if "\r" in text and "\n" not in text else "\n",
            schema={str(position): types.get(position, pl.String()) for position in range(width + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            decimal_comma=commas,
            glob=False,
        )
        spare = pl.nth(width).str.len_bytes() > pl.nth(width).str.starts_with(" ").cast(pl.UInt32)
        return collect(name, cells.select(pl.nth(positions), spare))

    def read(positions: list[int], numeric: list[int], decimal: str | None) -> list[pl.Series]:
        columns = []
        if len(start) == _HEAD_BYTES:  # a long file is read much faster with the types that its first rows have
            types = _whole_numbers(head, [at for at in positions if at not in numeric])
            on_disk = content is path and not zipped
            if types and (not on_disk or _has_padded_number(path, head.separator)):
                types = {}
            amounts = [cell for at in numeric for cell in _cells(head, at)]
            points = head.separator != ";" and decimal != "," and all(map(_PLAIN.fullmatch, amounts))
            commas = on_disk and head.separator != "," and decimal != "." and _has_only_commas(path, amounts)
            if points or commas:
                types |= dict.fromkeys(numeric, pl.Float64())
            with suppress(InputError):
                columns = parse(positions, types, commas)
        *columns, spare = columns or parse(positions, {})
        if spare.any():
            raise InputError(
                f"{name}: row {spare.arg_true()[0] + head.rows + 1} has more cells than the header's {width}. "
                f"Put quotes around a label or a number that contains {head.separator!r}."
            )
        return columns

    return Sheet(name, head.header, read, head.rows + 1, "semicolons" if head.separator == ";" else "text")


def _content(path: Path) -> Path | bytes:
    """What Polars can read, which includes gzip. A pipe can be read only once."""
    ending = path.suffix.lower()
    if ending in (".bz2", ".xz"):
        with bz2.open(path) if ending == ".bz2" else lzma.open(path) as file:
            return file.read()
    if ending == ".zip":
        with zipfile.ZipFile(path) as archive:
            files = [one for one in archive.infolist() if not (one.is_dir() or one.filename.startswith("__MACOSX/"))]
            if len(files) != 1 or files[0].flag_bits & 1:
                raise InputError(f"{path} must hold one text file, without a password. Unpack it, and name the table.")
            return archive.read(files[0])
    return path if path.is_file() else path.read_bytes()


def _find_header(text: str, likeness: Likeness) -> _Head:
    """The first row that names the most columns, under any of the separators."""
    candidates = []
    for separator in [mark for mark in ",;\t|" if mark in text] or [","]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        rows = [(row, reader.line_num) for row in islice(reader, 10 * HEADER_ROWS)]
        for at, (row, lines) in enumerate(rows[:HEADER_ROWS]):
            cells = [*map(_bare, row)]
            candidates.append(((likeness(cells), any(cells), -at, len(cells)), cells, separator, at, lines, rows))
    _, header, separator, at, lines, rows = max(candidates, key=lambda candidate: candidate[0])
    return _Head(header, separator, at + 1, lines, [row for row, _ in rows[at + 1 : -1]])


def _bare(cell: str) -> str:
    return cell.strip().strip('"')


def _cells(head: _Head, position: int) -> list[str]:
    return [*map(_bare, {row[position] for row in head.sample if position < len(row)})]


def _whole_numbers(head: _Head, positions: list[int]) -> dict[int, pl.DataType]:
    samples = {position: _cells(head, position) for position in positions}
    return {
        position: pl.Int32() if max(map(len, cells)) < 9 else pl.Int64()
        for position, cells in samples.items()
        if any(cells) and all(map(_WHOLE.fullmatch, cells))
    }


def _has_only_commas(path: Path, amounts: list[str]) -> bool:
    """Polars would take the point of 1.250 for a decimal mark too, so the file may hold none."""
    if not has_plain_commas([pl.Series(amounts, dtype=pl.String)], declared=False):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return text.find(b".") < 0


def _has_padded_number(path: Path, separator: str) -> bool:
    """Whether some cell may be like 01, +1 or -0. As a number it would become another label."""
    text = np.asarray(np.memmap(path, np.uint8, "r"))
    last_cell = np.frombuffer(text[-3:].tobytes() + b"\n", np.uint8)
    return any(_any_padded(part, np.uint8(ord(separator))) for part in (text, last_cell))


@kernel
def _any_padded(text: Array, separator: np.uint8) -> bool:
    plus, comma, minus, point, zero, nine = _BYTES
    found = False
    for at in range(len(text) - 3):  # without a branch, so that it runs on whole vectors
        before, first, second, third = text[at], text[at + 1], text[at + 2], text[at + 3]
        starts = ((before <= comma) & (before != plus)) | (before == separator)  # also spaces, quotes and line ends
        padded = (first == zero) & (second >= zero) & (second <= nine)
        found |= starts & (padded | (first == plus) | ((first == minus) & (second == zero) & (third != point)))
    return found
