"""Greedy backups that skip every action which cannot be the best (after Hastings, 1976)."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import hot
from bellmark.core.rows import EPSILON, Indices, Rows
from bellmark.core.threads import in_slices
from bellmark.planning.afterstates import afterstates
from bellmark.planning.backups import Bellman, Iterate, Pairs, action_value
from bellmark.planning.prefetch import AHEAD, prefetch_row

_BLOCK = 4096  # pairs; their list stays in the first-level cache


class _Ceilings(NamedTuple):
    """Two upper bounds on Q(p) that need no look at its row: `of_pair[p] + drift`, and R(p) + `top`."""

    of_pair: Floats  # Q when it was last computed, less the drift then
    drift: float  # when V rises by at most d, no Q rises by more than γ d; this adds up those rises
    top: float  # γ max V


class Improver:
    """Remembers enough of each backup to skip most of the next."""

    def __init__(self, bellman: Bellman) -> None:
        self.bellman, self.seen, self.size = bellman, np.zeros(bellman.n), 0.0
        self.ceilings = _Ceilings(bellman.rows.reward.copy(), 0.0, 0.0)
        self.shared = afterstates(bellman.rows)
        self.room = _BLOCK + int(np.diff(bellman.rows.first_pair).max())

    def improve(self, values: Floats, policy: Pairs) -> Iterate:
        """A state keeps its action in `policy` unless another is better by more than rounding."""
        bellman, policy, residual = self.bellman, policy.copy(), np.empty(len(values))
        (rise, highest, size), before = _catch_up(self.seen, values), self.size
        gamma, (of_pair, drift, _) = bellman.gamma, self.ceilings
        noise, margin, self.size = bellman.rounding * max(size, before), bellman.rounding * size / 2, size
        drift += gamma * rise + 4 * noise + 4 * EPSILON * abs(drift)
        self.ceilings = _Ceilings(of_pair, drift, gamma * highest + 2 * noise)

        rows, known = (self.shared.rows, self.shared.extended(values)) if self.shared else (bellman.rows, values)

        def improve(start: int, stop: int) -> tuple[float, ...]:
            rivals = np.empty((self.room, 2), np.uint32)
            return _improve(rows, gamma, known, margin, self.ceilings, rivals, policy, residual, start, stop)

        return bellman.iterate(values, policy, residual, in_slices(improve, bellman.n, len(rows.next_state)))


@hot
def _catch_up(seen: Floats, values: Floats) -> tuple[float, float, float]:
    """Copies `values` to `seen`. Returns the greatest rise, the greatest value, and the largest magnitude."""
    rise, highest, size = -np.inf, -np.inf, 0.0
    for state in range(len(values)):
        rise, highest = max(rise, values[state] - seen[state]), max(highest, values[state])
        size = max(size, abs(values[state]))
        seen[state] = values[state]
    return rise, highest, size


@hot
def _improve(
    rows: Rows,
    gamma: float,
    values: Floats,
    margin: float,
    ceilings: _Ceilings,
    rivals: Indices,
    policy: Pairs,
    residual: Floats,
    start: int,
    stop: int,
) -> tuple[float, ...]:
    """A block of states at a time: value each incumbent and list its rivals, then value those.

    With the list, each row can be fetched before its turn, and no branch hangs on a ceiling.
    """
    high, state = -np.inf, start
    while state < stop:
        count, first = 0, rows.first_pair[state]
        while state < stop and rows.first_pair[state] < first + _BLOCK:
            if state + AHEAD < stop and policy[state + AHEAD] >= 0:
                prefetch_row(rows, policy[state + AHEAD])
            incumbent, q = policy[state], 0.0
            if incumbent >= 0:
                q = action_value(rows, incumbent, gamma, values)
                ceilings.of_pair[incumbent] = q - ceilings.drift
            for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
                ceiling = min(ceilings.of_pair[pair] + ceilings.drift, rows.reward[pair] + ceilings.top)
                rivals[np.uint64(count), 0], rivals[np.uint64(count), 1] = pair, state
                count += (ceiling > q) & (pair != incumbent)
            residual[state] = q - values[state]
            high = max(high, residual[state])
            state += 1
        for place in range(count):
            if place + AHEAD < count:
                prefetch_row(rows, rivals[place + AHEAD, 0])
            rival, owner = rivals[place, 0], rivals[place, 1]
            q = action_value(rows, rival, gamma, values)
            ceilings.of_pair[rival], advantage = q - ceilings.drift, q - values[owner]
            high = max(high, advantage)
            if advantage > residual[owner] + margin:
                policy[owner], residual[owner] = rival, advantage
    low, size = np.inf, 0.0
    for state in range(start, stop):
        low, size = min(low, residual[state]), max(size, abs(values[state]))
    return low, high, size
