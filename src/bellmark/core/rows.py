"""A model's numbers, without its labels: the form that kernels take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats

Indices = NDArray[np.uint32]

MAX_TRANSITIONS = 2**31 - 1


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


def offsets(counts: NDArray[np.integer]) -> Indices:
    """Where each group starts, and last where they all end, from the sizes of the groups."""
    first = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, out=first[1:])
    return first
