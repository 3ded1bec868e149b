"""A model written as Python functions: listing the states that can be reached, with their outcomes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from bellmark.core.arrays import Array
from bellmark.core.errors import InputError, quoted
from bellmark.core.outcomes import Outcomes, pair_name
from bellmark.core.progress import progress_bar

Actions = Callable[[Any], Iterable[Hashable]] | Iterable[Hashable]
Transitions = Callable[[Any, Any], Iterable[tuple[float, Hashable, float]]]

MAX_STATES = 2_000_000
_TRANSITIONS_PER_STATE = 100  # of the limit
_BATCH = 2**16  # outcomes held as Python objects before they are packed into arrays


class _Numbering(dict[Hashable, int]):
    """Gives each new label the next number."""

    def __init__(self, limit: float = np.inf) -> None:
        self.labels: list[Hashable] = []
        self.limit = limit

    def __missing__(self, label: Hashable) -> int:
        number = self[label] = len(self.labels)
        if number >= self.limit:
            raise _too_many(f"{number:,} states", label)
        self.labels.append(label)
        return number


def explore(
    start: Any, actions: Actions, transitions: Transitions, max_states: int
) -> tuple[Outcomes, list[Hashable], list[Hashable]]:
    """The outcomes, states and actions, in the order in which a breadth-first search meets them."""
    states, names = _Numbering(max_states), _Numbering()
    states[None] = -1
    for state in (start or [None]) if isinstance(start, Mapping) else [start]:
        if state is None or not _is_hashable(state):
            raise InputError(f"start must be a hashable state or {{state: probability}}, not {state!r}.")
        states[state]
    if not (callable(actions) or isinstance(actions, Iterable)) or not callable(transitions):
        raise InputError("actions must be a list or a function of the state, and transitions a function of both.")
    fixed = None if callable(actions) else list(actions)
    packed: list[list[Array]] = []
    columns: list[list[Any]] = [[], [], [], [], [], []]
    owners, choices, ends, next_states, probabilities, rewards = columns
    total, action = 0, None
    with progress_bar("Listing states") as report:
        for number, state in enumerate(states.labels):  # which grows meanwhile
            try:
                for action in actions(state) if fixed is None else fixed:  # type: ignore[operator]
                    for probability, next_state, reward in transitions(state, action):
                        next_states.append(states[next_state] if probability else number)  # else it is not reached
                        probabilities.append(probability)
                        rewards.append(reward)
                    owners.append(number)
                    choices.append(names[action])
                    ends.append(len(rewards))
            except (TypeError, ValueError) as error:
                if error.__traceback__ and error.__traceback__.tb_next:  # from the user's code, or the limit
                    raise
                raise _malformed(state, str(error)) from None
            if len(rewards) >= _BATCH or number % 1024 == 1023 or number == len(states.labels) - 1:
                total += len(rewards)
                packed.append(_pack(columns, states.labels, names.labels))
                report(None, f"{len(states.labels):,} found, {total:,} transitions")
                if total > _TRANSITIONS_PER_STATE * max(max_states, MAX_STATES):
                    raise _too_many(f"{total:,} transitions", state)
    outcomes = Outcomes(*map(np.concatenate, zip(*packed, strict=True)))
    return outcomes._replace(terminated=outcomes.next_state < 0), states.labels, names.labels


def _pack(columns: list[list[Any]], states: list[Hashable], actions: list[Hashable]) -> list[Array]:
    """Moves the lists' contents into one array for each field of `Outcomes`."""
    owners, choices, ends, next_states = (np.array(column, np.int32) for column in columns[:4])
    sizes = np.diff(ends, prepend=0)
    if not sizes.all():
        name = pair_name(states[owners[sizes.argmin()]], actions[choices[sizes.argmin()]])
        raise InputError(
            f"transitions gives no outcome for {name}. Leave the action out, or give it a next state of None."
        )
    repeated = np.flatnonzero(np.diff(keys := np.sort(owners.astype(np.int64) << 32 | choices)) == 0)
    if len(repeated):
        state, action = divmod(int(keys[repeated[0]]), 2**32)
        raise InputError(f"actions lists {pair_name(states[state], actions[action])} twice.")
    packed = [np.repeat(owners, sizes), np.repeat(choices, sizes), next_states]
    for column in columns[4:]:
        try:
            packed.append(np.fromiter(column, float, len(column)))
        except (TypeError, ValueError):
            entry = next((i for i, value in enumerate(column) if not hasattr(value, "__float__")), 0)
            raise _malformed(states[packed[0][entry]], f"{column[entry]!r} is not a number") from None
    for column in columns:
        column.clear()
    return packed


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _malformed(state: Hashable, cause: str) -> InputError:
    return InputError(
        f"The model cannot be read in state {quoted(state)}: {cause}.\nactions(state) must give hashable actions, and "
        "transitions(state, action) must give (probability, next_state, reward) for each outcome, with a hashable "
        "next state, such as a tuple."
    )


def _too_many(found: str, latest: Hashable) -> InputError:
    return InputError(
        f"The model has more than {found}; the latest state is {quoted(latest)}.\n"
        "Cap what grows without end, round what is continuous, or raise max_states."
    )
