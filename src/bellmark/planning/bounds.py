"""Proofs of how far values are from the optimal ones, with rounding counted."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import EPSILON, Rows
from bellmark.planning.auto import auto
from bellmark.planning.backups import Bellman, Iterate, Pairs, advantages

_ATTEMPTS = 10


class Answer(NamedTuple):
    """Both the optimal values and those of `policy` lie within `error_bound` of `values`, in every state."""

    values: Floats
    policy: Pairs
    error_bound: float


def span_bound(current: Iterate, gamma: float) -> tuple[float, float]:
    """A constant c and a bound on |T V + c − V*|, for γ < 1.

    T V + γ low / (1 − γ) ≤ V^π ≤ V* ≤ T V + γ high / (1 − γ) (MacQueen, 1966; Puterman, 1994, section 6.6.3).
    Where that allows c = 0 it is taken, so that values which are already exact stay so.
    """
    low, high = current.low, current.high
    middle = 0.0 if low <= 0 <= high else (low + high) / 2
    spread = max(high - middle, middle - low)
    return gamma * middle / (1 - gamma), (gamma * spread + 2 * current.noise) / (1 - gamma)


def span_answer(current: Iterate, gamma: float) -> Answer:
    shift, bound = span_bound(current, gamma)
    return Answer(current.values + current.residual + shift, current.policy, bound)


def enclosed(rows: Rows, gamma: float, answer: Answer, tol: float) -> Answer:
    """A proven answer near the given one, within `tol` if float64 allows. At γ = 1 the given policy must end.

    V* − V is the optimal value of the same model with the advantages as its rewards (Ng, Harada and Russell, 1999).
    That is tiny, so rounding spares it. Solve for it twice, with each reward moved up and then down by its rounding
    error and a slack. Once the residuals are within the slack, the first solution W⁺ has V + W⁺ ≥ T (V + W⁺) and
    lies above V*, and the second has V + W⁻ ≤ T_π (V + W⁻) and lies below V^π.

    The gap is about twice the slack for each step that an episode lasts. The slack of W⁻ is a cost on each step, so
    its policy is the quickest of those that tie.
    """
    values, policy, best = answer.values, answer.policy, answer._replace(error_bound=np.inf)
    slack = tol * (1 - gamma) / 4 if gamma < 1 else max(tol * 1e-6, 256 * EPSILON * np.abs(values).max())
    for _ in range(_ATTEMPTS):
        advantage, error = advantages(rows, gamma, values)
        error += slack * (1 + 4 * EPSILON)
        lower = _solve_within(rows._replace(reward=advantage - error), gamma, policy, slack)
        upper = _solve_within(rows._replace(reward=advantage + error), gamma, policy, slack)
        noise = max(lower.noise, upper.noise)
        if max(upper.high, -lower.low) + noise <= slack:
            policy, middle = lower.policy, values + (upper.values + lower.values) / 2
            gap = (upper.values - lower.values).max() / 2
            bound = gap + 2 * EPSILON * (np.abs(middle).max() + np.abs(upper.values).max() + np.abs(lower.values).max())
            previous, best = best.error_bound, min(best, Answer(middle, policy, bound), key=lambda a: a.error_bound)
            if bound <= tol or bound > previous / 2:
                break
            values, slack = middle, max(slack * min(tol / bound, 1) / 8, slack * 1e-6)
        elif upper.size > 8 * noise or upper.values.max() > 1e9 * np.abs(lower.values).max() > 0:
            slack *= 1e-4  # it has made some loop gain, or some very slow policy pay
        elif np.isfinite(lower.values).all():
            values, slack = values + lower.values, max(slack, 8 * noise)
        else:
            break
    return best


def _solve_within(rows: Rows, gamma: float, policy: Pairs, slack: float) -> Iterate:
    """An iterate whose residual is well within `slack`, or the last there is. Of tied actions it takes the first."""
    bellman = Bellman(rows, gamma)
    for current in auto(bellman, policy, slack / 4):
        if current.size <= slack / 4:
            break
    return bellman.backup(current.values, slack / 4)
