"""Counting a model from experience: P̂(s′ | s, a) = N(s, a, s′) / N(s, a), and R̂ the mean reward."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.core.errors import InputError
from bellmark.core.experience import Experience
from bellmark.core.jit import kernel
from bellmark.core.rows import Rows, offsets
from bellmark.formats.labels import number_keys


class Counts(NamedTuple):
    """For each outcome (s, a, s′): how often it happened, and the sum of its rewards and of their squares."""

    times: Floats
    rewards: Floats
    squares: Floats

    def without(self, part: "Counts") -> "Counts":
        return Counts(*(whole - less for whole, less in zip(self, part, strict=True)))


class Tally:
    """The pairs and outcomes that occur in some experience, laid out as in `Rows`, and the outcome of each step.

    An outcome that ends the episode has the next state `ended`. One whose next state was not recorded has `unknown`.
    """

    def __init__(self, experience: Experience, n_states: int, n_actions: int) -> None:
        if n_states * n_actions * (n_states + 2) >= 2**63:
            raise InputError(f"{n_states:,} states and {n_actions:,} actions are too many to count. Group them.")
        self.experience, self.n_states = experience, n_states
        self.unknown, self.ended = n_states, n_states + 1
        keys = np.empty(len(experience.state), np.int64)
        _outcome_keys(
            experience.state, experience.action, experience.next_state, experience.terminated, n_states, n_actions, keys
        )
        codes, first = number_keys(keys)
        order = np.argsort(keys[first])
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        self.outcome_of_step: Ints = rank.take(codes)

        pair_keys, next_state = np.divmod(keys[first[order]], n_states + 2)
        starts = np.flatnonzero(np.diff(pair_keys, prepend=-1))
        self.next_state: Ints = next_state.astype(np.int32)
        self.first_outcome: Ints = np.append(starts, len(order)).astype(np.int32)
        self.pair_of_outcome: Ints = np.repeat(np.arange(len(starts), dtype=np.int32), np.diff(self.first_outcome))
        self.state, self.action = np.divmod(pair_keys[starts], n_actions)
        self.first_pair: Ints = offsets(np.bincount(self.state, minlength=n_states)).astype(np.int32)

    def count(self, steps: Ints | None = None) -> Counts:
        """The counts over some of the steps, or over all."""
        sums = np.zeros((len(self.next_state), 3))
        chosen = slice(None) if steps is None else steps
        _add_up(self.outcome_of_step[chosen], self.experience.reward[chosen], sums)
        return Counts(*sums.T)

    def by_pair(self, of_outcomes: Floats) -> Floats:
        return np.add.reduceat(of_outcomes, self.first_outcome[:-1])


@kernel
def _outcome_keys(
    state: Ints, action: Ints, next_state: Ints, terminated: Bools, n_states: int, n_actions: int, keys: Ints
) -> None:
    for step in range(len(state)):
        after = n_states + 1 if terminated[step] else n_states if next_state[step] < 0 else next_state[step]
        keys[step] = (state[step] * n_actions + action[step]) * (n_states + 2) + after


@kernel
def _add_up(outcome: Ints, reward: Floats, sums: Floats) -> None:
    for step in range(len(outcome)):
        sums[outcome[step], 0] += 1
        sums[outcome[step], 1] += reward[step]
        sums[outcome[step], 2] += reward[step] ** 2


def count_model(experience: Experience, n_states: int, n_actions: int) -> tuple[Rows, Floats]:
    """The counted model, with one more state that all endings lead to, and N(s, a) for each of its pairs.

    A state that was never acted in has no pairs. Steps whose next state was not recorded are left out.
    """
    recorded = experience.terminated | (experience.next_state >= 0)
    tally = Tally(Experience._make(column[recorded] for column in experience), n_states, n_actions)
    counts = tally.count()
    visits = tally.by_pair(counts.times)
    rows = Rows(
        np.append(tally.first_pair, len(visits)).astype(np.uint32),
        tally.action.astype(np.uint32),
        tally.by_pair(counts.rewards) / visits,
        tally.first_outcome.astype(np.uint32),
        np.minimum(tally.next_state, n_states).astype(np.uint32),
        counts.times / visits[tally.pair_of_outcome],
    )
    return rows, visits
