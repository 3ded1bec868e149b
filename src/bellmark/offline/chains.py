"""The Markov chain of one policy: its values, its expected visits, and the loops that it never leaves."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import bicgstab, splu

from bellmark.core.arrays import Bools, Floats, Ints

_FACTORED_STATES = 200
_KRYLOV_STEPS = 150


class Chain:
    """Solves with I − γP and its transpose. A row of P adds up to less than 1 where the episode may end."""

    def __init__(self, transitions: sp.csr_array, reward: Floats, gamma: float) -> None:
        self.transitions, self.reward, self.gamma = transitions, reward, gamma
        self._factored = len(reward) <= _FACTORED_STATES

    @cached_property
    def _system(self) -> Any:
        return sp.eye_array(len(self.reward), format="csr") - self.gamma * self.transitions

    @cached_property
    def _factors(self) -> Any:
        return splu(self._system.tocsc())

    def values(self, guess: Floats | None = None) -> Floats:
        """V = r + γ P V."""
        return self._solve(self.reward, guess, transposed=False)

    def visits(self, start: Floats) -> Floats:
        """d = start + γ Pᵀ d, the expected discounted number of visits to each state."""
        return self._solve(start, np.full(len(start), start.mean()), transposed=True).clip(0)

    def _solve(self, right: Floats, guess: Floats | None, *, transposed: bool) -> Floats:
        """Iterating is quick where the chain mixes fast. One that mixes slowly has few links, and so small factors."""
        scale = np.abs(right).max()
        if not scale:
            return np.zeros(len(right))
        if not self._factored:
            system = self._system.T if transposed else self._system
            found = np.zeros(len(right)) if guess is None else guess / scale
            for _ in range(2):  # a fresh start gets past a breakdown
                with np.errstate(all="ignore"):
                    found, _ = bicgstab(system, right / scale, np.nan_to_num(found), rtol=1e-11, maxiter=_KRYLOV_STEPS)
                    if np.abs(system @ found - right / scale).max() <= 1e-9 * max(1, 1e-3 * np.abs(found).max()):
                        return found * scale
            self._factored = True
        return self._factors.solve(right, "T" if transposed else "N")


def closed_loops(transitions: sp.csr_array, ends: Bools) -> Ints:
    """Numbers the sets of states that are never left once entered, with -1 for other states.

    `ends` marks the states from which one step can end the episode. A state with no transitions is in no loop.
    """
    links = transitions > 0
    count, component = connected_components(links, connection="strong")
    source = np.repeat(component, np.diff(links.indptr))
    left = np.zeros(count, bool)
    left[source[source != component[links.indices]]] = True
    left[component[ends | (np.diff(links.indptr) == 0)]] = True
    return np.where(left[component], -1, component)
