"""Taxi's frames, each drawn once. A frame depends on the state and on the way that the taxi faces."""

import sys
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np

from bellmark.core.arrays import Array, Ints
from bellmark.envs.wrappers import Env, layers

FACINGS = 4
"""The actions below this number drive, and turn the taxi that way. An episode starts with facing 0."""


def facing_after(facing: Ints, action: Ints) -> Ints:
    return np.where(action < FACINGS, action, facing)


def draws_as_taxi(env: Env) -> bool:
    """Whether the frames are those of Gymnasium's Taxi, changed neither by a subclass nor by a wrapper."""
    module, inner = sys.modules.get("gymnasium.envs.toy_text.taxi"), env.unwrapped
    if module is None or type(inner) is not module.TaxiEnv or "render" in vars(inner):
        return False
    passing_on = (gym.Wrapper.render, gym.wrappers.OrderEnforcing.render, gym.wrappers.PassiveEnvChecker.render)
    return all(getattr(layer.render, "__func__", None) in passing_on for layer in layers(env))


@lru_cache(maxsize=2)
def _album(look: int, size: int) -> dict[tuple[int, int], Array]:
    """The frames drawn so far, shared by all copies that look the same."""
    return {}


class TaxiPictures:
    """Shrunk frames of one Taxi. `sample` is a frame from a fixed seed, which tells restyled copies apart."""

    def __init__(self, taxi: Any, sample: Array, shrink: Callable[[Array, int], Array]) -> None:
        self._taxi, self._look, self._shrink = taxi, zlib.crc32(sample.tobytes()), shrink

    def current(self, size: int) -> Array:
        taxi = self._taxi
        if taxi.lastaction is not None and taxi.lastaction < FACINGS:  # `render` would do this, but may be skipped
            taxi.taxi_orientation = int(taxi.lastaction)
        return self.of(int(taxi.s), taxi.taxi_orientation, size)

    def of(self, state: int, facing: int, size: int) -> Array:
        """Any frame. The episode in progress is left as it is."""
        album, taxi = _album(self._look, size), self._taxi
        if (state, facing) not in album:
            here = taxi.s, taxi.taxi_orientation, taxi.lastaction
            taxi.s, taxi.taxi_orientation, taxi.lastaction = state, facing, None
            try:
                album[state, facing] = self._shrink(taxi.render(), size)
            finally:
                taxi.s, taxi.taxi_orientation, taxi.lastaction = here
            album[state, facing].flags.writeable = False
        return album[state, facing]
