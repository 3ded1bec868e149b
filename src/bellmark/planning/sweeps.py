"""Policy evaluation by sweeps, V ← T_π V, for as long as nothing else would be quicker."""

from itertools import count

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import hot
from bellmark.core.rows import Rows
from bellmark.core.threads import in_slices
from bellmark.planning.backups import Bellman, Pairs, expectation
from bellmark.planning.chains import Chain, PolicyChain
from bellmark.planning.prefetch import AHEAD, prefetch_row

_WINDOW = 4  # sweeps between looks at the progress
_MIXING = 0.9  # a sweep of a chain that mixes shrinks a typical residual by at least this, besides the discount
# What the Krylov solver costs, counted in sweeps. It gains little from ordering the states of a chain that mixes.
_KRYLOV_COST, _KRYLOV_COST_IF_MIXING = 50, 200


class Sweeper:
    """Sweeps a compact copy of the policy's rows, or the model itself where memory is short."""

    def __init__(self, bellman: Bellman) -> None:
        self.bellman = bellman
        self.copy = None if bellman.lean else PolicyChain(bellman.rows, bellman.gamma)
        self.mixes: bool | None = None

    def sweep(self, policy: Pairs, values: Floats, residual: Floats, span: float, final_span: float) -> bool:
        """Updates `values` until the residual's max − min is at most `span`. Gives up, with False, if that is slow."""
        bellman, n = self.bellman, len(values)
        if self.copy:
            self.copy.follow(policy)
            kernel, work, source = _sweep_copy, len(self.copy.chain.target), (self.copy.chain,)
        else:
            kernel, work, source = _sweep_model, bellman.work, (bellman.rows, bellman.gamma, policy)  # type: ignore[assignment]
        buffers, step, before = np.empty((2, n)), residual, np.inf
        values += step
        for sweeps in count():
            following = buffers[sweeps % 2]
            lows, highs = zip(*in_slices(kernel, n, work, *source, step, following, values), strict=True)
            step, left = following, max(highs) - min(lows)
            if not left > span:
                break
            if sweeps % _WINDOW == 0:
                if sweeps and self.mixes is None:
                    self.mixes = _spread(step) < (_MIXING * bellman.gamma) ** (_WINDOW + 1) * _spread(residual)
                goal, budget = (span, _KRYLOV_COST_IF_MIXING) if self.mixes else (final_span, _KRYLOV_COST)
                needs_more = left * min(left / before, 1.0) ** (budget / _WINDOW) > goal
                if needs_more and (not self.mixes or sweeps > budget / 4):
                    return False
                before = left
        return True


def _spread(vector: Floats) -> float:
    """The mean deviation of a sample. Unlike the span, it is not held up by a few sticky states."""
    sample = vector[:: 1 + len(vector) // 1009]
    return float(np.abs(sample - sample.mean()).mean())


@hot
def _sweep_copy(
    chain: Chain, step: Floats, following: Floats, values: Floats, start: int, stop: int
) -> tuple[float, float]:
    """Each sweep changes V by γ P_π times the change of the sweep before."""
    low, high, entry = np.inf, -np.inf, np.uint64(chain.first[start])
    for row in range(start, stop):
        change = 0.0
        while entry < chain.first[row + 1]:  # a tenth quicker on short rows than a range, which gets unrolled
            change += chain.weight[entry] * step[chain.target[entry]]
            entry += np.uint64(1)
        following[row] = change
        values[row] += change
        low, high = min(low, change), max(high, change)
    return low, high


@hot
def _sweep_model(
    rows: Rows, gamma: float, policy: Pairs, step: Floats, following: Floats, values: Floats, start: int, stop: int
) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for state in range(start, stop):
        if state + AHEAD < stop and policy[state + AHEAD] >= 0:
            prefetch_row(rows, policy[state + AHEAD])
        following[state] = change = gamma * expectation(rows, policy[state], step) if policy[state] >= 0 else 0.0
        values[state] += change
        low, high = min(low, change), max(high, change)
    return low, high
