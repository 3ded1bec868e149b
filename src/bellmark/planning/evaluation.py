"""Policy evaluation, by the cheapest solver that has not yet proved too slow for the model."""

from itertools import islice

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Indices
from bellmark.planning.backups import Bellman, Pairs
from bellmark.planning.chains import Chain, chain_of, dense_solver, sparse_solver
from bellmark.planning.graphs import chosen_pairs, routes
from bellmark.planning.multigrid import DENSE_STATES, Level

_PLAIN_STEPS = 4  # enough where nearly everything flows one way
_MOST_STEPS = 1000


class Evaluator:
    """Solves (I − γ P_π) x = b for one policy after another. At γ = 1 each of them must end."""

    def __init__(self, bellman: Bellman) -> None:
        self.rows, self.gamma, self.n = bellman.rows, bellman.gamma, bellman.n
        self.ordered_for: Pairs | None = None
        self.order: Indices = np.empty(0, np.uint32)
        self.rank = self.order
        self.aggregating, self.stalls = False, 0

    def solve(self, policy: Pairs, b: Floats, residual: float) -> Floats:
        """An x that misses no equation by more than `residual`, if rounding allows."""
        if self.n <= DENSE_STATES:
            return dense_solver(chain_of(self.rows, self.gamma, policy))(b)
        scale = max(b.max(), -b.min())  # sums of squares must not overflow
        if not scale > residual:
            return b
        if self.stalls < 2:
            level, x = self._level(policy, reorder=self.aggregating), np.zeros(self.n)
            if self._iterate(level, x, b.take(self.order) / (scale * level.diagonal), residual / scale):
                return scale * x.take(self.rank)
            self.stalls += 1
        return sparse_solver(chain_of(self.rows, self.gamma, policy))(b)

    def relax(self, policy: Pairs, b: Floats, sweeps: int) -> Floats:
        """Some Gauss-Seidel sweeps towards x. Unlike an unfinished Krylov method, they never overshoot."""
        level = self._level(policy, reorder=True)
        return level.relax(b.take(self.order) / level.diagonal, sweeps).take(self.rank)

    def _level(self, policy: Pairs, *, reorder: bool) -> Level:
        if self.ordered_for is None or (reorder and np.mean(policy != self.ordered_for) > 0.25):
            self._order_by_flow(policy)
        return Level(chain_of(self.rows, self.gamma, policy.take(self.order), self.rank))

    def _order_by_flow(self, policy: Pairs) -> None:
        """Gauss-Seidel is exact where every move leads to an earlier state, whatever order the user chose."""
        self.order = routes(self.rows, chosen_pairs(self.rows, policy), policy < 0, sure=0.999).order
        self.ordered_for, self.rank = policy, np.empty_like(self.order)
        self.rank[self.order] = np.arange(self.n, dtype=np.uint32)

    def _iterate(self, level: Level, x: Floats, left: Floats, residual: float) -> bool:
        """Whether the Krylov method got there in about the time that sparse LU would take."""

        def reached() -> bool:
            missed = left * level.diagonal
            return bool(max(missed.max(), -missed.min()) <= residual)

        if not self.aggregating:
            # A first step can leave a small residual in a few much-visited states, and so a large error.
            if any(reached() for _ in islice(level.steps(x, left, aggregate=False), 1, _PLAIN_STEPS)) or reached():
                return True
            self.aggregating = True
        steps = islice(level.steps(x, left, aggregate=True), _steps_worth_taking(level.chain))
        return any(reached() for _ in steps) or reached()


def _steps_worth_taking(chain: Chain) -> int:
    """LU is cheap where the moves are short in this order, and out of the question where they go anywhere."""
    n = len(chain.leak)
    sample = np.arange(0, n, 1 + n // 1000)
    sample = sample[chain.first[sample] < chain.first[sample + 1]]
    return min(20 + int(2 * np.abs(chain.target[chain.first[sample]] - sample).sum() / (len(sample) + 1)), _MOST_STEPS)
