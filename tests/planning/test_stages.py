"""Models without loops, against backward induction in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import bellmark as bm
from bellmark.planning import optimum


@pytest.fixture
def used(monkeypatch):
    answers, solve = [], optimum.staged_optimum
    monkeypatch.setattr(optimum, "SMALL", 0)
    monkeypatch.setattr(optimum, "staged_optimum", lambda bellman: answers.append(solve(bellman)) or answers[-1])
    return answers


def staged(seed, n=25):
    """State 0 absorbs. The others move down or stay, with probabilities that floats hold exactly."""
    rng = np.random.default_rng(seed)
    P, R = np.zeros((n, 3, n)), rng.integers(-3, 4, (n, 3)) / 3
    for state in range(1, n):
        for action in range(3):
            np.add.at(P[state, action], [rng.integers(state), *rng.integers(state + 1, size=2)], [0.125, 0.375, 0.5])
    P[0, :, 0], R[0] = 1, 0
    return P, R


def exact(P, R, gamma, actions=None):
    values = [Fraction(0)]
    for s in range(1, len(R)):
        ahead = [sum(Fraction(p) * value for p, value in zip(row, values, strict=False)) for row in P[s]]
        q = [(Fraction(R[s, a]) + gamma * ahead[a]) / (1 - gamma * Fraction(P[s, a, s])) for a in range(3)]
        values.append(max(q) if actions is None else q[actions[s]])
    return values


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize("seed", range(10))
def test_one_pass_is_within_its_bound(seed, gamma, used):
    P, R = staged(seed)
    order = np.random.default_rng(seed).permutation(len(R))
    solution = bm.solve(bm.MDP.from_arrays(P[order][:, :, order], R[order], gamma=gamma))
    values, actions = solution.values[order.argsort()], solution.actions[order.argsort()]
    assert solution.error_bound == used[0].error_bound <= 1e-10
    for truth in (exact(P, R, Fraction(gamma)), exact(P, R, Fraction(gamma), actions)):
        assert max(abs(Fraction(v) - true) for v, true in zip(values, truth, strict=True)) <= solution.error_bound


@pytest.mark.parametrize("target", [5, 24])
def test_a_way_back_or_a_way_to_stay_is_left_to_the_other_methods(target, used):
    P, R = staged(0)
    P[24, 1], P[5, 0], R[5, 0] = np.eye(25)[5], np.eye(25)[target], -1000
    assert np.isfinite(bm.solve(bm.MDP.from_arrays(P, R, gamma=1)).values).all()
    assert used == [None]


def test_a_forbidden_state_does_not_make_the_other_actions_tie(used):
    P, R = staged(0)
    R[24] = -1e30
    solution = bm.solve(bm.MDP.from_arrays(P, R, gamma=1))
    assert exact(P, R, 1, solution.actions)[:24] == pytest.approx(exact(P, R, 1)[:24])
