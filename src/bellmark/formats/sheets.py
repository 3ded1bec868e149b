"""What every kind of file and frame is turned into: a header, and the cells under it."""

import csv
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from bellmark.core.errors import InputError

Source = Any
"""A path, or a pandas or Polars frame."""

HEADER_ROWS = 100  # how far down a header is looked for


Likeness = Callable[[Sequence[str]], int]


class Sheet(NamedTuple):
    name: str
    header: list[str]
    cells: Callable[[list[int], list[int], str | None], list[pl.Series]]
    """Reads the columns at these positions. It is also told which hold numbers, and the decimal mark if given."""
    first_row: int
    """What the first row of cells is called: as a spreadsheet shows it, or 0 in a frame or a Parquet file."""
    origin: Literal["text", "semicolons", "workbook", "typed"]


def is_frame(source: Source) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or bool(pandas and isinstance(source, pandas.DataFrame))


def missing_file(path: Path) -> InputError:
    import difflib

    if path.is_dir():
        return InputError(f"{path} is a folder. Name a file in it.")
    neighbours = [file.name for file in islice(path.parent.glob("*"), 10_000)]
    nearest = difflib.get_close_matches(path.name, neighbours, n=1, cutoff=0.75)
    advice = f"Did you mean {path.with_name(nearest[0])}?" if nearest else "Check its name and folder."
    return InputError(f"There is no file {path}. {advice}")


def unreadable(name: str, error: BaseException) -> InputError:
    cause = str(error).strip().partition("\n")[0][:120]
    if isinstance(error, UnicodeError) or "utf-8" in cause.lower():
        return InputError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8", or as xlsx or Parquet with that ending.')
    if "CSV malformed" in cause or "as dtype `str`" in str(error):
        return InputError(
            f'{name}: a quotation mark is never closed. Quote a cell that contains one, and double it: "5"" pipe".'
        )
    return InputError(f"{name} cannot be read ({cause}). Check that it is whole, and is what its ending says.")


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    archives = (EOFError, RuntimeError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
    try:
        yield
    except (OSError, csv.Error, pl.exceptions.PolarsError, pl.exceptions.PanicException, *archives) as error:
        raise unreadable(name, error) from None


def collect(name: str, frame: pl.LazyFrame) -> list[pl.Series]:
    with refusing_damage(name):
        return frame.collect().get_columns()
