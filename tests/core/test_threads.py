import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, scipy.sparse as sp, bellmark as bm

rng, n = np.random.default_rng(0), 20_000
P = sp.csr_array((np.full(n * 32, 1 / 8), rng.integers(n, size=n * 32), np.arange(n * 4 + 1) * 8), shape=(n * 4, n))
mdp = bm.MDP.from_arrays(P, rng.random((n, 4)), gamma=0.9)
solve = lambda _=None: bm.solve(mdp).values.tobytes()
first = solve()
assert any(thread.name == "bellmark" for thread in threading.enumerate())
with ThreadPoolExecutor(3) as pool:
    assert set(pool.map(solve, range(6))) == {first}
if not (child := os.fork()):
    os._exit(solve() != first)
assert os.waitpid(child, 0)[1] == 0

signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    bm.solve(mdp, horizon=20_000)
    raise SystemExit("not interrupted")
except KeyboardInterrupt:
    assert solve() == first
bm.core.threads.numba.config.NUMBA_NUM_THREADS = 1
assert solve() == first
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_same_answer_from_threads_after_a_fork_after_ctrl_c_and_on_one_core():
    environment = os.environ | {"NUMBA_NUM_THREADS": "3"}
    finished = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, timeout=300)
    assert finished.returncode == 0, finished.stderr.decode()
