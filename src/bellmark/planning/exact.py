"""Exact values of a given policy, and of the best one."""

from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.outcomes import mean_rewards
from bellmark.core.rows import EPSILON, Rows, offsets
from bellmark.planning.average import loop_gains
from bellmark.planning.backups import Bellman, action_values, expectations
from bellmark.planning.graphs import end_components
from bellmark.planning.optimum import default_tolerance, optimum
from bellmark.planning.total import chain_totals, finite_chain_values, total_optimum

_CALL_WORK = 100_000  # transitions; a small model takes many steps for each call from Python


def optimal_values(rows: Rows, gamma: float, horizon: int | None = None) -> Floats:
    """V* of each state, over `horizon` steps if given. Raises InputError where there is no optimum."""
    if horizon is None:
        return (optimum(rows, gamma) if gamma < 1 else total_optimum(rows, range(rows.n_states))).values
    return _over_steps(rows, gamma, horizon)


def policy_values(
    rows: Rows, weights: Floats | Callable[[int], Floats], gamma: float, horizon: int | None = None
) -> Floats:
    """V^π of each state, where `weights[p]` is π(a|s) for pair p. With a horizon it may be a function of the step.

    At γ = 1 with no horizon, a state is worth ±∞ where the policy may gain or lose for ever, and NaN where its total
    is undefined. A state whose weights are all 0 counts as terminal.
    """
    values = np.zeros(rows.n_states)
    if callable(weights):
        assert horizon is not None
        owner = rows.pair_states().astype(np.intp)
        for step in reversed(range(horizon)):
            values = np.bincount(owner, weights(step) * action_values(rows, gamma, values), len(values)).astype(float)
        return values
    if not weights.any():
        return values
    chain = _under_policy(rows, weights)
    if horizon is None:
        return finite_chain_values(chain, gamma) if gamma < 1 else chain_totals(chain)
    return _over_steps(chain, gamma, horizon)


def policy_gains(rows: Rows, weights: Floats) -> Floats:
    """The long-run reward for each step from each state: that of the loop in which the policy ends up, on average."""
    chain = _under_policy(rows, weights)
    owner, (part, looping) = chain.pair_states(), end_components(chain, np.ones(len(chain.reward), bool))
    low, high = loop_gains(chain, part, looping, 1e-4 * default_tolerance(Bellman(chain, 1.0)))
    gain, passing = (low + high) / 2, np.flatnonzero(~looping)
    settled = np.delete(gain, owner[passing])
    if settled.min() == settled.max():
        return np.full(len(gain), settled[0])
    if len(passing):
        onward = chain.select(passing, owner[passing], len(gain))
        gain += finite_chain_values(onward._replace(reward=expectations(onward, gain)), 1.0)
    return gain


def _over_steps(rows: Rows, gamma: float, horizon: int) -> Floats:
    bellman, values = Bellman(rows, gamma), np.zeros(rows.n_states)
    stride = max(1, _CALL_WORK // (bellman.work + bellman.n))
    for step in range(0, horizon, stride):
        values, before = bellman.backed_up(values, min(stride, horizon - step))
        if np.abs(values - before).max() <= 8 * EPSILON * np.abs(values).max():  # the last bits may flicker for ever
            break
    return values


def _under_policy(rows: Rows, weights: Floats) -> Rows:
    """The model with one pair in each state: the policy's mixture of its actions."""
    pairs = np.flatnonzero(weights)
    owner = rows.pair_states()[pairs]
    taken = rows.select(pairs, owner, rows.n_states)
    share, acting = weights[pairs] / np.bincount(owner, weights[pairs])[owner], ~taken.terminal()
    first = np.append(taken.first_pair[:-1][acting], taken.first_pair[-1])
    probability = taken.probability * np.repeat(share, np.diff(taken.first_outcome))
    reward = mean_rewards(first, share, taken.reward)
    action = np.zeros(len(reward), np.uint32)
    return Rows(
        offsets(acting.astype(np.uint32)), action, reward, taken.first_outcome[first], taken.next_state, probability
    )
