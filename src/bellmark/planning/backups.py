"""The Bellman backup, and the passes over a model that are made of it."""

import numpy as np

from bellmark.core.arrays import Floats, Ints
from bellmark.core.jit import hot, kernel
from bellmark.core.rows import Rows


@hot
def action_value(rows: Rows, pair: int, gamma: float, values: Floats) -> float:
    """Q(s, a) = R(s, a) + γ Σ P(s′|s, a) V(s′)."""
    future = 0.0
    for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
        future += rows.probability[outcome] * values[rows.next_state[outcome]]
    return rows.reward[pair] + gamma * future


@kernel
def _action_values(rows: Rows, gamma: float, values: Floats, q: Floats) -> None:
    for pair in range(len(q)):
        q[pair] = action_value(rows, pair, gamma, values)


def action_values(rows: Rows, gamma: float, values: Floats) -> Floats:
    """Q for each pair."""
    q = np.empty(len(rows.reward))
    _action_values(rows, gamma, values, q)
    return q


@kernel
def backup(rows: Rows, gamma: float, values: Floats, new: Floats, policy: Ints) -> float:
    change = 0.0
    for state in range(len(values)):
        best, choice = 0.0, -1
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            q = action_value(rows, pair, gamma, values)
            if choice < 0 or q > best:
                best, choice = q, pair
        new[state], policy[state] = best, choice
        change = max(change, abs(best - values[state]))
    return change
