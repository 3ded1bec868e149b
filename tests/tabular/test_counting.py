import numpy as np
import pytest

from bellmark.core.experience import Experience
from bellmark.formats.logs import read_log
from bellmark.tabular.counting import count_model
from bellmark.tabular.returns import rewards_to_go


def test_the_lectures_counted_model(cases):
    log = read_log(cases / "logs/lecture-trials.csv")
    rows, visits = count_model(log.experience, len(log.states), len(log.actions))
    pair = rows.first_pair[log.states.index("C")]
    outcomes = slice(*rows.first_outcome[pair : pair + 2])
    chances = dict(zip(rows.next_state[outcomes], rows.probability[outcomes], strict=True))
    assert chances == {log.states.index("D"): 0.75, log.states.index("A"): 0.25}
    assert (visits[pair], rows.reward[pair], rows.n_states) == (4, -1, 6)


def test_a_cut_off_episode_gives_a_return_only_far_from_its_end():
    steps = Experience.empty(32)
    steps.reward[:], steps.terminated[1], steps.truncated[-1] = 1, True, True
    returns = rewards_to_go(steps, 0.5)
    assert returns[:13] == pytest.approx([1.5, 1] + [2] * 11, rel=1e-6)
    assert np.isnan(returns[13:]).all()
    assert np.isnan(rewards_to_go(steps, 1)[2:]).all()
