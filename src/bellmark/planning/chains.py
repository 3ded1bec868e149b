"""The Markov chain of a policy, as the linear system (I − γ P_π) x = b, and the simple ways to solve it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import hot
from bellmark.core.rows import Indices, Rows
from bellmark.core.threads import in_slices
from bellmark.planning.backups import Pairs
from bellmark.planning.prefetch import AHEAD, prefetch_row

Solver = Callable[[Floats], Floats]

_SLOW_RATE = 0.9  # where sweeps shrink the residual by less, the Krylov solver is quicker


class Chain(NamedTuple):
    """Row i of the system reads leak[i] x[i] + Σ weight (x[i] − x[target]) = b[i].

    No coefficient is a difference, so a chain that takes 10¹² steps to end loses nothing to cancellation.
    """

    first: Indices
    target: Indices
    weight: Floats
    leak: Floats


def chain_of(rows: Rows, gamma: float, pairs: Pairs, rank: Indices | None = None) -> Chain:
    """Row i is that of `pairs[i]`. With `rank`, state s is renumbered `rank[s]`."""
    n = len(pairs)
    first = np.empty(n + 1, np.uint32)
    _lay_out(rows, pairs, first)
    size = int(first[-1])
    chain = Chain(first, np.empty(size, np.uint32), np.empty(size), np.empty(n))
    in_slices(_copy_rows, n, size, rows, gamma, pairs, first[:0] if rank is None else rank, chain)
    return chain


def sweep_until(chain: Chain, values: Floats, residual: Floats, span: float) -> bool:
    """V ← T_π V in place, until the residual's max − min is at most `span`. Gives up, with False, if that is slow."""
    n, spans = len(values), [np.inf] * 5
    buffers, step = np.empty((2, n)), residual
    values += step
    while spans[-1] > span:
        if spans[-1] > _SLOW_RATE**4 * spans[-5]:
            return False
        following = buffers[len(spans) % 2]
        lows, highs = zip(*in_slices(_sweep, n, len(chain.target), chain, step, following, values), strict=True)
        spans.append(max(highs) - min(lows))
        step = following
    return True


def dense_solver(chain: Chain) -> Solver:
    """Elimination without subtraction (Grassmann, Taksar and Heyman, 1985), accurate however slow the chain."""
    n = len(chain.leak)
    matrix = np.zeros((n, n))
    _eliminate(chain, matrix, chain.leak.copy())

    def solve(b: Floats) -> Floats:
        x = b.copy()
        _substitute(matrix, x)
        return x

    return solve


def sparse_solver(chain: Chain) -> Solver:
    """Sparse LU. It gives NaN for a chain that rounding makes singular."""
    import scipy.sparse as sp
    from scipy.sparse.linalg import splu

    n = len(chain.leak)
    moves = sp.csr_array((chain.weight, chain.target, chain.first), shape=(n, n), copy=True)
    try:
        return splu(sp.csc_array(sp.diags_array(chain.leak + moves.sum(axis=1)) - moves)).solve
    except RuntimeError:
        return lambda b: np.full(n, np.nan)


@hot
def _lay_out(rows: Rows, pairs: Pairs, first: Indices) -> None:
    first[0] = 0
    for row in range(len(pairs)):
        size = rows.first_outcome[pairs[row] + 1] - rows.first_outcome[pairs[row]]
        first[row + 1] = first[row] + size * (pairs[row] >= 0)


@hot
def _copy_rows(rows: Rows, gamma: float, pairs: Pairs, rank: Indices, chain: Chain, start: int, stop: int) -> None:
    for row in range(start, stop):
        if row + AHEAD < stop and pairs[row + AHEAD] >= 0:
            prefetch_row(rows, pairs[row + AHEAD])
        chain.leak[row] = 1 - gamma if pairs[row] >= 0 else 1
        outcome = np.uint64(rows.first_outcome[pairs[row]])
        for entry in range(chain.first[row], chain.first[row + 1]):
            successor = rows.next_state[outcome]
            chain.target[entry] = rank[successor] if len(rank) else successor
            chain.weight[entry] = gamma * rows.probability[outcome]
            outcome += np.uint64(1)


@hot
def _sweep(chain: Chain, step: Floats, following: Floats, values: Floats, start: int, stop: int) -> tuple[float, float]:
    """Each sweep changes V by γ P_π times the change of the sweep before."""
    low, high = np.inf, -np.inf
    for row in range(start, stop):
        change = 0.0
        for entry in range(chain.first[row], chain.first[row + 1]):
            change += chain.weight[entry] * step[chain.target[entry]]
        following[row] = change
        values[row] += change
        low, high = min(low, change), max(high, change)
    return low, high


@hot
def _eliminate(chain: Chain, matrix: Floats, leak: Floats) -> None:
    """Leaves the pivots on the diagonal, the multipliers below it, and the remaining weights above it."""
    n = len(leak)
    for i in range(n):
        for entry in range(chain.first[i], chain.first[i + 1]):
            matrix[i, chain.target[entry]] += chain.weight[entry]
        for k in range(i):
            if matrix[i, k] > 0:
                matrix[i, k] = multiplier = matrix[i, k] / matrix[k, k]
                leak[i] += multiplier * leak[k]
                row, pivot_row = matrix[i, k + 1 :], matrix[k, k + 1 :]
                for j in range(len(row)):
                    row[j] += multiplier * pivot_row[j]
        pivot = leak[i]
        for j in range(i + 1, n):
            pivot += matrix[i, j]
        matrix[i, i] = pivot


@hot
def _substitute(matrix: Floats, x: Floats) -> None:
    n = len(x)
    for i in range(n):
        total = x[i]
        for k in range(i):
            total += matrix[i, k] * x[k]
        x[i] = total
    for i in range(n - 1, -1, -1):
        total = x[i]
        for j in range(i + 1, n):
            total += matrix[i, j] * x[j]
        x[i] = total / matrix[i, i]
