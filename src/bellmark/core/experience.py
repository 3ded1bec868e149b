"""Transitions that were lived through, in a run or in a log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Floats


class Experience(NamedTuple):
    """One entry for each step, episode after episode. States and actions are positions in lists of labels."""

    state: NDArray[np.int32]
    action: NDArray[np.int32]
    reward: Floats
    next_state: NDArray[np.int32]  # means nothing where `terminated`, and may be -1 there
    terminated: Bools  # nothing follows
    truncated: Bools  # the episode was cut off here, though more would have followed

    @classmethod
    def empty(cls, steps: int) -> "Experience":
        dtypes = (np.int32, np.int32, np.float64, np.int32, np.bool_, np.bool_)
        return cls(*(np.zeros(steps, dtype) for dtype in dtypes))  # type: ignore[arg-type]
