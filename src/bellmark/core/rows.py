"""A model's numbers, without its labels: the form that kernels take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats, Ints

Indices = NDArray[np.uint32]

MAX_TRANSITIONS = 2**31 - 1
EPSILON = 2.0**-52
SPARE_ROUNDING = 6
"""A row of k outcomes adds up to 1 within (k + SPARE_ROUNDING) ε. The spare is for outcomes that were merged."""


class Rows(NamedTuple):
    """One sparse row of outcomes for each available state-action pair.

    State s has the pairs `first_pair[s]:first_pair[s + 1]`, in order of action. A state with none is terminal and
    worth 0. Pair p has the outcomes `first_outcome[p]:first_outcome[p + 1]`, among which a successor may repeat.
    Each field has one type, so that a kernel compiles once for all models.
    """

    first_pair: Indices  # (states + 1,)
    action: Indices  # (pairs,)
    reward: Floats  # (pairs,), the mean over a pair's outcomes
    first_outcome: Indices  # (pairs + 1,)
    next_state: Indices  # (outcomes,)
    probability: Floats  # (outcomes,), positive, adding up to 1 for each pair

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    def pair_states(self) -> Indices:
        """The state of each pair."""
        return np.repeat(np.arange(self.n_states, dtype=np.uint32), np.diff(self.first_pair))

    def terminal(self) -> Bools:
        """Whether each state is terminal."""
        return self.first_pair[1:] == self.first_pair[:-1]

    def select(self, pairs: Ints, states: Ints, n_states: int) -> "Rows":
        """A copy with only `pairs`, as the pairs of `states`, which must not decrease."""
        starts = self.first_outcome[pairs].astype(np.int64)
        sizes = self.first_outcome[pairs + 1] - starts
        first_outcome = offsets(sizes)
        outcomes = np.repeat(starts - first_outcome[:-1], sizes) + np.arange(first_outcome[-1])
        first_pair = offsets(np.bincount(states, minlength=n_states))
        kept = (self.next_state[outcomes], self.probability[outcomes])
        return Rows(first_pair, self.action[pairs], self.reward[pairs], first_outcome, *kept)


def offsets(counts: NDArray[np.integer]) -> Indices:
    """Where each group starts, and last where they all end, from the sizes of the groups."""
    first = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, out=first[1:])
    return first
