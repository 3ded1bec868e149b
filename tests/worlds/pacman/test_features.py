import gymnasium as gym
import numpy as np
import pytest

import bellmark as bm
from bellmark.worlds.pacman.features import features

NORTH, EAST, SOUTH, WEST = range(4)


def wins(policy, games, **options):
    env, won = gym.make("bellmark/Pacman-v0", **options), 0
    for seed in range(games):
        (observation, info), over = env.reset(seed=seed), False
        while not over:
            observation, _, terminated, truncated, info = env.step(policy(observation, info["action_mask"]))
            over = terminated or truncated
        won += info["won"]
    return won / games


def test_distances_go_round_walls(game):
    _, observation = game("P%.%G", " % %%", "   %%")
    south = features(observation, SOUTH)
    assert south["distance to closest dot"] == 0.05
    assert south["distance to closest ghost"] == 1 and south["risk of being caught"] == 0  # it is walled in


def test_ghosts_nearby(game):
    _, observation = game(".. P G", "%%%%G%")
    east, west = features(observation, EAST), features(observation, WEST)
    assert (east["ghosts nearby"], east["distance to closest ghost"], east["risk of being caught"]) == (0.5, 0.01, 1)
    assert (west["ghosts nearby"], west["distance to closest ghost"]) == (0, 0.03)


def test_a_dead_end_is_seen_as_a_trap_before_it_closes(game):
    _, observation = game("G P..", "%% %%", "   %%", " % %%", "   %%")
    trap, way_out = features(observation, EAST), features(observation, SOUTH)
    # The ghost turns into the dead end at the one junction with chance 1/2. The feature is the risk to the 4th.
    assert trap["risk of being caught"] >= 0.5**4 and trap["distance to closest dot"] == 0.11
    assert way_out["risk of being caught"] < trap["risk of being caught"]


@pytest.mark.parametrize("observation", [np.zeros(3), np.zeros((7, 7, 11)), 0])
def test_another_observation_is_refused(observation):
    with pytest.raises(bm.InputError, match="own observation"):
        features(observation, 0)


def test_fifty_games_are_enough_and_carry_over_to_another_maze():
    run = bm.train("bellmark/Pacman-v0", episodes=50, seed=0)
    assert run.agent == "linear" and run.episodes == 50
    assert run.weights["distance to closest dot"] < 0 < run.weights["eats the last dot"]
    assert wins(run.policy, 100) >= 0.95 and wins(run.policy, 20, layout="large") >= 0.85


def test_a_table_learns_the_tiny_maze():
    run = bm.train("bellmark/Pacman-v0", env_args={"layout": "tiny"}, agent="q-learning", episodes=2000, seed=0)
    assert wins(run.policy, 200, layout="tiny") >= 0.9
