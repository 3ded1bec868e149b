"""What Fastexcel does not tell of an xlsx sheet: which of its empty cells are not empty to the person who sees them."""

import html
import posixpath
import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

from bellmark.core.errors import InputError
from bellmark.formats.sheets import refusing_damage

_ERROR = r'<c r="([A-Z]{1,3})(\d+)"[^>]* t="e"'
_UNCOMPUTED = r'<c r="([A-Z]{1,3})(\d+)"(?![^>]* t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
_MERGED = r'<mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"'
_FAULTS = {
    _ERROR: "holds an error, such as #REF! or #N/A. Mend its formula.",
    _UNCOMPUTED: "holds a formula that was never computed. Open the workbook in a spreadsheet program and save it.",
}


def as_seen(path: Path, sheet: str, columns: dict[int, pl.Series], first_row: int) -> list[pl.Series]:
    """The columns, which are given by their place in the sheet, with a merged cell's value in each of its rows.

    A broken formula is refused. It would read as empty, and an empty next state ends the episode.
    """
    xml = _xml(path, sheet) if any(column.null_count() for column in columns.values()) else ""
    for pattern, fault in _FAULTS.items():
        for letters, row in re.findall(pattern, xml):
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
