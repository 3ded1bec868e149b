"""`solve`: optimal values and a policy for a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Floats, Ints
from bellmark.core.mdp import MDP
from bellmark.core.policy import FixedPolicy
from bellmark.planning.backups import action_values
from bellmark.planning.exact import iterate

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class SolveSettings:
    gamma: float
    method: str = "auto"
    tol: float | None = None
    horizon: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    mdp: MDP
    settings: SolveSettings
    values: Floats
    actions: Ints
    q: Floats
    error_bound: float
    method: str

    @property
    def start_value(self) -> float | None:
        return self.mdp.at_start(self.values)

    @cached_property
    def policy(self) -> FixedPolicy:
        return FixedPolicy(self.mdp.states, self.mdp.actions, self.actions, complete=True)

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        actions = [None if action < 0 else str(self.mdp.actions[action]) for action in self.actions]
        return pl.DataFrame({"state": map(str, self.mdp.states), "value": self.values, "action": actions})


def solve(mdp: MDP, *, method: str = "auto", tol: float | None = None, horizon: int | None = None) -> Solution:
    rows, n, gamma = mdp.rows, len(mdp.states), mdp.gamma
    values, policy, change = iterate(rows, gamma, horizon)
    q = np.full((n, len(mdp.actions)), -np.inf)
    q[rows.pair_states(), rows.action] = action_values(rows, gamma, values)
    actions = np.where(policy < 0, -1, rows.action[policy].astype(np.int64))
    bound = (change + 1e-15 * np.abs(values).max()) / (1 - gamma) if gamma < 1 else np.inf
    settings = SolveSettings(gamma, method, tol, horizon)
    return Solution(mdp, settings, values[:n], actions[:n], q, bound, "value-iteration")
