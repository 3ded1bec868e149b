"""One call of a policy"""

import bisect
import itertools
import random

import gymnasium as gym
import numpy as np
import polars as pl

import bellmark as bm
from jobs import Job, case, plain, stored
from jobs.inputs import helpdesk, log_file, model_of
from jobs.simulators import CATCH, LARGE_LAKE, LIFT, SMALL_LAKE, THERMOSTAT, comfort

CALLS = 2000
LOOK_UP = "an object with the same arguments that looks in a dict"


def job(size, policy, yardstick, observations):
    observations = list(itertools.islice(itertools.cycle(observations), CALLS))
    return Job(
        size,
        lambda: [policy(seen) for seen in observations],
        lambda: [yardstick(seen) for seen in observations],
        calls=CALLS,
    )


def look_up(size, policy, states, key=None):
    states = random.Random(0).sample(states, len(states))
    table = {key(state) if key else state: policy(state) for state in states}

    class ByState:
        def __call__(self, observation, mask=None, *, step=0):
            return table[observation]

    class ByKey:
        def __call__(self, observation, mask=None, *, step=0):
            return table[key(observation)]

    return job(size, policy, ByKey() if key else ByState(), states)


def samples(env, count=100):
    space = gym.make(env).observation_space
    space.seed(0)
    return [space.sample() for _ in range(count)]


@case("a solution with a horizon", LOOK_UP, 5)
@case("a solution", LOOK_UP, None)
def solution(large, horizon):
    n = 200_000 if large else 20
    return look_up(f"{n:,} states", bm.solve(model_of(helpdesk(n, 0.5)), horizon=horizon).policy, range(n))


@case("a file with probabilities", "the same with `bisect`")
def randomised(large):
    n = 200_000 if large else 20
    frame = pl.DataFrame({"state": np.arange(3 * n) // 3, "action": np.arange(3 * n) % 3, "probability": 1 / 3})
    table = {str(state): ([1 / 3, 2 / 3], ["0", "1", "2"]) for state in range(n)}

    class Draw:
        def __call__(self, observation, mask=None, *, step=0):
            edges, actions = table[observation]
            return actions[bisect.bisect(edges, random.random())]

    return job(f"{n:,} states", bm.read_policy(frame), Draw(), random.Random(0).choices(list(table), k=CALLS))


@case("advice from a log", LOOK_UP)
def advice(large):
    path = stored(f"estimate-{large}", lambda out: bm.fit(log_file(3_000_000 if large else 1000), gamma=0.95, out=out))
    policy = bm.load(path).policy
    return look_up(f"{len(policy.states):,} states", policy, policy.states)


@case("a table, on numbers", LOOK_UP)
def table(large):
    env, n = (LARGE_LAKE, 10_000) if large else (SMALL_LAKE, 25)
    return look_up(f"{n:,} states", bm.train(env, steps=10_000, seed=0).policy, range(n))


@case("a table, on arrays", LOOK_UP)
def table_of_arrays(large):
    policy = bm.train(LIFT, agent="q-learning", steps=50_000 if large else 1000, seed=0).policy
    return look_up(f"{len(policy.keys):,} states", policy, samples(LIFT, 1000), np.ndarray.tobytes)


@case("tiles", "the same in NumPy")
def tiles(large):
    policy, weights = bm.train(THERMOSTAT, agent="linear", steps=2000, seed=0).policy, np.ones((60 * 1331, 3))
    return job("60 tilings", policy, lambda seen: weights[plain.tiles(seen)].sum(axis=0).argmax(), samples(THERMOSTAT))


@case("own features", "the same in NumPy")
def features(large):
    policy, weights = bm.train(THERMOSTAT, features=comfort, steps=2000, seed=0).policy, np.ones(4)

    def act(observation):
        return (np.array([comfort(observation, action) for action in range(3)]) @ weights).argmax()

    return job("4 features", policy, act, samples(THERMOSTAT))


@case("DQN, an image", "its network's bare forward pass", CATCH, "48×48×3")
@case("DQN, a vector", "its network's bare forward pass", THERMOSTAT, "3 numbers")
def network(large, env, size):
    import torch

    policy, given = bm.train(env, steps=100, seed=0).policy, []
    hook = policy.network.register_forward_pre_hook(lambda _, inputs: given.extend(inputs))
    policy((observations := samples(env))[0])
    hook.remove()

    def act(_):
        with torch.inference_mode():
            return int(policy.network(*given).argmax())

    return job(size, policy, act, observations)
