"""The memory that a solve takes beyond its arrays, and what `MDP.from_function` adds to the user's own functions.

python models.py memory [MILLIONS OF TRANSITIONS]
python models.py function
"""

import resource
import sys
import time

import numpy as np
import scipy.sparse as sp

import bellmark as bm


def garnet_in_place(states: int, actions: int = 10, branching: int = 10) -> tuple[sp.csr_array, np.ndarray]:
    """Built with no large temporary array, so that the process's peak memory is that of the solve."""
    rng, size = np.random.default_rng(0), states * actions * branching
    probability = rng.random((states * actions, branching))
    probability /= probability.sum(axis=1, keepdims=True)
    starts = np.arange(0, size + 1, branching, dtype=np.int32)
    P = sp.csr_array((probability.ravel(), rng.integers(states, size=size, dtype=np.int32), starts))
    return P, rng.random((states, actions))


def memory(millions: str = "100") -> None:
    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    bm.solve(bm.MDP.from_arrays(*garnet_in_place(1000), gamma=0.99))
    before = peak()
    P, R = garnet_in_place(int(millions) * 10_000)
    arrays, start = P.data.nbytes + P.indices.nbytes + P.indptr.nbytes + R.nbytes, time.perf_counter()
    bm.solve(bm.MDP.from_arrays(P, R, gamma=0.99))
    seconds, more = time.perf_counter() - start, (peak() - before) / arrays - 1
    print(f"{P.nnz:,} transitions in {arrays / 1e9:.2f} GB: {seconds:.2f} s and {more:.0%} more memory")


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
