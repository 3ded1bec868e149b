"""The Markov chain of one policy: its values, its expected visits, and the loops that it never leaves."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from bellmark.core.arrays import Bools, Floats, Ints

_FACTORED_STATES = 200
_KRYLOV_STEPS = 150
_SWEEPS = 8
_SHORT_ROW = 8  # outcomes


class Chain:
    """P = mixer @ moves + side, which is multiplied out only if need be.

    `mixer` holds π(a | s), and `moves` P̂(s′ | s, a). A row of P adds up to less than 1 where the episode may end.
    """

    def __init__(
        self,
        mixer: sp.csr_array,
        moves: sp.csr_array,
        side: sp.csr_array,
        reward: Floats,
        gamma: float,
        rough: bool = False,
    ) -> None:
        self.mixer, self.moves, self.side, self.reward, self.gamma = mixer, moves, side, reward, gamma
        self._tolerance = 1e-5 if rough else 1e-8
        self._factored = len(reward) <= _FACTORED_STATES

    def values(self, guess: Floats | None = None) -> Floats:
        """V = r + γ P V. From a guess it is part of an iteration, and needs fewer digits."""
        return self._solve(self.reward, guess, 1e-11 if guess is None else self._tolerance, transposed=False)

    def visits(self, start: Floats) -> Floats:
        """d = start + γ Pᵀ d, the expected discounted number of visits to each state."""
        return self._solve(start, np.full(len(start), start.mean()), self._tolerance, transposed=True).clip(0)

    @cached_property
    def _product(self) -> Any:
        return self.mixer @ self.moves

    @cached_property
    def _factors(self) -> Any:
        return splu((sp.eye_array(len(self.reward)) - self.gamma * (self._product + self.side)).tocsc())

    def _system(self, transposed: bool) -> Callable[[Floats], Floats]:
        """I − γ P, or its transpose. Many short rows are slow to pass over, so then P is multiplied out."""
        short = self.moves.nnz < _SHORT_ROW * self.moves.shape[0]
        factors = [self._product] if short else [self.moves, self.mixer]
        factors = [factor.T for factor in reversed(factors)] if transposed else factors
        side = self.side.T if transposed else self.side
        return lambda x: x - self.gamma * (reduce(lambda y, factor: factor @ y, factors, x) + side @ x)

    def _solve(self, right: Floats, guess: Floats | None, tolerance: float, *, transposed: bool) -> Floats:
        """Iterating is quick where the chain mixes fast. One that mixes slowly has few links, and so small factors."""
        scale = np.abs(right).max()
        if not scale:
            return np.zeros(len(right))
        if not self._factored:
            times = self._system(transposed)
            system = LinearOperator(self.side.shape, times, dtype=float)
            found = np.zeros(len(right)) if guess is None else guess / scale
            for _ in range(2):  # a fresh start gets past a breakdown
                with np.errstate(all="ignore"):
                    found, _ = bicgstab(
                        system, right / scale, np.nan_to_num(found), rtol=tolerance, maxiter=_KRYLOV_STEPS
                    )
                    allowed = 10 * tolerance * np.linalg.norm(right / scale) + 1e-13 * np.linalg.norm(found)
                    if np.linalg.norm(times(found) - right / scale) <= allowed:
                        return found * scale
            self._factored = True
        return self._factors.solve(right, "T" if transposed else "N")


def closed_loops(mixer: sp.csr_array, moves: sp.csr_array, ends: Bools) -> Ints:
    """Numbers the sets of states that are never left once entered, with -1 for other states.

    `ends` marks the states from which one step can end the episode, or in which there is no step to take.
    """
    for _ in range(_SWEEPS):  # usually an ending is near, which is far quicker to see than the components
        if ends.all():
            return np.full(len(ends), -1)
        ends = ends | (mixer @ (moves @ ends.astype(float)) > 0)
    links = (sp.diags_array(1.0 * ~ends) @ mixer @ moves).tocsr() > 0
    count, component = connected_components(links, connection="strong")
    source = np.repeat(component, np.diff(links.indptr))
    left = np.zeros(count, bool)
    left[source[source != component[links.indices]]] = True
    left[component[ends]] = True
    return np.where(left[component], -1, component)
