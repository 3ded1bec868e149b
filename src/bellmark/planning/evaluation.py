"""Policy evaluation, by the cheapest solver that has not yet proved too slow for the model."""

from itertools import islice

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import hot
from bellmark.core.rows import Indices, Rows
from bellmark.planning.backups import Bellman, Pairs
from bellmark.planning.chains import Chain, PolicyChain, chain_of, dense_solver, sparse_solver
from bellmark.planning.graphs import chosen_pairs, routes
from bellmark.planning.multigrid import DENSE_STATES, Level

_PLAIN_STEPS = 4  # enough where nearly everything flows one way
_MOST_STEPS = 1000


class Evaluator:
    """Solves (I − γ P_π) x = b for one policy after another. At γ = 1 each of them must end."""

    def __init__(self, bellman: Bellman) -> None:
        self.rows, self.gamma, self.n = bellman.rows, bellman.gamma, bellman.n
        self.ordered: _Ordered | None = None
        self.aggregating, self.stalls = False, 0

    def solve(self, policy: Pairs, b: Floats, residual: float) -> Floats:
        """An x that misses no equation by more than `residual`, if rounding allows."""
        if self.n <= DENSE_STATES:
            return dense_solver(chain_of(self.rows, self.gamma, policy))(b)
        scale = max(b.max(), -b.min())  # sums of squares must not overflow
        if not scale > residual:
            return b
        if self.stalls < 2:
            ordered, x = self._ordered(policy, again=self.aggregating), np.zeros(self.n)
            if self._iterate(ordered.level(policy), x, ordered.inward(b, 1 / scale), residual / scale):
                return ordered.outward(x, scale)
            self.stalls += 1
        return sparse_solver(chain_of(self.rows, self.gamma, policy))(b)

    def relax(self, policy: Pairs, b: Floats, sweeps: int) -> Floats:
        """Some Gauss-Seidel sweeps towards x. Unlike an unfinished Krylov method, they never overshoot."""
        ordered = self._ordered(policy, again=True)
        return ordered.outward(ordered.level(policy).relax(ordered.inward(b, 1.0), sweeps), 1.0)

    def _ordered(self, policy: Pairs, *, again: bool) -> "_Ordered":
        if self.ordered is None or (again and np.count_nonzero(policy != self.ordered.made_for) > self.n / 4):
            self.ordered = _Ordered(self.rows, self.gamma, policy)
        return self.ordered

    def _iterate(self, level: Level, x: Floats, left: Floats, residual: float) -> bool:
        """Whether the Krylov method got there in about the time that sparse LU would take."""

        def reached() -> bool:
            return level.largest(left) <= residual

        if not self.aggregating:
            # A first step can leave a small residual in a few much-visited states, and so a large error.
            if any(reached() for _ in islice(level.steps(x, left, aggregate=False), 1, _PLAIN_STEPS)) or reached():
                return True
            self.aggregating = True
        steps = islice(level.steps(x, left, aggregate=True), _steps_worth_taking(level.chain))
        return any(reached() for _ in steps) or reached()


class _Ordered:
    """The system with its states in order of flow, whatever order the user chose.

    Gauss-Seidel is exact where every move leads to an earlier state.
    """

    def __init__(self, rows: Rows, gamma: float, policy: Pairs) -> None:
        order = routes(rows, chosen_pairs(rows, policy), policy < 0, sure=0.999).order
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order), dtype=np.uint32)
        self.made_for, self.follower, self.diagonal = (
            policy,
            PolicyChain(rows, gamma, order, rank),
            np.empty(len(order)),
        )

    def level(self, policy: Pairs) -> Level:
        written = self.follower.follow(policy)
        return Level(self.follower.chain, self.diagonal, written)

    def inward(self, b: Floats, factor: float) -> Floats:
        """A right-hand side for the latest `level`."""
        moved = np.empty(len(b))
        _gather(b, self.follower.order, factor, moved)
        return np.divide(moved, self.diagonal, out=moved)

    def outward(self, x: Floats, factor: float) -> Floats:
        moved = np.empty(len(x))
        _gather(x, self.follower.rank, factor, moved)
        return moved


@hot
def _gather(source: Floats, places: Indices, factor: float, result: Floats) -> None:
    for i in range(len(places)):
        result[i] = factor * source[places[i]]


def _steps_worth_taking(chain: Chain) -> int:
    """LU is cheap where the moves are short in this order, and out of the question where they go anywhere."""
    n = len(chain.leak)
    sample = np.arange(0, n, 1 + n // 1000)
    sample = sample[chain.first[sample] < chain.first[sample + 1]]
    return min(20 + int(2 * np.abs(chain.target[chain.first[sample]] - sample).sum() / (len(sample) + 1)), _MOST_STEPS)
