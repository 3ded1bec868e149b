"""The memory that a solve takes beyond its arrays, and what `MDP.from_function` adds to the user's own functions.

python models.py memory [MILLIONS OF TRANSITIONS] [FAMILY ...]
python models.py function
"""

import sys
import time
import tracemalloc

import numpy as np
import scipy.sparse as sp
from problems import Problem, inventory, maze, queues, replacement

import bellmark as bm


def garnet(states: int, actions: int, branching: int) -> Problem:
    """Built with no large temporary array."""
    rng, size = np.random.default_rng(0), states * actions * branching
    probability = rng.random((states * actions, branching))
    probability /= probability.sum(axis=1, keepdims=True)
    starts = np.arange(0, size + 1, branching, dtype=np.int32)
    P = sp.csr_array((probability.ravel(), rng.integers(states, size=size, dtype=np.int32), starts))
    return Problem(P, rng.random((states, actions)), 0.99)


def in_float32(problem: Problem) -> Problem:
    return problem._replace(P=problem.P.astype(np.float32), R=problem.R.astype(np.float32))


def with_a_goal(problem: Problem) -> Problem:
    """Every step costs, and may lead to state 0, which is free and absorbing."""
    P, R, _ = problem
    P.indices[P.indptr[:-1]], P.indices[: P.indptr[R.shape[1]]], R[0] = 0, 0, 0
    return Problem(P, -R, 1.0)


OF_SIZE = {
    "garnet-10x10": lambda size: garnet(size // 100, 10, 10),
    "garnet-5x5": lambda size: garnet(size // 25, 5, 5),
    "garnet-4x5": lambda size: garnet(size // 20, 4, 5),
    "garnet-3x3": lambda size: garnet(size // 9, 3, 3),
    "inventory": lambda size: inventory(size // 5400),
    "maze": lambda size: maze(int((size / 11.5) ** 0.5)),
    "queues": lambda size: queues(int((size / 16) ** 0.5)),
    "replacement": lambda size: replacement(size // 6),
    "garnet-float32": lambda size: in_float32(garnet(size // 100, 10, 10)),
    "garnet-total": lambda size: with_a_goal(garnet(size // 100, 10, 10)),
}


def memory(millions: str = "15", *families: str) -> None:
    """The peak of all arrays that are allocated from `from_arrays` to the solution."""
    for family in families or OF_SIZE:
        for size in (200_000, int(millions) * 10**6):  # the first loads the kernels
            P, R, gamma = OF_SIZE[family](size)
            tracemalloc.start()
            start = time.perf_counter()
            bm.solve(bm.MDP.from_arrays(P, R, gamma=gamma))
            seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        arrays = P.data.nbytes + P.indices.nbytes + P.indptr.nbytes + R.nbytes
        print(
            f"{family:15}{P.nnz:12,} transitions in {arrays / 1e9:.2f} GB: {peak / arrays:4.0%} more, {seconds:.2f} s"
        )


def function(buffer: int = 200) -> None:
    rates = [(0.2, 0.2), (0.2, 0.35), (0.35, 0.2), (0.35, 0.35)]

    def actions(state):
        return range(4)

    def transitions(state, action):
        (first, second), (passing, leaving) = state, rates[action]
        reward = -(first + 1.5 * second) / 100 - 0.2 * ((passing > 0.3) + (leaving > 0.3))
        yield 0.28, (min(first + 1, buffer), second), reward
        yield passing, (first - 1, second + 1) if first and second < buffer else state, reward
        yield leaving, (first, max(second - 1, 0)), reward
        yield 0.72 - passing - leaving, state, reward

    def build():
        return bm.MDP.from_function((0, 0), actions, transitions, gamma=0.99)

    def alone():
        for state in states:
            for action in actions(state):
                list(transitions(state, action))

    def seconds(task):
        start = time.perf_counter()
        task()
        return time.perf_counter() - start

    states = build().states
    ours, own = (min(seconds(task) for _ in range(5)) for task in (build, alone))
    print(f"{len(states):,} states: {ours:.3f} s, {ours / own:.2f} times the functions alone")


if __name__ == "__main__":
    {"memory": memory, "function": function}[sys.argv[1]](*sys.argv[2:])
