"""Where the states of a grid lie, which is all that drawing needs to know."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

from bellmark.core.arrays import Ints
from bellmark.envs.wrappers import Env, is_unaltered
from bellmark.worlds.maps import Cell

NORTH, EAST, SOUTH, WEST = COMPASS = (-1, 0), (0, 1), (1, 0), (0, -1)


class Layout(NamedTuple):
    cells: list[list[Cell]]
    state: Ints
    """The position of each cell's state, or -1 where nobody can stand."""
    moves: tuple[tuple[int, int], ...] = COMPASS
    """Each action as (rows down, columns right)."""


def layout_of(env: Env) -> Layout | None:
    """The layout of a grid world, a frozen lake or Gymnasium's cliff. None for any other environment."""
    inner: Any = env.unwrapped
    if not is_unaltered(env):
        return None
    if isinstance(getattr(inner, "layout", None), Layout):
        return inner.layout
    if isinstance(inner, FrozenLakeEnv):
        letters = np.asarray(inner.desc)
        kinds = {b"S": Cell("start"), b"H": Cell("exit", name="hole"), b"G": Cell("exit", name="goal")}
        floor = Cell("floor")
        cells = [[kinds.get(letter, floor) for letter in line] for line in letters.tolist()]
        state = np.where(np.isin(letters, [b"H", b"G"]), -1, np.arange(letters.size).reshape(letters.shape))
        return Layout(cells, state, (WEST, SOUTH, EAST, NORTH))
    if isinstance(inner, CliffWalkingEnv):
        edge = [Cell("start"), *[Cell("cliff", -100)] * 10, Cell("exit", name="goal")]
        return Layout([*[[Cell("floor")] * 12] * 3, edge], np.r_[np.arange(37), np.full(11, -1)].reshape(4, 12))
    return None
