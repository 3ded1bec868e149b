import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bellmark as bm

mujoco = pytest.importorskip("mujoco")

from bellmark.applications.drone import Drone  # noqa: E402
from bellmark.applications.drone_body import Quadrotor  # noqa: E402
from bellmark.applications.drone_course import CIRCUIT, crossing, read_course, turned  # noqa: E402

LEVEL, FORWARDS, BACKWARDS, LEFT, RIGHT, UP, DOWN = range(7)
SQUARE = [(0, 0, 2), (8, 0, 2), (8, 8, 2), (0, 8, 2)]


def aloft(height=50.0):
    gates = read_course(SQUARE)
    body = Quadrotor(gates)
    body.place(np.array([-20, -20, height]), gates)
    return body


def open_loop(body, thrusts, ticks):
    body.data.ctrl[:] = thrusts
    body.data.act[:] = np.minimum(thrusts, 7)
    mujoco.mj_step(body.model, body.data, ticks)
    return body.data.qvel


def pilot(observation):
    """Steer for a point on the gate's axis, and go forwards only as that axis comes near."""
    beyond, left, above = observation[:3]
    off = math.hypot(left, above)
    wanted = [np.clip(2 - beyond - min(3 * off, 4), -1, 3), np.clip(-1.5 * left, -3, 3), np.clip(-2 * above, -1.5, 1.5)]
    error = wanted - observation[3:6] - [*observation[6:8], 0]
    axis = int(np.abs(error).argmax())
    return LEVEL if abs(error[axis]) < 0.3 else 1 + 2 * axis + int(error[axis] < 0)


def race(env, policy, seed):
    observation, _ = env.reset(seed=seed)
    rewards = []
    while True:
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        rewards.append(reward)
        if terminated or truncated:
            return rewards, info


def throw(env, gate, offset, speed):
    """Let the drone coast from a point that is given in the gate's axes, along the gate's heading."""
    x, y, z, heading = env.gates[gate]
    env.body.data.qpos[:3] = env.trail[-1] = np.add((x, y, z), (*turned(*offset[:2], heading), offset[2])).tolist()
    env.body.data.qvel[:2] = turned(speed, 0, heading)
    for _ in range(5):
        *_, terminated, _, info = env.step(LEVEL)
        if terminated:
            break
    return info["figures"]["gates passed"], info["failure"], terminated


def test_it_hovers_on_a_quarter_of_its_weight_from_each_rotor():
    body = aloft()
    assert not body.fly((0.0, 0.0, 1.0, 0.0), 500)
    assert body.data.qpos[:3] == pytest.approx([-20, -20, 50])
    assert body.data.ctrl == pytest.approx([0.75 * 9.81 / 4] * 4)


def test_it_falls_as_a_body_with_quadratic_drag_does():
    # Air meets the box of the same inertia, whose top has the area 6 I / m. Then v = v∞ tanh(g t / v∞).
    terminal = math.sqrt(0.75 * 9.81 / (0.5 * 1.2 * 6 * 0.0045 / 0.75))
    for seconds in (0.1, 1, 3):
        speed = -open_loop(aloft(), 0, round(100 * seconds))[2]
        assert speed == pytest.approx(terminal * math.tanh(9.81 * seconds / terminal), rel=0.005)


def test_thrust_is_limited():
    assert open_loop(aloft(), 100, 1)[2] == pytest.approx((4 * 7 / 0.75 - 9.81) * 0.01)


@pytest.mark.parametrize(
    ("thrusts", "accelerations"),
    [
        ([1, 1, 0, 0], [2 * 0.08 / 0.0025, 0, 0]),
        ([0, 1, 1, 0], [0, 2 * 0.08 / 0.0025, 0]),
        ([1, 0, 1, 0], [0, 0, 2 * 0.016 / 0.0045]),
    ],
)
def test_unequal_thrusts_turn_it_by_torque_over_inertia(thrusts, accelerations):
    assert open_loop(aloft(), thrusts, 1)[3:] / 0.01 == pytest.approx(accelerations, abs=1e-9)


def test_a_lean_accelerates_it_by_g_tan_and_level_flight_does_not_brake():
    body, tilt = aloft(), math.radians(20)
    lean = (0.0, math.sin(tilt), math.cos(tilt), 0.0)
    body.fly(lean, 40)
    before = body.data.qvel[1]
    body.fly(lean, 20)
    assert (body.data.qvel[1] - before) / 0.2 == pytest.approx(9.81 * math.tan(tilt), rel=0.03)
    assert body.data.qpos[2] == pytest.approx(50, abs=0.05)
    before = body.data.qvel[1]
    body.fly((0.0, 0.0, 1.0, 0.0), 100)
    assert body.data.qvel[1] > before


def test_the_controller_recovers_from_any_sequence_of_setpoints():
    body, rng = aloft(), np.random.default_rng(0)
    for angle, climb in rng.uniform((0, -2), (2 * math.pi, 2), (100, 2)).tolist():
        body.fly((*turned(0.6, 0, angle), 0.8, climb), 10)
    body.fly((0.0, 0.0, 1.0, 1.0), 300)
    assert body.data.qpos[3:] == pytest.approx([1, 0, 0, 0], abs=0.01)
    assert body.data.qvel[2] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("action", range(1, 7))
