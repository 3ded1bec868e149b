import gymnasium as gym
import pytest

import bellmark as bm


@pytest.mark.parametrize("agent", ["q-learning", "linear", "dqn"])
@pytest.mark.parametrize("copies", [3, 8])  # with as many copies as members, a misreading would raise nothing
def test_a_vector_environments_tuple_is_a_batch_of_observations(agent, copies):
    policy = bm.train("Blackjack-v1", agent=agent, steps=300, seed=0).policy
    batch, _ = gym.make_vec("Blackjack-v1", copies).reset(seed=0)
    assert policy.batch(batch).tolist() == [policy(hand) for hand in zip(*batch, strict=True)]
