import re
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.worlds.drawing import draw_grid
from bellmark.worlds.grid import Grid
from bellmark.worlds.layout import layout_of
from bellmark.worlds.river import river_swim

BOOK = [
    0.81155822,
    0.86780822,
    0.91780822,
    1,
    0.76155822,
    0.66027397,
    -1,
    0.70530822,
    0.65530822,
    0.61141553,
    0.38792491,
]


def test_the_four_by_three_world_has_the_books_values_as_a_model_and_as_an_environment():
    solution = bm.solve(Grid("4x3").mdp())
    assert solution.values == pytest.approx(BOOK, abs=1e-6)
    assert [solution.policy(state) for state in [(1, 1), (3, 1), (3, 2), (4, 3)]] == ["north", "west", "north", "exit"]
    assert bm.solve(bm.MDP.from_env("bellmark/FourByThree-v0")).values == pytest.approx(BOOK, abs=1e-6)


@pytest.mark.parametrize("threshold", [-1.649708, -0.731139, -0.452625, -0.084989, -0.044833, -0.022145])
def test_its_policy_changes_at_the_known_step_rewards(threshold):
    def policy(shift):
        return bm.solve(Grid("4x3", step_reward=threshold + shift).mdp(), tol=1e-10).actions.tolist()

    assert policy(-1e-3) == policy(-1e-5) != policy(1e-5) == policy(1e-3)


def test_the_lectures_world_by_hand():
    # V(C) = −1 + 0.8·10 + 0.1·(−10) + 0.1·V(E), and V(E) = −1 + 0.8·V(C) + 0.2·V(E).
    c = (6 - 0.125) / 0.9
    grade = bm.evaluate({"A": "exit", "B": "east", "C": "east", "D": "exit", "E": "north"}, Grid("a-to-e").mdp())
    assert grade.states == list("ABCDE") and grade.values == pytest.approx([-10, c - 1.25, c, 10, c - 1.25])
    assert grade.score == pytest.approx(c - 1.25)


def test_the_cliff_equals_gymnasiums():
    ours, theirs = Grid("cliff").env(), gym.make("CliffWalking-v1").unwrapped
    for state in range(37):
        for action in range(4):
            ours.state = state
            _, after, reward, ends = theirs.P[state][action][0]
            assert ours.step(action)[:2] == (37 if ends else after, reward)


def test_floor_can_have_its_own_reward_and_any_floor_is_a_start_where_none_is_marked():
    solution = bm.solve(Grid(". (−3) goal=5", step_reward=-1).mdp())
    assert solution.values == pytest.approx([1, 2, 5])
    assert solution.mdp.states == [(1, 1), (2, 1), "goal"] and solution.start_value == pytest.approx(1.5)


def test_swimming_right_is_best_and_its_mean_reward_follows_from_the_stationary_distribution():
    assert (bm.solve(river_swim(gamma=0.99)).actions == 1).all()
    weights = np.cumprod([1, 0.6 / 0.05, 7, 7, 7, 0.35 / 0.4])  # by detailed balance
    totals = [bm.evaluate([1] * 6, river_swim(gamma=1), horizon=steps).score for steps in (500, 501)]
    assert totals[1] - totals[0] == pytest.approx(0.6 * weights[-1] / weights.sum())


@pytest.mark.parametrize("name", ["Grid-v0", "FourByThree-v0", "AToE-v0", "RiverSwim-v0"])
def test_each_world_passes_gymnasiums_check(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(f"bellmark/{name}").unwrapped)


def test_frames_tell_the_states_apart():
    env, frames = Grid("4x3").env("rgb_array"), set()
    for env.state in range(11):
        frames.add(env.render().tobytes())
    assert len(frames) == 11
    env = gym.make("bellmark/Grid-v0", map="S # \n . +1", render_mode="ansi")
    env.reset()
    env.step(2)
    assert env.render().split() == ["S", "#", "@", "+1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"map": "S . \n . . ."}, "Line 2 of the map has 3 cells"),
        ({"map": "S..+1"}, "spaces between cells"),
        ({"map": "S nan"}, 'Line 1, cell 2 of the map is "nan"'),
        ({"map": "A=S A=+1"}, 'repeats the name "A"'),
        ({"map": "# +1"}, "no floor"),
        ({"map": " "}, "from 1 to"),
        ({"map": "4x4"}, 'Did you mean "4x3"'),
        ({"map": 7}, "not int"),
        ({"slip": 0.8}, "at most 0.5"),
        ({"render_mode": "video"}, "rgb_array"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*render")
def test_a_bad_world_is_refused(arguments, message):
    with pytest.raises(bm.InputError, match=re.escape(message)):
        gym.make("bellmark/Grid-v0", **arguments)


@pytest.mark.parametrize("name", ["bellmark/FourByThree-v0", "FrozenLake-v1", "CliffWalking-v1"])
def test_each_arrow_points_where_its_action_most_often_leads(name):
    env = gym.make(name, **{"FrozenLake-v1": {"is_slippery": False}}.get(name, {}))
    layout, mdp = layout_of(env), bm.MDP.from_env(env)
    state = layout.state[2, 1] if "Lake" in name else layout.state[1, 2]
    for action, move in enumerate(layout.moves):
        outcomes = slice(*mdp.rows.first_outcome[mdp.rows.first_pair[state] + action :][:2])
        after = mdp.rows.next_state[outcomes][mdp.rows.probability[outcomes].argmax()]
        beside = layout.state[tuple(np.argwhere(layout.state == state)[0] + move)]
        assert beside in (after, -1)


def test_a_drawing_shows_every_value_and_arrow():
    grid, axes = Grid("4x3"), Figure().subplots()
    solution = bm.solve(grid.mdp())
    draw_grid(axes, grid.layout, values=solution.values, actions=solution.actions)
    assert {f"{value:.2f}".replace("-", "−") for value in BOOK} <= {text.get_text() for text in axes.texts}
    arrows = axes.collections[-1]
    assert np.sign(arrows.U).tolist() == [1, 1, 1, 0, 0, 0, -1, -1, -1]


def test_a_map_in_other_forms(tmp_path):
    (tmp_path / "map.txt").write_bytes(b"\xef\xbb\xbf.\t#\t+1\r\nS\t.\t(-0.5)\r\n")
    (tmp_path / "map.csv").write_text(";#;1\nS;;(-0.5)\n")
    forms = [tmp_path / "map.txt", str(tmp_path / "map.csv"), [".# +1", "S. (-0.5)"], [[".", "#", 1], ["S.", "(-.5)"]]]
    for form in (*forms, "., #, 1\nS, ., (-0.5)"):
        assert bm.Grid(form).layout.cells == bm.Grid(". # +1\nS . (-0.5)").layout.cells


def test_solve_takes_a_grid_an_environment_and_another_gamma():
    grid = bm.Grid("S . +1")
    assert bm.solve(grid).value((1, 1)) == pytest.approx(1)
    for source in (grid, grid.mdp(), grid.env()):
        assert bm.solve(source, gamma=0.5).start_value == pytest.approx(0.25)
    assert bm.solve("CliffWalking-v1").start_value == pytest.approx(-13)
