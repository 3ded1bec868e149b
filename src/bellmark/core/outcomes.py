"""From a list of outcomes, in any order, to checked rows."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.core.errors import InputError, quoted
from bellmark.core.rows import MAX_TRANSITIONS, Rows, offsets

SUM_TOLERANCE = 1e-5  # float32 and six printed digits pass; a missing row does not


class Outcomes(NamedTuple):
    """One entry for each outcome. States and actions are positions in the lists of labels."""

    state: Ints
    action: Ints
    next_state: Ints  # ignored where `terminated`
    probability: Floats
    reward: Floats
    terminated: Bools | None = None


def build_rows(
    outcomes: Outcomes,
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    *,
    normalize: bool = False,
    locate: Callable[[Ints], str] | None = None,
) -> tuple[Rows, Floats]:
    """The rows, and the reward of each outcome in them.

    Outcomes that end the episode lead to one more state, after the labelled ones.
    `locate` words where some entries came from, such as "rows 14-16".
    """
    state, action, next_state, probability, reward, terminated = outcomes
    if not 0 < len(state) <= MAX_TRANSITIONS:
        raise InputError(f"A model needs from 1 to {MAX_TRANSITIONS:,} transitions, and this has {len(state):,}.")

    def describe(entries: Ints) -> str:
        place = f" ({locate(entries)})" if locate else ""
        return f"action {quoted(actions[action[entries[0]]])} in state {quoted(states[state[entries[0]]])}{place}"

    for name, values, valid, rule in (
        ("probability", probability, np.isfinite(probability) & (probability >= 0), "from 0 to 1"),
        ("reward", reward, np.isfinite(reward), "a finite number"),
    ):
        if not valid.all():
            entry = np.flatnonzero(~valid)[:1]
            raise InputError(f"A {name} of {describe(entry)} is {values[entry[0]]:g}. It must be {rule}.")

    n_states = len(states)
    if terminated is not None and terminated.any():
        next_state = np.where(terminated, n_states, next_state)
        n_states += 1

    pair = state.astype(np.int64) * len(actions) + action
    order = slice(None) if (pair[1:] >= pair[:-1]).all() else np.argsort(pair, kind="stable")
    pair, next_state, probability, reward = pair[order], next_state[order], probability[order], reward[order]
    starts = np.flatnonzero(np.r_[True, pair[1:] != pair[:-1]])
    sizes = np.diff(starts, append=len(pair))

    totals = np.add.reduceat(probability, starts)
    wrong = np.flatnonzero(totals == 0 if normalize else np.abs(totals - 1) > SUM_TOLERANCE)
    if len(wrong):
        entries = np.arange(len(pair))[order][starts[wrong[0]] :][: sizes[wrong[0]]]
        raise wrong_sum(f"The probabilities of {describe(entries)}", totals[wrong[0]])
    probability = probability / np.repeat(totals, sizes)

    mean_reward = np.add.reduceat(probability * reward, starts)
    possible = probability > 0
    if not possible.all():
        sizes = np.add.reduceat(possible, starts, dtype=np.int64)
        next_state, probability, reward = next_state[possible], probability[possible], reward[possible]
    pair_state, pair_action = np.divmod(pair[starts], len(actions))
    first_pair = offsets(np.bincount(pair_state, minlength=n_states))
    rows = Rows(
        first_pair,
        pair_action.astype(np.uint32),
        mean_reward,
        offsets(sizes),
        next_state.astype(np.uint32),
        probability,
    )
    return rows, reward


def wrong_sum(subject: str, total: float) -> InputError:
    """The error for a distribution that does not add up to 1."""
    remedy = "Add the missing outcome" if total < 1 else "Look for a repeated or mistyped outcome"
    option = ", or pass --normalize (normalize=True) to rescale them" if total > 0 else ""
    return InputError(f"{subject} add up to {total:.6g}, not 1.\n{remedy}{option}.")
