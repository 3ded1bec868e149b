"""A model as a spreadsheet usually has it: a row for each state and action, and a column for each next state."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from bellmark.formats.columns import ColumnNames, Layout, find_columns, likeness
from bellmark.formats.labels import as_text, factorize, tidy
from bellmark.formats.margins import TOTAL
from bellmark.formats.sheets import Sheet
from bellmark.formats.table import Table, table_of

_MATRIX = Layout("model", ("state", "action", "reward"), ("probability",))
_LONG = Layout("model", ("next_state", "probability", "episode", "step", "terminated"))
_TO = re.compile(r"^(?:to|p)[ _:]+|^[-=]?[>→] ?", re.IGNORECASE)
_CHECK = re.compile(rf"{TOTAL}|^(?:row )?(?:sum|total|check)|^(?:notes?|comments?|remarks?)$")


def matrix_columns(sheet: Sheet, columns: ColumnNames) -> dict[str, list[int]] | None:
    """The roles of a table whose other columns are named after its states. They make up the role "probability"."""
    header = sheet.header
    if likeness(header, _LONG, columns) or likeness(header, _MATRIX, columns) < len(_MATRIX.required):
        return None
    roles = find_columns(sheet.name, header, _MATRIX, columns)
    taken = {at for positions in roles.values() for at in positions}
    others = [at for at, name in enumerate(header) if name and at not in taken]
    if len(roles["state"]) > 1 or not others:
        return None
    states = set(tidy(factorize(sheet.cells(roles["state"], [], None)[0].alias("state"))[1], guarded=True))
    known = {at for at in others if header[at] in states or _TO.sub("", header[at]) in states}
    if not known or 2 * len(known) < len(states - {None}):
        return None
    return roles | {"probability": [at for at in others if at in known or not _CHECK.match(header[at])]}


def read_matrix(sheet: Sheet, roles: dict[str, list[int]], decimal: str | None) -> Table:
    """The table with a row for each cell that is neither empty nor 0, as if it had been written that way."""
    wide = table_of([sheet], [roles], decimal)
    cells, states = wide.columns["probability"], set(tidy(wide.columns["state"][0], guarded=True))
    *chances, reward = wide.numbers(*cells, *wide.columns["reward"], optional=True)
    wide.require("reward", ~np.isnan(reward), "a number")
    probability = np.nan_to_num(np.column_stack(chances))
    listed = probability != 0
    listed[~listed.any(axis=1), 0] = True  # a row of zeros is refused for its sum, not forgotten
    row, column = np.nonzero(listed)
    names = pl.Series("next state", [cell.name if cell.name in states else _TO.sub("", cell.name) for cell in cells])
    long = {role: [part.gather(row) for part in wide.columns[role]] for role in ("state", "action")}
    long["state"] = [as_text(part).alias(part.name) for part in long["state"]]
    long["next_state"] = [names.gather(column)]
    long["probability"] = [pl.Series("probability", probability[row, column])]
    long["reward"] = [pl.Series("reward", reward[row])]
    return replace(wide, columns=long, written=row)
