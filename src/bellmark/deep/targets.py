"""What the network learns to predict."""

from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import Floats, Ints
from bellmark.deep.replay import NONE, Replay

Greedy = Callable[[Ints], tuple[Ints, Floats]]
"""From slots to the best legal action in each, and its value."""


def targets(replay: Replay, slots: Ints, greedy: Greedy, gamma: float, n_step: int) -> Floats:
    """r₀ + γ r₁ + … + γᵏ max_a Q(s_k, a) for each slot, with k ≤ `n_step` and no last term after termination.

    The sum stops at the first action that is not greedy (Watkins, 1989), so that exploring does not bias it.
    """
    totals, open_, discount = np.zeros(len(slots)), np.arange(len(slots)), 1.0
    for k in range(1, n_step + 1):
        totals[open_] += discount * replay.reward[slots]
        discount *= gamma
        alive = ~replay.terminated[slots]
        open_, slots = open_[alive], replay.next[slots[alive]]
        if not len(slots):
            break
        best, value = greedy(slots)
        follows = (replay.next[slots] != NONE) & (replay.action[slots] == best) & (k < n_step)
        totals[open_[~follows]] += discount * value[~follows]
        open_, slots = open_[follows], slots[follows]
    return totals
