"""Where the episodes of a log end, and where they were only cut off."""

from collections.abc import Sequence

import numpy as np

from bellmark.core.arrays import Bools
from bellmark.core.errors import InputError, listed
from bellmark.formats.order import Entries
from bellmark.formats.table import Table

LOOSE_ENDS = ("terminal", "cut-off")


def _last_rows(rows: Entries, begins: Bools | None) -> Bools:
    last = rows.terminated | rows.truncated
    last[-1] = True
    if begins is not None:
        last[:-1] |= begins[1:]
    return last


def unshifted(rows: Entries, begins: Bools | None) -> Entries:
    """Moves each action and reward up to the state that it belongs to. An episode's last row is left without."""
    last = _last_rows(rows, begins) | np.roll(rows.action < 0, -1)
    return rows._replace(
        action=np.where(last, -1, np.roll(rows.action, -1)), reward=np.where(last, np.nan, np.roll(rows.reward, -1))
    )


def with_next_states(table: Table, rows: Entries, begins: Bools | None) -> tuple[Entries, Bools]:
    """Takes each next state from the row after. A last row without an action only tells where the episode arrived."""
    arrival = rows.action < 0
    last = _last_rows(rows, begins)
    if begins is None and "terminated" not in table.columns:
        if not (arrival.any() or "truncated" in table.columns):
            raise InputError(
                f"{table.name}: there is no next_state column, and no episode or terminated column that would show "
                "which rows follow one another. Add one, or name yours, as in --column episode=NAME."
            )
        last |= arrival
    if (stray := arrival & (np.nan_to_num(rows.reward) != 0) | (arrival & ~last & (begins is not None))).any():
        raise table.error(
            rows.origin(stray.argmax()),
            "the action is empty. Only an episode's last row may lack one, and then has no reward. If each row's "
            "action and reward belong to the state of the row before, pass --shifted.",
        )
    last |= arrival
    arrives = np.roll(arrival, -1) & ~last
    terminated, truncated = (flag | (arrives & np.roll(flag, -1)) for flag in (rows.terminated, rows.truncated))
    if "terminated" not in table.columns:
        terminated = (last | arrives) & ~truncated
    truncated = (last | arrives) & ~terminated
    entry = np.arange(len(last)) if rows.entry is None and arrival.any() else rows.entry
    next_state = np.where(last, -1, np.roll(rows.state, -1)).astype(np.int32)
    rows, begins = Entries(entry, *rows[1:4], next_state, terminated, truncated), np.roll(last, 1)
    return without(rows, begins, arrival)


def without(rows: Entries, begins: Bools, dropped: Bools) -> tuple[Entries, Bools]:
    if not dropped.any():
        return rows, begins
    kept = np.flatnonzero(~dropped)
    return rows.ordered(kept)._replace(entry=kept if rows.entry is None else rows.entry[kept]), begins[kept]


def settle(
    table: Table, rows: Entries, states: Sequence[str], acted: Bools, linked: Bools, choice: str | None
) -> Bools:
    """Which rows end their episode by entering a state that is never acted in, though no flag says so.

    `linked` marks the rows that lead to the row after.
    """
    assert rows.next_state is not None
    stops = np.flatnonzero(~linked & ~rows.truncated | rows.terminated)
    open_ended = stops[~rows.terminated[stops]]
    loose = open_ended[~acted[rows.next_state[open_ended]]]
    ends = np.zeros(len(linked), bool)
    if not len(loose) or choice == "cut-off" or (choice is None and "terminated" in table.columns):
        return ends
    ends[loose] = True
    if choice == "terminal" or len(loose) >= max(2, 0.9 * len(stops)):
        return ends

    # Paths also break off elsewhere. Then a state is terminal only if they stop at it too often for chance, and not
    # just where a time limit would stop them.
    last = np.flatnonzero(~linked)
    length = np.diff(last, prepend=-1)[last.searchsorted(open_ended)]
    broken = acted[rows.next_state[open_ended]]
    chance = broken.sum() / (broken.sum() + linked.sum() + 1)
    arrivals = np.bincount(rows.next_state[loose], minlength=len(states))
    telling = np.bincount(rows.next_state[open_ended], length != length[broken].max(initial=0), len(states))
    shown = (0 < chance < 0.5) & (2 * len(loose) >= len(stops)) & (chance**telling * len(states) < 1e-3)
    if len(unsure := np.flatnonzero((arrivals > 0) & ~shown)):
        unsure = unsure[np.argsort(-arrivals[unsure], kind="stable")]
        raise table.error(
            rows.origin(loose[(rows.next_state[loose] == unsure[0]).argmax()]),
            f"the log leads to {listed([states[state] for state in unsure.tolist()])} but never acts there, and does "
            "not show whether the episode ends or the record does.\n"
            "Pass --loose-ends terminal if it ends, or --loose-ends cut-off if more would have followed. "
            "If some of each, name those where it ends with --terminal STATE, or add a terminated column.",
        )
    return ends
