"""What `train` reaches with no settings on environments that have a table.

python defaults.py
"""

import statistics

from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import bellmark as bm

TASKS = [
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
    ("FrozenLake-v1", {}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalking-v1", {"is_slippery": True}),
]
MAPS = range(1000, 1050)

if __name__ == "__main__":
    for name, arguments in TASKS:
        runs = [bm.train(name, env_args=arguments, seed=seed) for seed in range(5)]
        worst, optimum = min(run.grade.score for run in runs), runs[0].grade.optimum
        steps, seconds = (statistics.median(getattr(run, figure) for run in runs) for figure in ("steps", "seconds"))
        print(f"{name} {arguments}: worst {worst:.5g} of {optimum:.5g}, {steps:,} steps, {seconds:.2f} s", flush=True)
    for size, limit in ((6, 100), (8, 100), (8, 200)):
        lakes = [{"desc": generate_random_map(size, seed=seed), "max_episode_steps": limit} for seed in MAPS]
        grades = [bm.train("FrozenLake-v1", env_args=lake, seed=0).grade for lake in lakes]
        close = sum(grade.score >= 0.95 * grade.optimum for grade in grades)
        print(f"{size}×{size} lakes, {limit} steps: {close} of {len(grades)} within 5% of the optimum", flush=True)
