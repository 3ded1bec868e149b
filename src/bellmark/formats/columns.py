"""Which column of a table plays which role."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from bellmark.core.errors import InputError, listed, quoted, unknown

ColumnNames = Mapping[str, str | Sequence[str]]
"""The user's own names: {"state": "from"}, or {"state": ["age", "ward"]} for a label made of several columns."""

SPELLINGS = {
    role: names.split()
    for role, names in {
        "state": "state s from fromstate statefrom idstatefrom currentstate stateid source obs observation",
        "action": "action a idaction actionid act decision",
        "next_state": "nextstate sp sprime stateprime snext nexts s2 to tostate stateto idstateto newstate statenext "
        "next nextstateid successor destination nextobs nextobservation",
        "probability": "probability p prob pr proba probabilities chance transitionprobability transitionprob",
        "reward": "reward r rew rewards payoff profit",
        "terminated": "terminated done terminal terminals dones isdone isterminal",
        "truncated": "truncated timeout timeouts censored cutoff",
        "episode": "episode episodeid ep trajectory trajectoryid traj trial game gameid",
        "step": "step timestep t timestamp time datetime date",
    }.items()
}
_SUBJECT = re.compile(
    r"(patient|customer|client|user|subject|account|person|session|machine|unit|case|run)(id|no|number)?"
)
_COMPOUND = ("state", "action", "next_state", "episode", "step")


class Layout(NamedTuple):
    """The roles of one kind of table."""

    kind: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional


@lru_cache(4096)  # the search for a header asks about every cell of the first rows
def plain(name: str) -> str:
    """A column's name without case, spacing, punctuation or a unit in brackets."""
    name = re.sub(r"(?<=.)[(\[].*[)\]]\s*$", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)['′’]", "prime", name))


def likeness(header: Sequence[str], layout: Layout, columns: ColumnNames) -> int:
    """How many roles a row of cells names. The row that names the most is the header."""
    cells = {plain(cell) for cell in header} - {""}
    own = {role: [plain(name) for name in _names(names, header)] for role, names in columns.items()}
    return sum(not cells.isdisjoint(own.get(role, SPELLINGS[role])) for role in layout.roles)


def find_columns(source: str, header: Sequence[str], layout: Layout, columns: ColumnNames) -> dict[str, list[int]]:
    """The positions in `header` of each role that is there."""
    found = {}
    for role, names in columns.items():
        if role not in layout.roles:
            raise unknown(f"role, among the columns of a {layout.kind},", role, layout.roles)
        found[role] = [_position(source, header, name) for name in _names(names, header)]
        if not found[role] or (len(found[role]) > 1 and role not in _COMPOUND):
            raise InputError(f"{source}: {role} must be one column, not {len(found[role])}.")

    def unused() -> dict[int, str]:
        taken = {position for positions in found.values() for position in positions}
        return {position: plain(name) for position, name in enumerate(header) if position not in taken}

    if "state" in found and "next_state" in layout.roles and "next_state" not in found:
        found |= _successors(source, [header[position] for position in found["state"]], unused())
    for role in layout.roles:
        if role not in found:
            found |= _by_spelling(source, header, role, unused())
    if "episode" in layout.roles and not found.keys() & {"episode", "next_state"}:
        # Next states will come from the rows that follow, and one patient's row never leads to another's.
        subjects = [position for position, name in unused().items() if _SUBJECT.fullmatch(name)]
        found |= {"episode": subjects} if subjects else {}
    missing = [role for role in layout.required if role not in found]
    for role in layout.roles:
        if role not in found:
            _check_absence(source, header, layout, role, unused(), missing)
    return found


def _names(names: str | Sequence[str], header: Sequence[str]) -> list[str]:
    if isinstance(names, list | tuple):
        return [str(name) for name in names]
    return [str(names)] if names in header else [name.strip() for name in str(names).split(",")]


def _position(source: str, header: Sequence[str], name: str) -> int:
    for spelling in (str.strip, plain):
        positions = [position for position, cell in enumerate(header) if spelling(cell) == spelling(name)]
        if len(positions) > 1:
            raise InputError(f"{source}: {len(positions)} columns are called {quoted(name)}. Rename all but one.")
        if positions:
            return positions[0]
    raise InputError(f"{source}: {unknown('column', name, filter(None, header))}")


def _successors(source: str, state: list[str], unused: dict[int, str]) -> dict[str, list[int]]:
    """The next state of a state made of "age" and "ward" is "next_age" and "next_ward"."""
    positions = {name: position for position, name in unused.items()}
    twins = [positions.get(f"next{plain(name)}", positions.get(f"{plain(name)}next")) for name in state]
    if all(twin is None for twin in twins):
        return {}
    if None in twins:
        raise InputError(
            f"{source}: only some of the state's columns have a next value, and {quoted(state[twins.index(None)])} "
            "has none. Name the next state's columns, in the same order, with --column next_state=NAME,NAME."
        )
    return {"next_state": [twin for twin in twins if twin is not None]}


def _by_spelling(source: str, header: Sequence[str], role: str, unused: dict[int, str]) -> dict[str, list[int]]:
    spellings = SPELLINGS[role]
    positions = [position for position, name in unused.items() if name == spellings[0]]
    positions = positions or [position for position, name in unused.items() if name in spellings]
    if role == "step" and sorted(unused[position] for position in positions) == ["date", "time"]:
        return {role: sorted(positions, key=unused.__getitem__)}
    if len(positions) > 1:
        raise InputError(
            f"{source}: the columns {listed([header[position] for position in positions])} could each be the {role}. "
            f"Rename all but one, or choose with --column {role}=NAME."
        )
    return {role: positions} if positions else {}


def _check_absence(
    source: str, header: Sequence[str], layout: Layout, role: str, unused: dict[int, str], missing: list[str]
) -> None:
    """A required column must be there. So must an optional one whose name is there with a slip in it."""
    names = {name: header[position] for position, name in unused.items()}
    required = role in layout.required
    nearest = difflib.get_close_matches(SPELLINGS[role][0], names, n=1, cutoff=0.6 if required else 0.85)
    costs = [name for folded, name in names.items() if folded in ("cost", "costs") and role == "reward"]
    if costs:
        advice = f"To minimise {quoted(costs[0])}, pass --column reward={costs[0]} and --minimize."
    elif nearest:
        advice = (
            f"If {quoted(names[nearest[0]])} is meant, pass --column {role}={names[nearest[0]]}. If not, rename it."
        )
    elif required:
        advice = (
            f"A {layout.kind} has the columns {', '.join(layout.required)}, and this has "
            f"{listed([name[:40] for name in header if name], 20) or 'none'}.\n"
            f"Name yours with {' '.join(f'--column {other}=NAME' for other in missing)}."
        )
    else:
        return
    raise InputError(f"{source}: there is no {role} column. {advice}")
