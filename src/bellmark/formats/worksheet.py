"""What Fastexcel does not give of an xlsx sheet: its first rows alone, and what a person sees in its empty cells."""

import html
import io
import posixpath
import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

from bellmark.core.errors import InputError
from bellmark.formats.sheets import HEADER_ROWS, refusing_damage

_ERROR = r'<c r="([A-Z]{1,3})(\d+)"[^>]* t="e"'
_UNCOMPUTED = r'<c r="([A-Z]{1,3})(\d+)"(?![^>]* t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
_MERGED = r'<mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"'
_START_BYTES = 500_000
_FAULTS = (
    ('t="e"', _ERROR, "holds an error, such as #REF! or #N/A. Mend its formula."),
    (
        "><f",
        _UNCOMPUTED,
        "holds a formula that was never computed. Open the workbook in a spreadsheet program and save it.",
    ),
)


def check_sums(path: Path) -> None:
    """Fastexcel stops before a sheet's checksum, and so would read a changed digit."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if part := archive.testzip():
                raise zipfile.BadZipFile(f"its part {part} is damaged")


def shortened(path: Path) -> bytes | None:
    """The workbook with only the start of each long sheet. None if it has none, or is of another kind."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        starts = {}
        for part in archive.infolist():
            if re.fullmatch(r"xl/worksheets/\w+\.xml", part.filename) and part.file_size > _START_BYTES:
                with archive.open(part) as file:
                    *rows, _ = file.read(_START_BYTES).split(b"</row>", HEADER_ROWS)
                if len(rows) == HEADER_ROWS:
                    starts[part.filename] = b"</row>".join([*rows, b"</sheetData></worksheet>"])
        if not starts:
            return None
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as short:
            for name in dict.fromkeys(archive.namelist()):
                if name.endswith((".xml", ".rels")):
                    short.writestr(name, starts.get(name) or archive.read(name))
    return copy.getvalue()


def as_seen(path: Path, sheet: str, columns: dict[int, pl.Series], first_row: int) -> list[pl.Series]:
    """The columns, which are given by their place in the sheet, with a merged cell's value in each of its rows.

    A broken formula is refused. It would read as empty, and an empty next state ends the episode.
    """
    xml = _xml(path, sheet) if any(column.null_count() for column in columns.values()) else ""
    for sign, pattern, fault in _FAULTS:
        for letters, row in re.findall(pattern, xml) if sign in xml else ():
            at, entry = _position(letters), int(row) - first_row
            if at in columns and entry >= 0 and columns[at].slice(entry, 1).null_count():
                raise InputError(f"{path}: the cell {letters}{row} {fault}")
    shown = {at: np.arange(len(column)) for at, column in columns.items()}
    for letters, top, bottom in re.findall(_MERGED, xml):
        if (at := _position(letters)) in columns and 0 <= (entry := int(top) - first_row) < len(shown[at]):
            shown[at][entry : int(bottom) - first_row + 1] = entry
    return [column.gather(shown[at]) for at, column in columns.items()]


def _position(letters: str) -> int:
    return int(sum((ord(letter) - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))) - 1


def _xml(path: Path, sheet: str) -> str:
    """Empty for the other kinds of workbook."""
    if not zipfile.is_zipfile(path):
        return ""
    with refusing_damage(str(path)), zipfile.ZipFile(path) as archive:

        def text(name: str) -> str:
            return archive.read(name).decode(errors="replace") if name in archive.namelist() else ""

        def tags(name: str, tag: str) -> list[dict[str, str]]:
            found = re.findall(rf'<{tag} ((?:[^>"]|"[^"]*")*)>', text(name))
            return [dict(re.findall(r'(\w+)="([^"]*)"', attributes)) for attributes in found]

        ids = [tag.get("id") for tag in tags("xl/workbook.xml", "sheet") if html.unescape(tag.get("name", "")) == sheet]
        parts = [
            tag.get("Target", "") for tag in tags("xl/_rels/workbook.xml.rels", "Relationship") if tag.get("Id") in ids
        ]
        return text(posixpath.join("/xl", parts[0])[1:]) if parts else ""
