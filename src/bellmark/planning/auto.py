"""The default method: policy iteration that spends on each evaluation only what the model turns out to need.

- Where the chain mixes fast, a few sweeps evaluate a policy up to a constant, which the error bound ignores.
- Once sweeps prove slow, the linear system is solved instead, roughly while the policy still changes a lot.
- Where good news has far to travel, one step a round would not do. A Gauss-Seidel backup, in order back from the
  best states, then carries it across the whole model. A model with a goal gets those from the start, and its values
  rise from below under plain sweeps until the policy has nearly settled.
- Where the states lie along a line, they are eliminated in turn, and each one's action is chosen as it goes.
- Where the edge of a region of one action crawls across a grid, it is moved ahead by an estimate.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Indices
from bellmark.planning.backups import Bellman, Iterate, Pairs
from bellmark.planning.evaluation import Evaluator
from bellmark.planning.fronts import Front
from bellmark.planning.graphs import routes
from bellmark.planning.multigrid import DENSE_STATES
from bellmark.planning.sweeps import Sweeper
from bellmark.planning.textbook import Progress, policy_iteration

_ROUGHEST = 0.2  # the share of the residual that an evaluation may leave; less, as fewer actions change
_PATIENCE = 16  # rounds; policy iteration seldom needs as many unless news is crawling
_NARROW = 40  # transitions a state; with many more, everywhere tends to be a few steps from everywhere
_RISING_SWEEPS = 20


def auto(bellman: Bellman, policy: Pairs | None = None, aim: float = 0.0, toll: float = 0.0) -> Iterator[Iterate]:
    """Iterates until rounding stops them. No evaluation works for a residual far below `aim`.

    At γ = 1, values that overshoot by more than the least `toll` of a step draw the policy to where it barely ends.
    """
    leeway = toll / 4 if bellman.gamma == 1 else np.inf
    return policy_iteration(bellman, policy, _Adaptive(bellman, aim, leeway).evaluate)


class _Adaptive:
    def __init__(self, bellman: Bellman, aim: float, leeway: float) -> None:
        self.bellman, self.aim, self.evaluator = bellman, aim, Evaluator(bellman)
        self.leeway = leeway  # the largest residual that a solve may leave
        self.swept = Sweeper(bellman) if bellman.n > DENSE_STATES else None
        self.front, self.rising, self.choosing = Front(self.evaluator), False, False
        # With many actions, a backup costs far more than an evaluation, so it pays to need fewer.
        self.roughest = min(_ROUGHEST, 2 * bellman.n / len(bellman.rows.reward))
        self.order: Indices | None = None

    @cached_property
    def limits(self) -> tuple[float, float]:
        best, steps = self.bellman.best_reward, 1 / (1 - self.bellman.gamma)
        return best.min() * steps, best.max() * steps

    def evaluate(self, current: Iterate, progress: Progress) -> tuple[Floats, Pairs]:
        rounds, changed, stale = progress
        # Evaluations that are too rough can cycle, so they sharpen while the residual sets no new low.
        sharpness, floor = 0.3 ** max(0, stale - 3), max(self.aim, current.noise) / 2
        if swept := self.swept:
            values = self._sweep(swept, current, sharpness * min(self.roughest, 100 * changed**2), floor)
            if not self.swept and not swept.mixes and not self.evaluator.line:
                current = self._head_for_goal(current, values)
                del values
        if not self.swept and (found := self._along_line(current, rounds)):
            return found
        policy = current.policy
        if not self.swept:
            rough = sharpness * min(self.roughest, max(10 * changed, 3e-4)) * current.size
            values, policy = self._solve(current, progress, max(min(rough, self.leeway), floor))
        if policy is not current.policy:  # a backup now would blur the edge from which the next leap starts
            return values, policy
        if changed and rounds and rounds % _PATIENCE == 0:
            self._order_back_from_best(values)
        # Near the end these backups can hold back the large steps of policy iteration, so they take turns.
        if self.order is not None and (changed > 0.002 or rounds % 2 == 0):
            self.bellman.gauss_seidel(values, self.order)
        return values, policy

    def _solve(self, current: Iterate, progress: Progress, accuracy: float) -> tuple[Floats, Pairs]:
        gamma = self.bellman.gamma
        self.rising &= progress.changed > 2e-4 and progress.rounds < _PATIENCE
        if self.rising and (progress.rounds or gamma < 1):  # at γ = 1 only a solved policy gives a low start
            step, policy = self.evaluator.relax(current.policy, current.residual, _RISING_SWEEPS), current.policy
        else:
            step, policy = self.front.solve(current, progress, accuracy)
        values = np.add(current.values, step, out=step)
        if gamma < 1:  # V* lies in this range, and rough solves can overshoot it further each round
            values.clip(*self.limits, out=values)
        return values, policy

    def _sweep(self, swept: Sweeper, current: Iterate, reduction: float, floor: float) -> Floats:
        gamma, (values, policy, residual, low, high, _) = self.bellman.gamma, current
        if high - low <= 4 * floor and (low > 0 or high < 0):  # only a constant is left, and there is no terminal state
            return values + residual + gamma / (1 - gamma) * (low + high) / 2
        values = values.copy()
        if not swept.sweep(policy, values, residual, max(reduction * (high - low), 3 * floor), 3 * floor):
            self.swept = None
        return values

    def _along_line(self, current: Iterate, rounds: int) -> tuple[Floats, Pairs] | None:
        """Choosing on the way sees only one side of a state, and can undo a broad change. So plain rounds alternate.

        One of those comes first, since a choice is sure to be for the better only from the values of a policy.
        """
        if rounds in (_PATIENCE, 2 * _PATIENCE, 4 * _PATIENCE):  # the more were spent, the more a round may cost
            self.evaluator.search_for_line(4 * rounds)
        values = current.values if self.choosing and rounds > 1 else None
        self.choosing = values is None and self.evaluator.line is not None
        found = self.evaluator.eliminate(current.policy, current.residual, values, current.noise / 2)
        return found and (current.values + found[0], found[1])

    def _head_for_goal(self, current: Iterate, values: Floats) -> Iterate:
        """In a model like a maze, start again, from low values and a policy that heads for the best states."""
        bellman = self.bellman
        if bellman.work > _NARROW * bellman.n or not _has_goal(bellman):
            return current
        towards, self.rising = self._order_back_from_best(values), True
        if bellman.gamma == 1 or current.values.any():  # the policy in hand is known to end, or is no longer myopic
            return current
        pessimistic = np.where(current.policy < 0, 0, min(current.low, 0) / (1 - bellman.gamma))
        return bellman.following(pessimistic, np.where(towards < 0, current.policy, towards))

    def _order_back_from_best(self, values: Floats) -> Pairs:
        rows = self.bellman.rows
        self.order, towards = routes(rows, np.ones(len(rows.reward), bool), values == values.max())
        return towards


def _has_goal(bellman: Bellman) -> bool:
    """Whether some state is terminal, or has only outcomes that return to it."""
    rows = bellman.rows
    if (bellman.myopic < 0).any():
        return True
    first = rows.first_outcome[rows.first_pair]
    staying = np.flatnonzero(np.diff(first) == np.diff(rows.first_pair))  # each of their pairs has one outcome
    return bool(
        ((rows.next_state[first[staying]] == staying) & (rows.next_state[first[staying + 1] - 1] == staying)).any()
    )
