"""Answers from books and papers."""

from itertools import islice, product

import numpy as np
import pytest
from scipy.stats import poisson

import bellmark as bm
from bellmark.planning.backups import Bellman
from bellmark.planning.exact import optimal_values, policy_values
from bellmark.planning.textbook import policy_iteration, q_tables, value_iteration

methods = pytest.mark.parametrize("method", ["auto", "value-iteration", "policy-iteration", "q-iteration"])
MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]


def grid(cells, transitions, gamma):
    return bm.MDP.from_function(dict.fromkeys(cells, 1 / len(cells)), MOVES, transitions, gamma=gamma)


def moved(cell, move, cells):
    target = (cell[0] + move[0], cell[1] + move[1])
    return target if target in cells else cell


def four_by_three(step):
    cells = [cell for cell in product(range(3), range(4)) if cell != (1, 1)]

    def transitions(cell, move):
        if cell in ((0, 3), (1, 3)):
            return [(1, None, 1 - 2 * cell[0])]
        slips = ((0.8, move), (0.1, move[::-1]), (0.1, (-move[1], -move[0])))
        return [(probability, moved(cell, way, cells), step) for probability, way in slips]

    return grid(cells, transitions, 1)


def at_random(mdp):
    return policy_values(mdp.rows, 1 / np.diff(mdp.rows.first_pair)[mdp.rows.pair_states()], mdp.gamma)


def forest(gamma):
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    return bm.MDP.from_arrays([wait, cut], [[0, 0], [0, 1], [4, 2]], gamma=gamma)


@methods
def test_four_by_three(method):
    top, middle = [0.81155822, 0.86780822, 0.91780822, 1], [0.76155822, 0.66027397, -1]
    bottom = [0.70530822, 0.65530822, 0.61141553, 0.38792491]
    assert bm.solve(four_by_three(-0.04), method=method).values == pytest.approx(top + middle + bottom, abs=1e-8)


def test_where_the_four_by_three_policy_changes():
    steps = [-1.649708, -1.564259, -0.731139, -0.452625, -0.084989, -0.044833, -0.027357, -0.022145]
    around = [-3, *(step + side for step in steps for side in (-2e-6, 2e-6)), -1e-4]
    policies = [tuple(bm.solve(four_by_three(step)).actions) for step in around]
    assert policies[::2] == policies[1::2]
    assert len(set(policies)) == 9


@methods
def test_five_by_five(method):
    cells, jumps = list(product(range(5), repeat=2)), {(0, 1): (1, (4, 1), 10), (0, 3): (1, (2, 3), 5)}
    mdp = grid(cells, lambda s, a: [jumps.get(s) or (1, moved(s, a, cells), -(moved(s, a, cells) == s))], 0.9)
    assert bm.solve(mdp, method=method).values[:5] == pytest.approx([21.98, 24.42, 21.98, 19.42, 17.48], abs=0.005)
    assert at_random(mdp)[:5] == pytest.approx([3.31, 8.79, 4.43, 5.32, 1.49], abs=0.005)


def test_four_by_four_at_random():
    cells = list(product(range(4), repeat=2))
    mdp = grid(cells, lambda s, a: [(1, s, 0) if s in ((0, 0), (3, 3)) else (1, moved(s, a, cells), -1)], 1)
    assert at_random(mdp)[:4] == pytest.approx([0, -14, -20, -22])


@methods
def test_gambler_does_not_stake_nothing_for_ever(method):
    def transitions(money, stake):
        return [(0.4, money + stake, money + stake == 100), (0.6, money - stake, 0)]

    mdp = bm.MDP.from_function(1, lambda s: range(min(s, 100 - s) + (0 < s < 100)), transitions, gamma=1)
    solution = bm.solve(mdp, method=method)
    assert [solution.values[mdp.index(money)] for money in (25, 50, 75)] == pytest.approx([0.16, 0.4, 0.64])
    assert all(solution.policy(money) for money in range(1, 100))


