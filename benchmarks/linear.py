"""The linear agent with default settings, on one core.

    python linear.py pacman [LAYOUT] [--seeds N] [--games N]    # 50 games of training, then 1,000 test games
    python linear.py mazes [--seeds N] [--games N]              # the same in random 20×11 mazes, one for each seed
    python linear.py table                                      # Q-learning: 2,000 games in the 7×7 maze
    python linear.py tiles MountainCar-v0 [--agent dqn]         # until it stops by itself, then 100 test episodes

Prints one JSON line for each seed. The first seed also pays for loading or compiling the kernels.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from deep import score

import bellmark as bm

ROWS, COLUMNS = (1, 3, 5, 7, 9), (1, 3, 5, 7, 9, 12, 14, 16, 18)


def random_maze(seed: int, loops: int) -> str:
    """A random spanning tree of corridors, plus `loops` further ones. The fewer those, the longer the dead ends."""
    rng, grid = np.random.default_rng(seed), np.full((11, 20), "%")
    pairs = [((r, c), (r + down, c + 1 - down)) for r in range(5) for c in range(9) for down in (0, 1)]
    part = {(r, c): (r, c) for r in range(5) for c in range(9)}
    for a, b in (pairs[k] for k in rng.permutation(len(pairs))):
        if b in part and (part[a] != part[b] or (loops := loops - 1) >= 0):
            part = {room: part[a] if label == part[b] else label for room, label in part.items()}
            grid[ROWS[a[0]] : ROWS[b[0]] + 1, COLUMNS[a[1]] : COLUMNS[b[1]] + 1] = "."
    grid[9, 9], grid[3, 9], grid[3, 12], grid[1, 1], grid[9, 18] = "PGGoo"
    return "\n".join(map("".join, grid))


def pacman(layout: str, seed: int, games: int, agent: str = "linear", episodes: int = 50) -> dict:
    start = time.perf_counter()
    run = bm.train("bellmark/Pacman-v0", env_args={"layout": layout}, agent=agent, episodes=episodes, seed=seed)
    env, won = gym.make("bellmark/Pacman-v0", layout=layout), 0
    for game in range(games):
        (observation, info), over = env.reset(seed=1_000_000 * (seed + 1) + game), False
        while not over:
            observation, _, terminated, truncated, info = env.step(run.policy(observation, info["action_mask"]))
            over = terminated or truncated
        won += info["won"]
    return {"won": won / games, "seconds": round(time.perf_counter() - start, 1)}


def in_random_maze(seed: int, games: int, loops: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "maze.txt")).write_text(random_maze(seed, loops))
        return {"loops": loops} | pacman(str(path), seed, games)


def control(task: str, agent: str, seed: int) -> dict:
    if agent == "dqn":
        import torch  # noqa: F401  (its import is not timed)
    start = time.perf_counter()
    run = bm.train(task, agent=agent, seed=seed)
    seconds = round(time.perf_counter() - start, 1)
    return {"agent": agent, "seconds": seconds, "steps": run.steps, "score": round(score(run.policy, task), 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("pacman", "mazes", "table", "tiles"))
    parser.add_argument("name", nargs="?", help="a layout, or a Gymnasium id")
    parser.add_argument("--agent", default="linear")
    for name, default in (("seeds", 5), ("games", 1000), ("loops", 12)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    measures = {
        "pacman": lambda seed: pacman(given.name or "medium", seed, given.games),
        "mazes": lambda seed: in_random_maze(seed, given.games, given.loops),
        "table": lambda seed: pacman(given.name or "tiny", seed, given.games, "q-learning", 2000),
        "tiles": lambda seed: control(given.name or "MountainCar-v0", given.agent, seed),
    }
    for seed in range(given.seeds):
        print(json.dumps({"seed": seed} | measures[given.what](seed)), flush=True)


if __name__ == "__main__":
    main()
