"""Long-run average reward.

For any relative values h, the best gain from a state lies between the least and the greatest of T h − h over the
states that it can reach, and the greedy policy earns at least that least one (Odoni, 1969).
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.core.errors import InputError, quoted
from bellmark.core.rows import Rows
from bellmark.planning.auto import auto
from bellmark.planning.backups import Bellman, Pairs, advantages
from bellmark.planning.bounds import Answer
from bellmark.planning.graphs import end_components
from bellmark.planning.optimum import SMALL, default_tolerance

_ROUNDS = 40
_QUICK = 0.01  # the share of the width that a quick round leaves


class Gains(NamedTuple):
    """Bounds on the best gain of each state's part of the model, with the relative values that prove them."""

    low: Floats
    high: Floats
    values: Floats
    policy: Pairs

    @property
    def width(self) -> float:
        return (self.high - self.low).max()


def gains(rows: Rows, part: Ints, aim: float = 0.0) -> Iterator[Gains]:
    """Ever tighter bounds, until rounding stops them. No pair may leave its part, which is named by a state in it.

    Each round solves a barely discounted model whose rewards are the advantages left by the round before. That does
    the work of millions of sweeps, and copes with periodic chains and with policies that split a part in two. In a
    large model no round works for bounds much closer than `aim`.
    """
    values, policy, leak = np.zeros(rows.n_states), None, 1e-7
    owner, width = rows.pair_states(), np.inf
    for _ in range(_ROUNDS):
        advantage, error = advantages(rows, 1.0, values)
        sure, possible = (Bellman(rows._replace(reward=advantage + sign * error), 1.0) for sign in (-1, 1))
        low, high = np.full(rows.n_states, np.inf), np.full(rows.n_states, -np.inf)
        np.minimum.at(low, part, sure.best_reward)
        np.maximum.at(high, part, possible.best_reward)
        yield Gains(low[part], high[part], values, sure.myopic)
        previous, width = width, (high - low)[part].max()
        if width > previous / 4:
            if leak < 1e-13 or width <= 4 * sure.rounding * np.abs(values).max():
                return
            leak /= 100
        shaped = Bellman(rows._replace(reward=advantage - sure.best_reward[part][owner]), 1 - leak)
        enough = max(width * 1e-8, aim / 8 if shaped.work > SMALL else 0)
        for current in auto(shaped, policy, enough):
            if current.high - current.low <= enough:
                break
        values, policy = values + (current.values - current.values[part]), current.policy


def gain_signs(rows: Rows, part: Ints, inside: Bools) -> tuple[Ints, Pairs]:
    """For each state of an end component, the sign of the best gain there, and a pair that earns it.

    The sign is 0 where rounding cannot tell the gain from 0, and for the other states.
    """
    pairs = np.flatnonzero(inside)
    loops = rows.select(pairs, rows.pair_states()[pairs], rows.n_states)
    signs, outside = np.zeros(rows.n_states, np.int64), loops.terminal()
    for bounds in gains(loops, np.where(outside, np.arange(rows.n_states), part)):
        signs[bounds.low > 0], signs[bounds.high < 0] = 1, -1
        if signs[~outside].all():
            break
    return signs, np.where(outside, -1, pairs[bounds.policy]).astype(np.int32)


def average_optimum(rows: Rows, states: Sequence[Hashable], tol: float | None) -> tuple[Answer, float]:
    """Relative values with a bound on the gain's error, and the gain. A terminal state gains 0 for ever."""
    default = default_tolerance(Bellman(rows, 1.0))
    target, terminal = tol or default, rows.terminal()
    rounds = gains(rows, np.full(rows.n_states, terminal.argmax()), target)
    best = next(rounds)
    # Bounds that close prove the gain to be the same everywhere. The graph is searched only if they are slow to.
    best = best if terminal.any() else _tightest(rounds, best, target, pace=_QUICK)
    if best.width > target / 2:
        best_state, worst_state, gap = _widest_gap(rows, target)
        if gap > target / 2:
            if worst_state == len(states) and (found := _never_ending(rows, states, tol)):
                return found
            names = [
                f"state {quoted(states[s])}" if s < len(states) else "an ending" for s in (best_state, worst_state)
            ]
            raise InputError(
                f"The best long-run average is not the same everywhere: {names[0]} and {names[1]} differ in it by "
                f"{gap:.3g} or more.\nSolve the parts one by one, or use a gamma instead."
            )
    best = _tightest(rounds, best, target)
    low, high = best.low[0], best.high[0]
    bound = (high - low) / 2 + np.spacing(max(high, -low))
    if not bound <= (tol or max(default, 1e-6 * abs(low))):
        raise InputError(
            f"float64 can prove the average reward of this model only to within {bound:.1e}. Use a larger tol."
        )
    return Answer(best.values, best.policy, float(bound)), float(low + high) / 2


def _tightest(rounds: Iterator[Gains], best: Gains, tol: float, pace: float = np.inf) -> Gains:
    """It gives up after a round that leaves more than the share `pace` of the width."""
    while best.width > tol / 2 and (bounds := next(rounds, None)):
        slow, best = bounds.width > pace * best.width, bounds if bounds.width < best.width else best
        if slow:
            break
    return best


def loop_gains(rows: Rows, part: Ints, inside: Bools, tol: float) -> tuple[Floats, Floats]:
    """Bounds on the best gain within each state's end component. They are 0 for a state in none."""
    if not len(pairs := np.flatnonzero(inside)):
        return np.zeros(rows.n_states), np.zeros(rows.n_states)
    rounds = gains(rows.select(pairs, rows.pair_states()[pairs], rows.n_states), part, tol)
    return _tightest(rounds, next(rounds), tol)[:2]


def _never_ending(rows: Rows, states: Sequence[Hashable], tol: float | None) -> tuple[Answer, float] | None:
    """The optimum without the pairs that may end the episode, if every state has another. For a positive gain."""
    n, owner = len(states), rows.pair_states()
    kept = np.flatnonzero(np.maximum.reduceat(rows.next_state, rows.first_outcome[:-1]) < n)
    if len(np.unique(owner[kept])) < n:
        return None
    answer, gain = average_optimum(rows.select(kept, owner[kept], n), states, tol)
    return answer._replace(policy=kept[answer.policy].astype(np.int32)), gain


def _widest_gap(rows: Rows, tol: float) -> tuple[int, int, float]:
    """A state in the best end component, one in the worst that cannot be left, and how much more the first gains.

    All states gain the same exactly if those two do.
    """
    part, inside = end_components(rows, np.ones(len(rows.reward), bool))
    if inside.all() and (part == part[0]).all():
        return 0, 0, 0.0
    owner, recurrent = rows.pair_states(), rows.terminal()
    recurrent[owner[inside]] = True
    closed = recurrent & ~np.isin(part, part[owner[~inside]])
    low, high = loop_gains(rows, part, inside, tol / 2)
    best, worst = np.where(recurrent, low, -np.inf).argmax(), np.where(closed, high, np.inf).argmin()
    return int(best), int(worst), low[best] - high[worst]