@methods
def test_jacks_car_rental(method):
    def lot(requests, returns):
        after, rented = np.zeros((21, 21)), np.zeros(21)
        asked, back = np.mgrid[:60, :60]
        chance = poisson.pmf(asked, requests) * poisson.pmf(back, returns)
        for cars in range(21):
            np.add.at(after[cars], np.minimum(np.maximum(cars - asked, 0) + back, 20), chance)
            rented[cars] = (chance * np.minimum(cars, asked)).sum()
        return after, rented

    (after_1, rented_1), (after_2, rented_2) = lot(3, 3), lot(4, 2)
    first, second, move = np.mgrid[:21, :21, -5:6].reshape(3, 441, 11)
    possible, first, second = (
        (move <= first) & (-move <= second),
        (first - move).clip(0, 20),
        (second + move).clip(0, 20),
    )
    P = (after_1[first][..., None] * after_2[second][..., None, :]).reshape(441, 11, 441)
    R = 10 * (rented_1[first] + rented_2[second]) - 2 * abs(move)
    solution = bm.solve(bm.MDP.from_arrays(P, R, gamma=0.9, available=possible), method=method)
    assert solution.values[[0, -1]] == pytest.approx([421.414063, 636.989607], abs=2e-6)


@methods
def test_forest(method):
    assert bm.solve(forest(0.9), method=method).values == pytest.approx([26.244, 29.484, 33.484], abs=1e-6)
    assert bm.solve(forest(0.96), method=method).values == pytest.approx([74.6496, 78.1056, 82.1056], abs=1e-6)


def test_iterates_are_those_worked_on_paper():
    bellman = Bellman(forest(0.9).rows, 0.9)
    sweeps = [iterate.values for iterate in islice(value_iteration(bellman), 3)]
    np.testing.assert_allclose(sweeps, [[0, 0, 0], [0, 1, 4], [0.81, 3.24, 7.24]])
    assert list(islice(q_tables(bellman), 2))[1][1] == pytest.approx([0.81, 0, 3.24, 1, 7.24, 2])
    always_cut, *_, last = policy_iteration(bellman, np.array([1, 3, 5], np.int32))
    assert always_cut.values == pytest.approx([0, 1, 2])
    assert last.policy.tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("name", "options", "limit", "limited", "total", "discounted"),
    [
        ("Taxi-v4", {}, 200, 7.93, 7.93, 6.327464),
        ("Taxi-v4", {"is_rainy": True}, 200, 3.954575, 3.954575, 2.247629),
        ("FrozenLake-v1", {}, 100, 0.744190, 0.823529, 0.542026),
        ("FrozenLake8x8-v1", {}, 200, 0.913220, 1, 0.414640),
        ("CliffWalking-v1", {}, 10**4, -13, -13, -12.247898),
        ("CliffWalking-v1", {"is_slippery": True}, 10**4, -64.709176, -64.709176, -46.352672),
    ],
)
def test_gymnasium(name, options, limit, limited, total, discounted):
    mdp = bm.MDP.from_env(name, **options)
    solution = bm.solve(mdp)
    assert solution.start_value == pytest.approx(total, abs=1e-6)
    assert bm.evaluate(solution.policy, mdp).score == pytest.approx(total, abs=1e-6)
    assert bm.solve(mdp, horizon=limit).start_value == pytest.approx(limited, abs=1e-6)
    assert mdp.at_start(optimal_values(mdp.rows, 1, limit)) == pytest.approx(limited, abs=1e-6)
    assert mdp.at_start(optimal_values(mdp.rows, 0.99)) == pytest.approx(discounted, abs=1e-6)


def test_sepsis(data):
    folder = data / "icu-sepsis"
    mdp = bm.read_model(folder / "model.parquet", gamma=1, start=folder / "start.csv")
    for method in ("auto", "value-iteration", "policy-iteration", "q-iteration"):
        assert bm.solve(mdp, method=method).start_value == pytest.approx(0.8751417, abs=5e-8)
    assert mdp.at_start(at_random(mdp)) == pytest.approx(0.7800709, abs=5e-8)
    assert bm.evaluate(folder / "clinicians.csv", mdp).score == pytest.approx(0.7818449, abs=5e-8)
