"""Backward induction, for a fixed number of steps."""

from collections.abc import Callable, Iterator

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.planning.backups import Bellman, action_values
from bellmark.planning.bounds import Answer
from bellmark.planning.improvement import Improver


def backward_induction(operator_at: Callable[[int], Bellman], horizon: int, closing: Floats) -> Iterator[Answer]:
    """V_t = T_t V_{t+1}, from the last step to the first. Only rounding is in the bound.

    Among tied actions a state keeps that of the step after, so a policy does not put off what it must do in the end.
    """
    values, bound, improver = closing, 0.0, None
    for step in reversed(range(horizon)):
        bellman = operator_at(step)
        if improver is None or improver.bellman is not bellman:
            improver, policy = Improver(bellman), bellman.myopic
        current = improver.improve(values, policy)
        values, policy = values + current.residual, current.policy
        bound = bellman.gamma * bound + 2 * current.noise
        yield Answer(values, policy, bound)


def careful_induction(operator_at: Callable[[int], Bellman], horizon: int, closing: Floats) -> Iterator[Answer]:
    """The same, slower, with an error for each state. So a huge penalty blurs only the states that must pay it."""
    values, errors, bellman = closing, np.zeros(len(closing)), None
    for step in reversed(range(horizon)):
        if bellman is not (bellman := operator_at(step)):
            rows, policy, acting = bellman.rows, bellman.myopic, np.flatnonzero(bellman.myopic >= 0)
            first, rounded = rows.first_pair[acting], rows._replace(reward=bellman.rounding * np.abs(rows.reward))
        q = action_values(rows, bellman.gamma, values)
        error = action_values(rounded, bellman.gamma, errors + 2 * bellman.rounding * np.abs(values))
        best, held = np.maximum.reduceat(q, first), policy[acting]
        places = np.where(q < np.repeat(best, np.diff(rows.first_pair)[acting]), len(q), np.arange(len(q)))
        chosen = np.where(best - q[held] > bellman.rounding * np.abs(best), np.minimum.reduceat(places, first), held)
        values, errors, policy = np.zeros(len(values)), np.zeros(len(values)), policy.copy()
        values[acting], policy[acting] = q[chosen], chosen
        errors[acting] = np.maximum(np.maximum.reduceat(q + error, first) - q[chosen], error[chosen])
        yield Answer(values, policy, errors.max())