def test_an_action_moves_it_along_its_own_axis_of_the_observation(action):
    env = Drone()
    env.reset(seed=action)
    for _ in range(4):
        observation, *_ = env.step(action)
    direction = np.eye(3)[(action - 1) // 2] * (1 if action % 2 else -1)
    assert observation[3:6] / np.linalg.norm(observation[3:6]) == pytest.approx(direction, abs=0.05)
    assert observation[6:8] == pytest.approx(math.sin(math.radians(35)) * direction[:2], abs=0.03)


@pytest.mark.parametrize(
    ("gate", "offset", "speed", "outcome"),
    [
        (0, (-1, 0, 0), 4, (1, "", False)),
        (0, (-1, 0.75, -0.75), 4, (1, "", False)),
        (0, (-1, 0.9, 0), 4, (0, "crashed", True)),
        (0, (-1, -1.06, 0), 20, (0, "crashed", True)),
        (0, (-1, 0, 1.06), 20, (0, "crashed", True)),
        (0, (-1, 1.5, 0), 4, (0, "missed a gate", True)),
        (0, (-1, 0, 1.5), 4, (0, "missed a gate", True)),
        (0, (1, 0, 0), -4, (0, "", False)),
        (1, (-1, 0, 0), 4, (0, "", False)),
        (1, (-1, 1.06, 0), 4, (0, "crashed", True)),
    ],
)
def test_a_gate_counts_only_through_its_opening_forwards_and_in_turn(gate, offset, speed, outcome):
    env = Drone(SQUARE)
    env.reset(seed=0)
    assert throw(env, gate, offset, speed) == outcome


def test_a_slanted_path_is_judged_where_it_meets_the_gate():
    north = (0, 0, 2, math.pi / 2)
    assert crossing(north, (-1.5, -1, 2), (4.5, 3, 2)) == (pytest.approx(0.25), True)
    assert crossing(north, (0, -3, 2), (2, 1, 2)) == (pytest.approx(0.75), False)


@pytest.mark.parametrize(("action", "failure"), [(DOWN, "crashed"), (UP, "left the hall")])
def test_the_floor_and_the_roof_end_the_race(action, failure):
    rewards, info = race(Drone(), lambda _: action, 0)
    assert info == {"is_success": False, "figures": {"gates passed": 0}, "failure": failure}
    assert rewards[-1] < -9


@pytest.mark.parametrize("course", [CIRCUIT, np.array(SQUARE), [(0, 0, 2, 90), (6, 0, 3, 270)]])
def test_a_scripted_pilot_finishes(course):
    env = gym.make("bellmark/Drone-v0", course=course)
    for seed in range(3):
        rewards, info = race(env, pilot, seed)
        assert info["is_success"] and info["figures"]["gates passed"] == len(course)
        assert len(rewards) - 1 < 10 * info["figures"]["lap seconds"] <= len(rewards)


def test_no_single_action_gets_far():
    env = gym.make("bellmark/Drone-v0")
    assert (
        max(race(env, lambda _, a=a: a, seed)[1]["figures"]["gates passed"] for a in range(7) for seed in range(3)) < 3
    )


def test_a_detour_earns_nothing_and_costs_its_time():
    env = Drone()
    straight, _ = race(env, pilot, 0)
    detour = [UP] * 10 + [LEVEL] * 20 + [DOWN] * 10
    winding, info = race(env, lambda observation: detour.pop(0) if detour else pilot(observation), 0)
    assert info["is_success"] and len(winding) > len(straight)
    assert sum(straight) - sum(winding) == pytest.approx(0.2 * (len(winding) - len(straight)))


def test_a_seed_fixes_the_race_whatever_came_before():
    used = Drone(render_mode="rgb_array")
    other, _ = race(used, lambda _: DOWN, 1)
    used.render()
    assert race(used, pilot, 2) == race(Drone(), pilot, 2)
    assert race(used, lambda _: DOWN, 3)[0] != other


@pytest.mark.filterwarnings("error")
def test_gymnasium_accepts_it():
    check_env(gym.make("bellmark/Drone-v0", render_mode="rgb_array").unwrapped)


def test_a_frame_shows_the_next_gate_in_yellow():
    env = Drone(SQUARE, render_mode="rgb_array")
    env.reset(seed=0)
    throw(env, 0, (-4, 0, 0), 4)
    rows, columns = np.nonzero((env.render()[:, :310] == (0xFF, 0xCF, 0x33)).all(axis=2))
    assert len(rows) > 500 and np.ptp(columns) > 70


@pytest.mark.parametrize(
    ("course", "message"),
    [
        ("oval", "must be a list of gates"),
        (SQUARE[:1], "2 to 50 gates, not 1"),
        ([*SQUARE, (4, 4)], "Gate 5 of the course must be"),
        ([*SQUARE, (4, "a", 2)], "y of gate 5"),
        ([*SQUARE, (4, 4, 0)], "z of gate 5 .* at least 1.5"),
        ([*SQUARE, (4, 4, 2, math.nan)], "heading of gate 5"),
        ([*SQUARE, SQUARE[0]], "Gates 1 and 5 .* 0 m apart"),
        (SQUARE[:2], "straight back at gate 1"),
    ],
)
def test_a_bad_course_is_refused(course, message):
    with pytest.raises(bm.InputError, match=message):
        Drone(course)


def test_a_bad_action_or_a_step_after_the_end_is_refused():
    env = Drone()
    race(env, lambda _: DOWN, 0)
    with pytest.raises(bm.InputError, match="reset"):
        env.step(LEVEL)
    env.reset()
    with pytest.raises(bm.InputError, match="from 0 to 6"):
        env.step(-1)


def test_a_short_training_passes_more_gates_than_random_play():
    pytest.importorskip("torch")
    run = bm.train("bellmark/Drone-v0", steps=60_000, updates_per_step=1 / 16, seed=0)
    env, rng = gym.make("bellmark/Drone-v0"), np.random.default_rng(0)
    learned, random = (
        np.mean([race(env, policy, seed)[1]["figures"]["gates passed"] for seed in range(20)])
        for policy in (run.policy, lambda _: rng.integers(7))
    )
    assert learned > random + 0.5
