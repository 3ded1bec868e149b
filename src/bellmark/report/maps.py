"""A result's policy laid out on its grid, where it has one."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from bellmark.core.arrays import Floats, Ints
from bellmark.core.errors import InputError
from bellmark.worlds.layout import Layout
from bellmark.worlds.maps import Cell


class GridPolicy(NamedTuple):
    layout: Layout
    values: Floats | None
    actions: Ints


def grid_of(result: Any) -> GridPolicy | None:
    if (mdp := vars(result).get("mdp")) is not None:
        layout = (mdp.origin or {}).get("layout")
        return layout and GridPolicy(_typed(layout), result.values, result.actions)
    if vars(result).get("layout") is None or not isinstance(space := result.spaces[0], spaces.Discrete):
        return None
    try:
        actions = result.policy.batch(np.arange(space.n)) if result.policy.stationary else None
    except InputError:  # it needs masks
        return None
    return None if actions is None else GridPolicy(_typed(result.layout), result.grade.values, actions)


def _typed(layout: Any) -> Layout:
    """A folder gives named tuples back as plain ones."""
    cells, state, moves = layout
    typed = cache(Cell._make)
    return Layout([[*map(typed, line)] for line in cells], state, moves)
