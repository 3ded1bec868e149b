"""Discrete observations as keys of a table."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from bellmark.core.arrays import Ints
from bellmark.core.errors import InputError


def parts(space: Space[Any]) -> dict[Any, Space[Any]]:
    """The members of a Tuple or Dict space, but for a mask, which is not something to learn from."""
    if isinstance(space, spaces.Dict):
        return {name: part for name, part in space.spaces.items() if name != "action_mask"}
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def is_discrete(space: Space[Any]) -> bool:
    """Whether the space is Discrete or MultiDiscrete, or a Tuple or Dict of those."""
    if members := parts(space):
        return all(map(is_discrete, members.values()))
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def key_function(space: Space[Any]) -> Callable[[Any], Hashable]:
    """A function from an observation to its key: an int for Discrete, otherwise a flat tuple of ints."""
    return _whole if isinstance(space, spaces.Discrete) else _flattener(space)


def _flattener(space: Space[Any]) -> Callable[[Any], tuple[int, ...]]:
    members = parts(space)
    if members and all(isinstance(part, spaces.Discrete) for part in members.values()):
        return lambda observation: tuple([_whole(observation[name]) for name in members])
    if members:
        flatteners = [(name, _flattener(part)) for name, part in members.items()]
        return lambda observation: sum((flatten(observation[name]) for name, flatten in flatteners), ())
    if space.dtype is not None and space.dtype.kind in "iub" and space.shape is not None:
        return _whole_array
    raise InputError(
        f'A table needs observations that are whole numbers, not {space}. Use the agent "dqn" or "linear".'
    )


def _whole(value: Any) -> int:
    if type(value) is int:
        return value
    return int(value) if isinstance(value, np.integer) else _whole_array(value, single=True)[0]


def _whole_array(value: Any, single: bool = False) -> tuple[int, ...]:
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "i" and not single:  # nearly every step
        return tuple(value.tolist())
    array = np.asarray(value).ravel()
    if array.dtype.kind == "f" and np.isfinite(array).all() and (array % 1 == 0).all():
        array = array.astype(np.int64)
    if array.dtype.kind not in "iub" or (single and len(array) != 1):
        raise InputError(f"The observation {value!r} is not {'a whole number' if single else 'made of whole numbers'}.")
    return tuple(array.tolist())


def unbatched(space: Space[Any] | None, batch: Any) -> Any:
    """One observation after another. A vector environment gives a Dict or a Tuple with an array for each member."""
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        members = [unbatched(space.spaces.get(name), member) for name, member in batch.items()]
        return [dict(zip(batch, row, strict=True)) for row in zip(*members, strict=True)]
    if isinstance(space, spaces.Tuple) and isinstance(batch, tuple) and any(isinstance(m, np.ndarray) for m in batch):
        return list(zip(*map(unbatched, space.spaces, batch), strict=True))
    return batch


def keys_array(keys: Sequence[Hashable]) -> Ints:
    return np.array(keys, dtype=np.int64)


def keys_from(array: Ints) -> list[Hashable]:
    return array.tolist() if array.ndim == 1 else list(map(tuple, array.tolist()))
