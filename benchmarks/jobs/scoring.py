"""Evaluating and fitting"""

import gymnasium as gym
import numpy as np
import polars as pl

import bellmark as bm
from jobs import Job, case, plain, stored
from jobs.inputs import fishery, log_file, model_file, model_of
from jobs.simulators import LARGE_LAKE, LIFT, SMALL_LAKE


def policy_file(name, actions):
    return stored(name, pl.DataFrame({"state": np.arange(len(actions)), "action": actions}).write_csv)


@case("evaluate on a model", "value iteration in SciPy, for the policy alone")
def on_model(large):
    n = 70_000 if large else 20
    problem, actions = fishery(n), np.arange(n) * 10 // n
    mdp = model_of(problem).starting(n // 2)
    files = f"{policy_file(f'quotas-{n}.csv', actions)} --on {model_file(fishery, n)}"
    return Job(
        f"{n:,} states",
        lambda: bm.evaluate(actions, mdp),
        lambda: plain.value_iteration(plain.following(problem, actions)),
        f"evaluate {files} --gamma 0.95 --start {n // 2}",
    )


@case("evaluate the average", "relative value iteration in SciPy, for it and the optimum")
def on_average(large):
    n = 70_000 if large else 20
    problem, actions = fishery(n, 1.0), np.arange(n) * 10 // n
    mdp = model_of(problem)
    return Job(
        f"{n:,} states",
        lambda: bm.evaluate(actions, mdp, average=True),
        lambda: [plain.value_iteration(each, relative=True) for each in (problem, plain.following(problem, actions))],
        f"evaluate {policy_file(f'quotas-{n}.csv', actions)} --on {model_file(fishery, n)} --average",
    )


@case("evaluate on a table", "backward induction in SciPy, for it and the optimum")
def on_table(large):
    env, n = (LARGE_LAKE, 10_000) if large else (SMALL_LAKE, 25)
    actions = 1 + np.arange(n) % 2

    def yardstick():
        problem, limit = plain.table(lake := gym.make(env)), lake.spec.max_episode_steps
        return [plain.value_iteration(each, limit) for each in (problem, plain.following(problem, actions))]

    command = f"evaluate {policy_file(f'moves-{n}.csv', actions)} --on {env}"
    return Job(f"{n:,} states", lambda: bm.evaluate(actions, env), yardstick, command)


@case("evaluate on episodes", "a bare loop over them")
def on_episodes(large):
    run = stored("lift", lambda path: bm.train(LIFT, agent="q-learning", steps=500_000, seed=0, out=path))
    policy, episodes = bm.load(run).policy, 5000 if large else 100

    def yardstick():
        env = gym.make(LIFT)
        for _ in range(episodes):
            (observation, _), over = env.reset(), False
            while not over:
                observation, _, terminated, truncated, _ = env.step(policy(observation))
                over = terminated or truncated

    command = f"evaluate {run} --on {LIFT} --episodes {episodes}"
    return Job(f"{episodes:,} episodes", lambda: bm.evaluate(policy, LIFT, episodes=episodes), yardstick, command)


def solve_counts(path):
    """One fit, with no folds and no intervals."""
    return plain.value_iteration(plain.counted(plain.log(path))._replace(gamma=0.95))


@case("evaluate on a log", "reading, counting and solving once")
def on_log(large):
    rows = 3_000_000 if large else 1000
    path, states = log_file(rows), [f"tier {level}" for level in range(3 + int(rows**0.5))]
    policy = stored(f"offers-{rows}.csv", pl.DataFrame({"state": states, "action": "offer 2"}).write_csv)
    return Job(
        f"{rows:,} rows",
        lambda: bm.evaluate(policy, bm.read_log(path), gamma=0.95),
        lambda: solve_counts(path),
        f"evaluate {policy} --on {path} --gamma 0.95",
    )


@case("fit, many states", "reading, counting and solving once", "model", 150_000)
@case("fit, Q-learning", "reading, counting and solving once", "q-learning")
@case("fit, TD", "reading, counting and solving once", "td")
@case("fit, direct", "reading, counting and solving once", "direct")
@case("fit, model", "reading, counting and solving once", "model")
def fit(large, method, levels=0):
    path = log_file(rows := 3_000_000 if large else 1000, levels=levels if large else levels // 1000)
    command = f"fit {path} --gamma 0.95 --method {method}"
    size = f"{rows:,} rows" + f", {levels:,} states" * bool(levels)
    return Job(
        size,
        lambda: bm.fit(path, gamma=0.95, method=method),
        lambda: solve_counts(path),
        command,
    )
