import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import bellmark as bm
from bellmark.envs.actions import Actions
from bellmark.envs.moves import moves_in

PLANE = spaces.Box(np.array([-1, -2], "f4"), np.array([1, 4], "f4"))


class Dial(gym.Env):
    """It shows 0 or 1, and pays most for a float32 action of ∓0.1."""

    observation_space, action_space = spaces.Discrete(2), spaces.Box(-0.1, 0.1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, 1 - 10 * abs(float(action[0]) - (0.2 * self.shown - 0.1)), True, False, {}


@pytest.mark.parametrize(
    ("space", "wanted", "moves"),
    [
        (PLANE, "grid:2", [(-1, -2), (-1, 4), (1, -2), (1, 4)]),
        (PLANE, "axes", [(0, 0), (-1, 0), (1, 0), (0, -2), (0, 1), (0, 4)]),
        (PLANE, [[0, 0], [1, 4], [0, 0]], [(0, 0), (1, 4)]),
        (spaces.Box(2, 4, (1,)), "axes", [(2,), (3,), (4,)]),
        (spaces.Box(-0.1, 0.1, ()), "grid:5", [(-0.1,), (-0.05,), (0,), (0.05,), (0.1,)]),
        (spaces.Box(0, 2, (1,), int), "grid:9", [(0,), (1,), (2,)]),
        (spaces.Box(-np.inf, np.inf, (1,)), [-3, 3], [(-3,), (3,)]),
    ],
)
def test_moves_are_real_actions(space, wanted, moves):
    actions = Actions(moves_in(space, wanted))
    assert actions.labels == moves
    for position, label in enumerate(actions.labels):
        action = actions[position]
        assert space.contains(np.asarray(action))
        assert {actions.position(form) for form in (action, action.tolist(), label, str(label))} == {position}


@pytest.mark.parametrize(
    ("space", "wanted", "cause"),
    [
        (PLANE, "grid:1", "2 or more levels"),
        (PLANE, 5, "a list of actions"),
        (PLANE, [1, 2, 3], r"of shape \(2,\)"),
        (PLANE, [[0, 5]], "is not in"),
        (PLANE, [[0, np.nan]], "is not in"),
        (PLANE, [], "0 actions"),
        (spaces.Box(0, 2, (1,), int), [0.5], "is not in"),
        (spaces.Box(-1, 1, (20,)), "grid", '"axes"'),
        (spaces.Box(0, np.inf, (1,)), "grid", "no bounds"),
        (spaces.Discrete(3), "grid", "continuous space"),
    ],
)
def test_bad_moves_are_refused(space, wanted, cause):
    with pytest.raises(bm.InputError, match=cause):
        moves_in(space, wanted)


@pytest.mark.parametrize("agent", ["model-based", "q-learning", "dqn"])
def test_a_policy_returns_the_real_action_also_once_saved_and_resumed(agent, tmp_path):
    bm.train(Dial, actions="grid", agent=agent, steps=300, seed=0, out=tmp_path)
    bm.resume(tmp_path, env=Dial, steps=500)
    policy = bm.load(tmp_path).policy
    assert policy(0).dtype == np.float32
    assert policy.batch([0, 1]).ravel().tolist() == pytest.approx([-0.1, 0.1])
    assert bm.evaluate(policy, Dial, episodes=10).score == pytest.approx(1)


def test_a_function_is_graded_on_the_moves_that_are_named():
    grade = bm.evaluate(lambda shown: np.zeros(1, "f4"), Dial, actions="grid", episodes=10)
    assert grade.score == pytest.approx(0, abs=1e-9)
    with pytest.raises(bm.InputError, match="not an action of 3 moves"):
        bm.evaluate(lambda shown: [0.03], Dial, actions="grid")


def test_the_commands_take_moves(command, tmp_path):
    trained = command("train", "Pendulum-v1", "--actions", "[-2, 2]", "--steps", "100", "--out", tmp_path)
    assert trained.code == 0
    graded = command("evaluate", tmp_path, "--on", "Pendulum-v1", "--episodes", "2", "--json")
    assert graded.json["score"] < 0
    assert "3 steps" in command("play", tmp_path, "--steps", "3").out


def test_runs_with_other_moves_are_compared_apart(tmp_path):
    for name, moves in (("a", "grid"), ("b", np.array([[0.0], [0.1]]))):
        bm.train(Dial, actions=moves, steps=100, seed=0, out=tmp_path / name)
    assert bm.load(tmp_path / "b").settings.actions == [[0.0], [0.1]]
    assert len(bm.compare(tmp_path / "a", tmp_path / "b").standings) == 2
