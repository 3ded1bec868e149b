"""Yardsticks: each job as one would write it with NumPy, SciPy and Polars, with no checks and no proofs."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
import scipy.sparse as sp
from problems import Problem

from jobs.inputs import read_frame


def model(path: Path) -> Problem:
    return model_in(read_frame(path))


def model_in(frame: pl.DataFrame) -> Problem:
    """It takes the labels to be the numbers from 0."""
    state, action, after, probability, reward = (column.to_numpy() for column in frame)
    return _problem(state, action, after, probability, reward)


def table(env: gym.Env) -> Problem:
    outcomes = [
        (state, action, after, probability * (not ends), probability * reward)
        for state, actions in env.unwrapped.P.items()
        for action, row in actions.items()
        for probability, after, reward, ends in row
    ]
    state, action, after, probability, earned = map(np.array, zip(*outcomes, strict=True))
    return _problem(state, action, after, probability, None, earned)


def _problem(state, action, after, probability, reward, earned=None) -> Problem:
    n, actions = state.max() + 1, action.max() + 1
    pair = state * actions + action
    P = sp.csr_array((probability, (pair, after)), shape=(n * actions, n))
    return Problem(
        P, np.bincount(pair, probability * reward if earned is None else earned, n * actions).reshape(n, actions), 1.0
    )


def log(path: Path) -> pl.DataFrame:
    """Episodes in order, with a number for each label."""
    frame = read_frame(path)
    states = pl.Enum(pl.concat([frame["state"].unique(), frame["next_state"].unique()]).unique())
    kinds = {"state": states, "next_state": states, "action": pl.Enum(frame["action"].unique())}
    numbers = (pl.col(name).cast(kind).to_physical().cast(pl.Int32) for name, kind in kinds.items())
    return frame.with_columns(numbers).sort("episode", "step")


def counted(frame: pl.DataFrame) -> Problem:
    keys = ("state", "action", "next_state", "terminated")
    counts = frame.group_by(keys).agg(pl.len(), pl.sum("reward"))
    counts = counts.with_columns(pl.col("len", "reward") / pl.sum("len").over(keys[:2]))
    state, action, after, ends, probability, earned = (column.to_numpy() for column in counts)
    return _problem(state, action, after, probability * ~ends, None, earned)


def value_iteration(problem: Problem, steps: int = 10**9, *, relative: bool = False) -> np.ndarray:
    """Until no value moves by 1e-8, or in the relative form until all move alike to within 1e-6."""
    P, R, gamma = problem
    values = np.zeros(len(R))
    for _ in range(steps):
        q = (gamma * (P @ values)).reshape(R.shape) + R
        best = np.maximum.reduce(list(q.T))  # several times quicker than max(axis=1) over a short axis
        change, values = best - values, best - best[0] * relative
        if np.ptp(change) < 1e-6 if relative else np.abs(change).max() < 1e-8:
            break
    return values


def following(problem: Problem, actions: np.ndarray) -> Problem:
    pairs = np.arange(len(actions)) * problem.R.shape[1] + actions
    return Problem(problem.P[pairs], problem.R.reshape(-1, 1)[pairs], problem.gamma)


def steps(env: str, count: int, act: Callable, learn: Callable = lambda *_: None) -> None:
    simulator = gym.make(env)
    observation, _ = simulator.reset(seed=0)
    for _ in range(count):
        action = act(observation)
        after, reward, terminated, truncated, _ = simulator.step(action)
        learn(observation, action, reward, after, terminated)
        observation = simulator.reset()[0] if terminated or truncated else after


def q_learning(env: str, count: int) -> None:
    rng, q, blank = np.random.default_rng(0), {}, [0.0] * gym.make(env).action_space.n

    def act(observation):
        row = q.setdefault(observation.tobytes(), blank.copy())
        return int(rng.integers(len(row))) if rng.random() < 0.1 else row.index(max(row))

    def learn(observation, action, reward, after, terminated):
        row, ahead = q[observation.tobytes()], 0 if terminated else max(q.get(after.tobytes(), blank))
        row[action] += 0.1 * (reward + 0.99 * ahead - row[action])

    steps(env, count, act, learn)


def model_based(env: str, count: int) -> None:
    """Real-time dynamic programming on the counted model. Unlike Bellmark, it passes no news further back."""
    actions, values = range(gym.make(env).action_space.n), {}
    outcomes = defaultdict(lambda: [Counter() for _ in actions])

    def q(seen):
        total = sum(times * (reward + 0.99 * values.get(after, 0)) for (reward, after), times in seen.items())
        return (total + 10) / seen.total() if seen else 1000

    def act(observation):
        row = [*map(q, outcomes[state := observation.tobytes()])]
        values[state] = max(row)
        return row.index(values[state])

    def learn(observation, action, reward, after, terminated):
        outcomes[observation.tobytes()][action][reward, None if terminated else after.tobytes()] += 1

    steps(env, count, act, learn)


def tiles(observation: np.ndarray, shifts=np.arange(60)[:, None] * [1, 3, 5] % 60 / 60) -> np.ndarray:  # noqa: B008
    """Sixty shifted grids of 10×10×10 on [−1, 1]³."""
    return ((observation + 1) * 5 + shifts).astype(int) @ (121, 11, 1) + range(0, 60 * 1331, 1331)
