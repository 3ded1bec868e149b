"""Exact values of a given policy, and of the best one."""

from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import Floats, Ints
from bellmark.core.rows import Rows
from bellmark.planning.backups import action_values, backup


def iterate(rows: Rows, gamma: float, horizon: int | None = None) -> tuple[Floats, Ints, float]:
    values, new, policy = np.zeros(rows.n_states), np.zeros(rows.n_states), np.empty(rows.n_states, np.int32)
    for _ in range(100_000 if horizon is None else horizon):
        change = backup(rows, float(gamma), values, new, policy)
        values, new = new, values
        if change == 0:
            break
    return values, policy, change


def optimal_values(rows: Rows, gamma: float, horizon: int | None = None) -> Floats:
    """V* of each state, over `horizon` steps if given."""
    return iterate(rows, gamma, horizon)[0]


def policy_values(
    rows: Rows, weights: Floats | Callable[[int], Floats], gamma: float, horizon: int | None = None
) -> Floats:
    """V^π of each state, where `weights[p]` is π(a|s) for pair p. With a horizon it may be a function of the step."""
    n, states = rows.n_states, rows.pair_states()
    if horizon is not None:
        values = np.zeros(n)
        for step in reversed(range(horizon)):
            now = weights(step) if callable(weights) else weights
            values = np.bincount(states, now * action_values(rows, float(gamma), values), n).astype(float)
        return values
    assert not callable(weights)
    import scipy.sparse as sp
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import spsolve

    pairs = len(weights)
    mix = sp.csr_array((weights, (states, np.arange(pairs))), shape=(n, pairs))
    chain = mix @ sp.csr_array((rows.probability, rows.next_state, rows.first_outcome), shape=(pairs, n))
    chain.eliminate_zeros()
    reward = mix @ rows.reward
    closed = np.zeros(n, bool)
    if gamma == 1:
        _, component = connected_components(chain, connection="strong")
        source, target = chain.nonzero()
        closed = ~np.isin(component, component[source[component[source] != component[target]]])
    system = (sp.eye_array(n) - gamma * sp.diags_array(1.0 * ~closed) @ chain).tocsc()
    values = np.asarray(spsolve(system, reward * ~closed))
    gains, loses = (spsolve(system, 1.0 * (closed & (sign * reward > 0))) > 1e-12 for sign in (1, -1))
    values[gains], values[loses], values[gains & loses] = np.inf, -np.inf, np.nan
    return values
