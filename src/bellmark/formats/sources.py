"""Opening a file by its ending, or a frame."""

import csv
import os
import zlib
from pathlib import Path
from typing import Any

import polars as pl

from bellmark.core.errors import InputError
from bellmark.formats.sheets import Likeness, Sheet, Source, collect, is_frame, missing_file, spelled, unreadable
from bellmark.formats.text import open_text
from bellmark.formats.workbooks import open_workbook

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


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
        return open_workbook(path, likeness) if path.suffix.lower() in WORKBOOKS else open_text(path, likeness)
    except (OSError, EOFError, csv.Error, zlib.error, pl.exceptions.PolarsError) as error:
        raise unreadable(str(path), error) from None


def _polars(name: str, frame: pl.LazyFrame) -> Sheet:
    header = frame.collect_schema().names()
    return Sheet(name, header, lambda positions, *_: collect(name, frame.select(pl.nth(positions))), 0, "typed")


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
    return Sheet(
        "the frame", header, lambda positions, *_: [convert(frame.iloc[:, at]) for at in positions], 0, "typed"
    )
