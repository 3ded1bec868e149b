"""An environment seen only through its rendered frames."""

from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np

from bellmark.core.arrays import Array
from bellmark.core.errors import InputError
from bellmark.envs.taxi import TaxiPictures, draws_as_taxi
from bellmark.envs.wrappers import Env


class Frames(gym.ObservationWrapper[Any, Any, Any]):
    """Observations are what `render()` draws."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise InputError('Learning from pixels needs an environment made with render_mode="rgb_array".')
        self.size: int | None = None
        """Set it to get frames that are already shrunk to this size. Only those are small enough to be cached."""
        self.taxi: TaxiPictures | None = None
        frame, _ = self.reset(seed=0)
        self.observation_space = gym.spaces.Box(0, 255, frame.shape, np.uint8)
        self.taxi = TaxiPictures(env.unwrapped, frame, shrink) if draws_as_taxi(env) else None

    def observation(self, observation: Any) -> Array:
        if self.taxi and self.size:
            return self.taxi.current(self.size)
        try:
            frame: Any = self.env.render()
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"The environment cannot be drawn: {error}") from error
        except NotImplementedError:
            frame = None
        if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.ndim in (2, 3)):
            found = f"{frame.dtype} of shape {frame.shape}" if isinstance(frame, np.ndarray) else type(frame).__name__
            raise InputError(f"render() must return a uint8 array of shape (height, width, 3), not {found}.")
        return shrink(frame, self.size) if self.size else frame


def shrink(image: Array, size: int) -> Array:
    """The image with at most `size` rows and columns, each pixel the mean of a box. Channels come last."""
    if max(image.shape[:2]) <= size:
        return image
    means = image
    for _ in range(2):
        if len(means) > size:
            edges = (np.arange(size + 1) * len(means) // size).tolist()
            means = np.stack([means[a:b].sum(0, dtype=np.float32) / (b - a) for a, b in pairwise(edges)])
        means = means.swapaxes(0, 1)
    return np.ascontiguousarray(means.round() if image.dtype == np.uint8 else means, dtype=image.dtype)
