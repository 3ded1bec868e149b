"""Random numbers for kernels. A generator is an array of one uint64, so it is saved like any other state."""

import numpy as np
from numpy.typing import NDArray

from bellmark.core.jit import hot

Stream = NDArray[np.uint64]


def new_stream(seed: np.random.SeedSequence | int) -> Stream:
    """A generator whose numbers are independent of those of any other seed."""
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return sequence.generate_state(1, np.uint64).astype(np.uint64)


@hot
def bits(stream: Stream) -> np.uint64:
    """64 random bits, by SplitMix64 (Steele, Lea and Flood, 2014)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z = stream[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@hot
def uniform(stream: Stream) -> float:
    """A number in [0, 1)."""
    return float(np.int64(bits(stream) >> np.uint64(11))) * 2.0**-53


@hot
def below(stream: Stream, n: int) -> int:
    """A whole number in [0, n), for n up to 2³²."""
    return int(np.int64(((bits(stream) >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32)))
