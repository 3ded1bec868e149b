"""Putting the rows of a log in order: episode after episode, and step after step."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from bellmark.core.arrays import Array, Bools, Ints
from bellmark.core.errors import quoted
from bellmark.formats.labels import as_text, factorize, tidy
from bellmark.formats.table import Table

_DAYS = [
    *(mark.join(day) for day in (("%d", "%m", "%y"), ("%m", "%d", "%y")) for mark in "/.-"),
    *(mark.join(day) for day in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%Y", "%m", "%d")) for mark in "/.-"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y"),
]
_READINGS = [[day for day in _DAYS if not day.startswith(other) or "%B" in day] for other in ("%m", "%d")]
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_TIMES = ["", *_CLOCKS, "%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f %#z"]
_NUMBERED = r"[A-Za-z]+[ _]?\d{1,3}|\d+ [a-z]+|\d{4}[- ]?[QWMH]\d\d?|\d+(:\d\d){1,2}|\d{8}[T_]\d{6}Z?"
_YEAR_1000 = int(np.datetime64("1000", "us").astype(np.int64))  # %Y also takes a day such as "01" for a year


class Entries(NamedTuple):
    """A log's rows as they were written, apart from their order."""

    entry: Ints | None
    """Which entry of the table each row is. None while they are in the table's order."""
    state: Ints
    action: Ints
    reward: Array
    next_state: Ints | None
    terminated: Bools
    truncated: Bools

    def ordered(self, order: Ints) -> "Entries":
        return Entries(order, *(None if column is None else column[order] for column in self[1:]))  # type: ignore[arg-type]

    def origin(self, row: int | np.integer) -> int:
        return int(row if self.entry is None else self.entry[row])

    def linked(self) -> Bools:
        """Whether each row but the last leads to the one after it."""
        going = ~(self.terminated | self.truncated)[:-1]
        return going if self.next_state is None else going & (self.next_state[:-1] == self.state[1:])


def arrange(table: Table, rows: Entries) -> tuple[Entries, Bools | None]:
    """The rows in order, and which of them begin an episode, if a column says that."""
    steps, counted = _steps(table)
    if "episode" in table.columns:
        return _by_episode(table, rows, steps, counted)
    if counted and np.count_nonzero(first := steps[0] == steps[0].min()) > 1:
        if rows.next_state is None and (back := _turns_back(rows, steps[0], np.less_equal) & ~first[1:]).any():
            raise table.error(
                back.argmax() + 1,
                "the step does not follow on from the row before, and nothing shows which episode it belongs to. "
                "Name the column that does, with --column episode=NAME.",
            )
        return rows, first
    if steps and (order := _sorting(steps)) is not None:
        by_step = rows.ordered(order)
        if rows.next_state is not None:
            return by_step if by_step.linked().sum() > rows.linked().sum() else rows, None
        # Where time turns back only between episodes, sorting would deal those into one another.
        rows = by_step if len(steps) > 1 or _turns_back(rows, steps[0], np.less).any() else rows
    unparted = not table.columns.keys() & {"next_state", "terminated", "truncated"} and (rows.action >= 0).all()
    if steps and unparted and pl.DataFrame(steps, orient="col").n_unique() == len(table):  # one long history
        return rows, np.arange(len(table)) == 0
    return rows, None


def _turns_back(rows: Entries, step: Array, before: np.ufunc) -> Bools:
    """Whether each row but the first comes `before` the row above it, though no episode ends there."""
    return rows.linked() & (rows.action[:-1] >= 0) & before(step[1:], step[:-1])


def _sorting(keys: list[Array]) -> Ints | None:
    """The stable order by these keys, or None if that is the order that they are in."""
    rising = np.ones(len(keys[0]) - 1, bool)
    for key in reversed(keys):
        rising = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & rising)
    if rising.all():
        return None
    frame = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
    return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()


def _by_episode(table: Table, rows: Entries, steps: list[Array], counted: bool) -> tuple[Entries, Bools]:
    [episode], names = table.codes("episode", alphabetical=True)
    table.require("episode", episode >= 0)

    def grouped(keys: list[Array]) -> tuple[Entries, Bools, Bools]:
        order = _sorting(keys + steps)
        same = [key[1:] == key[:-1] for key in (key if order is None else key[order] for key in keys + steps)]
        together = np.logical_and.reduce(same[: len(keys)])
        tied = np.logical_and.reduce(same) & bool(steps)
        return rows if order is None else rows.ordered(order), together, tied

    ordered, together, tied = grouped([episode])
    if len(table.sheets) > 1:
        sheet = np.repeat(np.arange(len(table.sheets)), np.diff(table.first_entry, append=len(table)))
        joins = together & (np.diff(sheet if ordered.entry is None else sheet[ordered.entry]) != 0)
        if (joins & (tied | ~ordered.linked())).any():  # each file numbers its own episodes
            ordered, together, tied = grouped([sheet, episode])
        elif not table.columns.keys() & {"step", "next_state", "terminated"} and joins.sum() >= len(table.sheets):
            row = ordered.origin(joins.argmax() + 1)
            raise table.error(
                row,
                f"episode {quoted(names[int(episode[row])])} is in another file too, and nothing shows whether it goes "
                "on or is a new one. Add a step column, or give each file's episodes their own names.",
            )

    # Dates may tie, and then the order in the file holds, if the file is in order.
    if tied.any() and (
        counted or (ordered.entry is not None and (together & (ordered.entry[1:] < ordered.entry[:-1])).any())
    ):
        row = ordered.origin(tied.argmax() + 1)
        raise table.error(
            row,
            f"episode {quoted(names[int(episode[row])])} already has a row with this "
            f"{quoted(table.columns['step'][0].name)}, so their order is unknown. Remove a repeated row, or number "
            "the steps. To keep the file's order, leave that column out.",
        )
    return ordered, np.append(True, ~together)


