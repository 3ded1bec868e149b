"""What the drivers ask of a tabular learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from bellmark.core.arrays import Array, Bools, Floats, Ints, State


class Learner(ABC):
    """States and actions are positions. All that the kernels need is in `arrays`, a named tuple."""

    arrays: Any
    begin: ClassVar[Callable[..., int]]
    """The kernel `(arrays, state) -> action`, for the first step of an episode."""
    step: ClassVar[Callable[..., int]]
    """The kernel `(arrays, state, action, reward, after, terminated, truncated) -> action`. It learns from one
    transition and returns the action to take next, which is ignored if the episode is over."""
    sample: ClassVar[Callable[..., None]]
    """`sampling.drive`, compiled with this learner's `begin` and `step`."""

    @abstractmethod
    def grow(self, n_states: int) -> None:
        """Make room for this many states. It may replace `arrays`."""

    @abstractmethod
    def set_legal(self, states: int | slice, legal: Bools) -> None:
        """Take note of the masks of these states."""

    @property
    @abstractmethod
    def q(self) -> Floats:
        """Q(s, a), also for actions that are masked."""

    @property
    @abstractmethod
    def legal(self) -> Bools: ...

    @property
    @abstractmethod
    def visits(self) -> Ints:
        """N(s, a)."""

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def restore(self, state: State) -> None: ...


def extended(array: Array, length: int, fill: float = 0) -> Array:
    """A copy with more rows."""
    longer = np.full((length, *array.shape[1:]), fill, dtype=array.dtype)
    longer[: len(array)] = array
    return longer
