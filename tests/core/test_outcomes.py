import numpy as np
import pytest

import bellmark as bm
from bellmark.core.outcomes import Outcomes


@pytest.mark.parametrize("seed", range(10))
def test_outcomes_in_any_order_add_up(seed):
    rng = np.random.default_rng(seed)
    state, action, next_state = rng.integers(5, size=(3, 200))
    weight, reward = rng.integers(9, size=200) + (np.arange(200) % 7 > 0.0), rng.normal(size=200)
    dense, paid = np.zeros((5, 5, 5)), np.zeros((5, 5))
    np.add.at(dense, (state, action, next_state), weight)
    np.add.at(paid, (state, action), weight * reward)

    outcomes = Outcomes(state, action, next_state, weight, reward)
    mdp = bm.MDP.from_outcomes(outcomes, range(5), range(5), gamma=0.9, normalize=True)
    rows, found = mdp.rows, np.zeros_like(dense)
    pair = np.repeat(np.arange(len(rows.action)), np.diff(rows.first_outcome))
    np.add.at(found, (rows.pair_states()[pair], rows.action[pair], rows.next_state), rows.probability)
    totals = dense.sum(axis=2)
    np.testing.assert_allclose(found * totals[:, :, None], dense)
    np.testing.assert_allclose(rows.reward, paid[totals > 0] / totals[totals > 0])
    np.testing.assert_allclose(rows.reward, np.bincount(pair, rows.probability * mdp.outcome_reward))
    assert (rows.probability > 0).all()


def test_a_fair_bet_is_not_made_a_money_pump_by_rounding():
    bet = [(0.1, "in", 3), (0.3, "in", -1), (0.6, "in", 0)]
    assert sum(probability * reward for probability, _, reward in bet) > 0
    assert bm.solve(bm.MDP.from_function("in", ["bet"], lambda *_: bet, gamma=1)).start_value == 0