def _steps(table: Table) -> tuple[list[Array], bool]:
    """Numbers that sort as the step's columns do, and whether they count steps rather than tell the time."""
    keys, counted = [], False
    for column in table.columns.get("step", ()):
        if not (column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype in (pl.String, pl.Boolean)):
            column = as_text(column).alias(column.name)
        if column.null_count():
            raise table.cell_error(column, column.is_null().arg_true()[0], "a number or a time")
        if column.dtype.is_temporal():
            keys.append(column.to_physical().to_numpy())
        elif column.dtype == pl.String and (numbers := _numbers_in(column)):
            keys += numbers
        elif column.dtype == pl.String and column.head(1).str.contains(r"\d[-/:]\w|\d\.\d+\.\d|[a-zA-Z]{3}").any():
            keys.append(_times(table, column))
        else:
            whole = column if column.dtype.is_float() else column.cast(pl.Int64, strict=False)
            keys.append(table.numbers(column)[0] if whole.null_count() or whole.dtype.is_float() else whole.to_numpy())
            counted = len(table.columns["step"]) == 1 and keys[0].min() in (0, 1)
    return keys, counted


def _numbers_in(column: pl.Series) -> list[Array] | None:
    """Steps such as "week 12", "2025Q3" or "44:00:00", which differ only in numbers that go from large to small."""
    if not re.fullmatch(_NUMBERED, sample := column[0].strip()):
        return None
    codes, distinct = factorize(column)
    pattern = r"(\d{1,18})".join(map(re.escape, re.split(r"\d+", sample)))
    numbers = distinct.str.extract_groups(rf"^\s*{pattern}\s*$").struct.unnest().cast(pl.Int64)
    return None if numbers[:, 0].null_count() else [part.to_numpy()[codes] for part in numbers]


def _times(table: Table, column: pl.Series) -> Ints:
    """Reads every cell day first, and then month first. Where both work, they must agree on the order."""
    # Usually one format serves the whole column, and a sample rules out the other order of day and month.
    sample = column.gather_every(1 + len(column) // 2000)
    forms = {_form(sample, days, " T") for days in _READINGS} - {None}
    if len(forms) == 1 and (form := forms.pop()) and not (times := _parse(column, form)).null_count():
        return times.to_numpy()
    codes, distinct = factorize(column)
    text = (
        tidy(distinct, guarded=False)
        .fill_null("")
        .str.replace(r"(\d)T(\d)", "$1 $2")
        .str.replace(r" ?(Z|UTC|GMT)$", "+00:00")
    )
    text = text.str.replace(r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |,( \d+:)", "$2").str.replace(r"(:\d\d),", "$1.")
    text = text.str.replace(r"^([A-Za-z]+)[ -](\d{4})$", "1 $1 $2")
    text = text.str.replace(r"^(\d{4}-\d\d)$", "$1-01").str.replace(r"^(\d\d?:)", "2000-01-01 $1")
    readings = [_read_times(text, days) for days in _READINGS]
    whole = [reading for reading in readings if not reading.null_count()]
    if not whole:
        unread = min(readings, key=pl.Series.null_count).is_null().arg_true()[0]
        raise table.cell_error(column, (codes == unread).argmax(), "a number, or a time such as 2025-03-31 14:30")
    if not whole[0].equals(whole[-1]) and len(differ := (whole[0].rank() != whole[-1].rank()).arg_true()):
        cell = (whole[0] != whole[-1]).arg_true()[0] if whole[0][differ[0]] == whole[-1][differ[0]] else differ[0]
        raise table.error(
            (codes == cell).argmax(),
            f"{quoted(distinct[cell])} is ambiguous: the day or the month could come first, and that changes the "
            "order of the rows. Write dates as 2025-03-31.",
        )
    return whole[0].to_numpy()[codes]


def _read_times(text: pl.Series, days: list[str]) -> pl.Series:
    """Microseconds, or null from the first cell on that fits no format."""
    found = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    while len(unread := found.is_null().arg_true()) and (form := _form(text.gather(unread[:1]), days, " ")):
        found = found.scatter(unread, _parse(text.gather(unread), form))
    return found


def _form(cells: pl.Series, days: list[str], joints: str) -> str | None:
    """The first format that reads all the cells."""
    marks = set(re.findall(r"[-/.,]", cells[0]))
    likely = [day for day in days if marks.issuperset(re.findall(r"[-/.,]", day))]
    forms = (day + (time and joint + time) for day in likely for joint in joints for time in _TIMES)
    return next(
        (form for form in forms if _parse(cells[:1], form).count() and not _parse(cells, form).has_nulls()), None
    )


def _parse(text: pl.Series, form: str) -> pl.Series:
    times = pl.first().str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
    return (
        text.to_frame()
        .lazy()
        .select(times)
        .select(pl.when(pl.first() > _YEAR_1000).then(pl.first()))
        .collect(engine="streaming")
        .to_series()
    )
