"""The tabular learners: the cost of a step, and the steps needed without a table.

python learners.py speed | samples
"""

import sys
import time
from typing import Any

import gymnasium as gym
from tabular import Opaque

import bellmark as bm

WAYS: dict[str, dict[str, Any]] = {
    "ε-greedy": {},
    "optimistic": {"initial": 20},
    "bonus": {"exploration": "bonus"},
    "own f": {"exploration": lambda v, n: v + 10 / n},
}
TASKS = [
    ("Taxi-v4", {}, 30_000),
    ("Taxi-v4", {"is_rainy": True}, 100_000),
    ("CliffWalking-v1", {"is_slippery": True}, 100_000),
    ("FrozenLake-v1", {}, 100_000),
    ("FrozenLake8x8-v1", {}, 100_000),
]


def seconds_per_step(env: gym.Env, steps: int, **settings: Any) -> float:
    bm.train(env, steps=min(steps, 30_000), seed=0, **settings)
    start = time.perf_counter()
    bm.train(env, steps=steps, seed=0, **settings)
    return (time.perf_counter() - start) / steps


def speed() -> None:
    for place, env, steps in (
        ("table", gym.make("Taxi-v4"), 30_000_000),
        ("steps", Opaque(gym.make("Taxi-v4")), 50_000),
    ):
        costs = {
            (agent, way): seconds_per_step(env, steps, agent=agent, **settings)
            for agent in ("q-learning", "sarsa")
            for way, settings in WAYS.items()
        }
        for (agent, way), cost in costs.items():
            print(f"{place}  {agent:11}{way:11}{cost * 1e9:7,.0f} ns  {cost / costs['q-learning', 'ε-greedy']:.2f}x")
        print(f"{place}  model-based {1 / seconds_per_step(env, 30_000, agent='model-based'):,.0f} steps a second")


def samples(seeds: int = 5) -> None:
    for name, arguments, steps in TASKS:
        for agent in ("model-based", "q-learning"):
            runs = (
                bm.train(Opaque(gym.make(name, **arguments)), agent=agent, steps=steps, seed=k) for k in range(seeds)
            )
            grades = [bm.evaluate(run.policy, name, env_args=arguments) for run in runs]
            scores = sorted(grade.score for grade in grades)
            figures = f"worst {scores[0]:.4g}, median {scores[seeds // 2]:.4g}, optimum {grades[0].optimum:.4g}"
            print(f"{name} {arguments or ''} {steps:,} steps, {agent}: {figures}", flush=True)


if __name__ == "__main__":
    {"speed": speed, "samples": samples}[sys.argv[1] if sys.argv[1:] else "speed"]()
