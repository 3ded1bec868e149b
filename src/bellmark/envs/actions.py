"""An action space as the numbers 0 to n − 1, and masks over them."""

import itertools
import math
from collections.abc import Hashable
from functools import cached_property, reduce
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from bellmark.core.arrays import Array, Bools
from bellmark.core.errors import InputError, quoted
from bellmark.core.labels import spelled
from bellmark.envs.moves import MAX_ACTIONS, Moves

_KEYS = frozenset([int, str, tuple])


class Actions:
    """Learners choose a position. `labels` names each one, and `self[position]` is what `env.step` takes."""

    def __init__(self, space: Space[Any]) -> None:
        self.space, self.single = space, isinstance(space, spaces.Discrete)
        self.array: Array
        """`array[positions]` gives many actions at once."""
        self.labels: list[Any]
        if isinstance(space, Moves):
            self.n, self._sizes, self.array = len(space.array), [len(space.array)], space.array
            self.labels = list(map(self._label, self.array))
            return
        if isinstance(space, spaces.Discrete):
            axes = [(int(space.start), int(space.n))]
        elif isinstance(space, spaces.MultiDiscrete):
            axes = list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
        elif isinstance(space, spaces.Box):
            raise InputError(
                f"The actions are continuous: {space}. Bellmark needs discrete actions.\n"
                'Choose a few with --actions grid (actions="grid"), or with "axes" to move along one axis at a time.'
            )
        else:
            raise InputError(f"The action space must be Discrete or MultiDiscrete, not {space}.")
        self._sizes = [size for _, size in axes]
        self.n = math.prod(self._sizes)
        if self.n > MAX_ACTIONS:
            raise InputError(f"{space} has {self.n:,} actions, and the limit is {MAX_ACTIONS:,}.")
        ranges = [range(start, start + size) for start, size in axes]
        self.labels = list(ranges[0] if self.single else itertools.product(*ranges))
        self.array = np.array(self.labels, dtype=space.dtype).reshape(self.n, *(space.shape or ()))

    def _label(self, move: Any) -> tuple[Any, ...]:
        """A move's numbers in their shortest form, so that a float32 0.1 is 0.1."""
        numbers = np.asarray(move, self.space.dtype).ravel()
        return tuple((numbers.astype(str).astype(float) if numbers.dtype.kind == "f" else numbers).tolist())

    def __getitem__(self, position: int) -> Any:
        return self.labels[position] if self.single else self.array[position].copy()

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        by_label = {label: position for position, label in enumerate(self.labels)}
        moves = self.array.reshape(self.n, -1).tolist() if isinstance(self.space, Moves) else []
        by_value = {tuple(move): k for k, move in enumerate(moves)}  # a float32 differs from its label
        by_text = {text: k for label, k in by_label.items() for text in (str(label), spelled(label))}
        return by_label | by_value | by_text

    def position(self, action: Any) -> int:
        """The position of an action that some policy returned: a number, an array, a tensor or a file's label."""
        label = action
        if type(action) not in _KEYS:
            flat = np.ravel(action).tolist()
            label = flat[0] if self.single and len(flat) == 1 else tuple(flat)
        try:
            return self._positions[label]
        except (KeyError, TypeError):
            raise InputError(f"The policy returned {quoted(action)}, which is not an action of {self.space}.") from None

    def legal(self, mask: Any) -> Bools:
        """Which positions a mask allows. For MultiDiscrete it may hold each axis's mask, apart or end to end."""
        joined = np.concatenate([*map(np.ravel, mask)]) if isinstance(mask, tuple) and mask else mask
        legal = np.asarray(joined).astype(bool).ravel()
        if not self.single and len(legal) == sum(self._sizes):
            return reduce(np.logical_and.outer, np.split(legal, np.cumsum(self._sizes)[:-1])).ravel()
        if len(legal) != self.n:
            raise InputError(f"The action mask has {len(legal)} entries, but there are {self.n} actions.")
        return legal
