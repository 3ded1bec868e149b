"""Learning"""

from collections import Counter, defaultdict
from functools import cache

import gymnasium as gym
import numba
import numpy as np

import bellmark as bm
from jobs import Job, case, plain, stored
from jobs.simulators import CATCH, LARGE_LAKE, LIFT, SMALL_LAKE, THERMOSTAT, comfort


def job(env, steps, yardstick, option="", **settings):
    command = f"train {env} --steps {steps} --seed 0 --agent {settings['agent']} {option}"
    return Job(f"{steps:,} steps", lambda: bm.train(env, steps=steps, seed=0, **settings), yardstick, command)


@numba.njit(cache=True)
def _sample(first, successor, chance, R, steps, limit):
    q, state, length = np.zeros(R.shape), 0, 0
    for _ in range(steps):
        action = np.random.randint(R.shape[1]) if np.random.random() < 0.3 else q[state].argmax()  # noqa: NPY002
        pair, drawn, after = state * R.shape[1] + action, np.random.random(), -1  # noqa: NPY002
        for outcome in range(first[pair], first[pair + 1]):
            drawn -= chance[outcome]
            if drawn < 0:
                after = successor[outcome]
                break
        ahead = q[after].max() if after >= 0 else 0.0
        q[state, action] += 0.1 * (R[state, action] + 0.99 * ahead - q[state, action])
        state, length = (after, length + 1) if after >= 0 and length < limit else (0, 0)


@case("SARSA on a table", "Q-learning in Numba", "sarsa")
@case("Q-learning on a table", "Q-learning in Numba", "q-learning")
def on_table(large, agent):
    env, steps = (LARGE_LAKE, 30_000_000) if large else (SMALL_LAKE, 100_000)

    def yardstick():
        P, R, _ = plain.table(lake := gym.make(env))
        _sample(P.indptr, P.indices, P.data, R, steps, lake.spec.max_episode_steps)

    return job(env, steps, yardstick, agent=agent)


@case("model-based", "counts in dicts, and one backup of each state that is left", "model-based")
@case("SARSA", "Q-learning with a dict", "sarsa")
@case("Q-learning", "Q-learning with a dict", "q-learning")
def on_steps(large, agent):
    steps = 200_000 if large else 2000
    learner = plain.model_based if agent == "model-based" else plain.q_learning
    return job(LIFT, steps, lambda: learner(LIFT, steps), agent=agent)


@case("Q-learning on Pacman's planes", "Q-learning with a dict")
def on_planes(large):
    env, steps = "bellmark/Pacman-v0", 30_000 if large else 1000
    return job(env, steps, lambda: plain.q_learning(env, steps), agent="q-learning")


@case("passive, TD", "TD with a dict", "td")
@case("passive, direct", "TD with a dict", "direct")
@case("passive, model", "TD with a dict", "model")
def passive(large, method):
    steps = 200_000 if large else 2000
    run = stored("lift", lambda path: bm.train(LIFT, agent="q-learning", steps=500_000, seed=0, out=path))
    policy = bm.load(run).policy

    def yardstick():
        values, visits = defaultdict(float), Counter()

        def learn(observation, action, reward, after, terminated):
            visits[state := observation.tobytes()] += 1
            values[state] += (reward + (not terminated) * values[after.tobytes()] - values[state]) / visits[state]

        plain.steps(LIFT, steps, policy, learn)

    command = f"predict {LIFT} --policy {run} --method {method} --steps {steps}"
    return Job(f"{steps:,} steps", lambda: bm.predict(LIFT, policy, method=method, steps=steps), yardstick, command)


@case("linear, tiles", "the same in NumPy")
def tiles(large):
    steps = 50_000 if large else 2000

    def yardstick():
        rng, weights = np.random.default_rng(0), np.zeros((60 * 1331, 3))
        active = cache(lambda raw: plain.tiles(np.frombuffer(raw, np.float32)))

        def q(observation):
            return weights[active(observation.tobytes())].sum(axis=0)

        def learn(observation, action, reward, after, terminated):
            error = reward + 0.99 * q(after).max() - q(observation)[action]
            weights[active(observation.tobytes()), action] += error / 600

        plain.steps(THERMOSTAT, steps, lambda seen: rng.integers(3) if rng.random() < 0.05 else q(seen).argmax(), learn)

    return job(THERMOSTAT, steps, yardstick, agent="linear")


@case("linear, own features", "the same in NumPy")
def features(large):
    steps = 50_000 if large else 2000

    def yardstick():
        rng, weights, latest = np.random.default_rng(0), np.zeros(4), [None, None]

        def of(observation):
            if latest[0] is not observation:
                latest[:] = observation, np.array([comfort(observation, action) for action in range(3)])
            return latest[1]

        def learn(observation, action, reward, after, terminated):
            taken = of(observation)[action]
            weights[:] += 0.01 * (reward + 0.99 * (of(after) @ weights).max() - taken @ weights) * taken

        def act(observation):
            return int(rng.integers(3) if rng.random() < 0.05 else (of(observation) @ weights).argmax())

        plain.steps(THERMOSTAT, steps, act, learn)

    return job(THERMOSTAT, steps, yardstick, "--features jobs.simulators:comfort", agent="linear", features=comfort)


@case("DQN, images", "Stable-Baselines3, with its defaults", CATCH, "CnnPolicy", 200, 2000)
@case("DQN, vectors", "Stable-Baselines3, with its defaults", THERMOSTAT, "MlpPolicy", 1000, 10_000)
def dqn(large, env, network, *sizes):
    def yardstick():
        from stable_baselines3 import DQN

        DQN(network, gym.make(env), buffer_size=sizes[large], seed=0).learn(sizes[large])

    return job(env, sizes[large], yardstick, agent="dqn")
