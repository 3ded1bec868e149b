"""Backward induction, for a fixed number of steps."""

from collections.abc import Callable, Iterator

from bellmark.core.arrays import Floats
from bellmark.planning.backups import Bellman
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
