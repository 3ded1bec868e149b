import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bellmark as bm
from bellmark.worlds.pacman import planes

NORTH, EAST, SOUTH, WEST = range(4)


def ghost(observation):
    return tuple(np.argwhere(observation[..., planes.GHOSTS] | observation[..., planes.SCARED])[0].tolist())


@pytest.mark.parametrize("ghosts", ["random", "chase"])
def test_gymnasiums_own_check(ghosts):
    check_env(gym.make("bellmark/Pacman-v0", ghosts=ghosts, render_mode="rgb_array").unwrapped)


def test_moves_dots_and_the_win(game):
    env, _ = game("P. .")
    steps = [env.step(action) for action in (NORTH, EAST, EAST, EAST)]
    assert [step[1:3] for step in steps] == [(-1, False), (9, False), (-1, False), (509, True)]
    assert [step[4]["action_mask"].tolist() for step in steps[:2]] == [[0, 1, 0, 0], [0, 1, 0, 1]]
    assert steps[-1][4]["won"] is True
    with pytest.raises(bm.InputError, match="over"):
        env.step(WEST)


@pytest.mark.parametrize("line", [".P G", ".PG"])
def test_caught_on_either_sides_move(game, line):
    _, reward, terminated, _, info = game(line)[0].step(EAST)
    assert (reward, terminated, info["won"]) == (-501, True, False)


def test_a_time_out_is_no_win(game):
    _, _, terminated, truncated, info = game("P .", max_episode_steps=1)[0].step(EAST)
    assert (terminated, truncated, info["won"]) == (False, True, False)


def test_an_eaten_ghost_pays_and_starts_again(game):
    env, _ = game(".Po  G")
    steps = [env.step(EAST) for _ in range(3)]
    assert [step[1] for step in steps] == [-1, -1, 199] and steps[-1][0][1, 6, planes.GHOSTS] == 1


def test_a_capsule_halves_the_speed_for_40_moves(game):
    env, _ = game(".Po%G" + " " * 40)
    seen = [env.step(EAST)[0] for _ in range(44)]
    assert [observation[..., planes.SCARED].max() for observation in seen] == [*range(40, 0, -1), 0, 0, 0, 0]
    assert [ghost(seen[move])[1] - 5 for move in (0, 2, 40, 41, 42)] == [0, 1, 20, 21, 22]


def test_ghosts_never_stop_and_turn_back_only_in_a_dead_end(game):
    env, first = game("P.%G    ", "%%% % %%", "%%%   %%")
    path = [ghost(first), *(ghost(env.step(NORTH)[0]) for _ in range(900))]
    assert all(abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1 for a, b in itertools.pairwise(path))
    triples = list(zip(path, path[1:], path[2:], strict=False))
    assert {turn for before, turn, after in triples if before == after} == {(1, 8)}
    onward = [after == (1, 7) for before, at, after in triples if (before, at) == ((1, 5), (1, 6))]
    assert 0.3 < np.mean(onward) < 0.7


@pytest.mark.parametrize(("ghosts", "share"), [("random", 0.5), ("chase", 0.9)])
def test_how_often_a_ghost_turns_towards_pacman(game, ghosts, share):
    env, _ = game(".P   G  ", ghosts=ghosts)
    towards = [(env.reset(), ghost(env.step(NORTH)[0]))[1] == (1, 5) for _ in range(1000)]
    assert np.mean(towards) == pytest.approx(share, abs=0.05)


def test_observations_stay_in_their_space_and_are_never_overwritten():
    env = gym.make("bellmark/Pacman-v0")
    observation, info = env.reset(seed=1)
    env.action_space.seed(1)
    for _ in range(1000):
        earlier, kept = observation, observation.copy()
        observation, _, terminated, _, info = env.step(env.action_space.sample(info["action_mask"]))
        assert observation in env.observation_space and np.array_equal(earlier, kept)
        if terminated:
            observation, info = env.reset()


def test_bad_arguments(game):
    with pytest.raises(bm.InputError, match='Did you mean "chase"'):
        game("P.", ghosts="chasing")
    with pytest.raises(bm.InputError, match="0, 1, 2 or 3"):
        game("P.")[0].step(4)


def test_the_drawing_shows_pacman_where_he_is(game):
    env, _ = game("P  .", render_mode="rgb_array")
    for column in (1, 2):
        yellow = np.argwhere((env.render() == (0xFF, 0xCF, 0x33)).all(axis=2))
        assert {tuple(cell) for cell in (yellow // 20).tolist()} == {(1, column)}
        env.step(EAST)
