"""An environment seen only through its rendered frames."""

from typing import Any

import gymnasium as gym
import numpy as np

from bellmark.core.errors import InputError
from bellmark.envs.wrappers import Env


class Frames(gym.ObservationWrapper[Any, Any, Any]):
    """Observations are what `render()` draws."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if env.render_mode != "rgb_array":
            raise InputError('Learning from pixels needs an environment made with render_mode="rgb_array".')
        frame, _ = self.reset(seed=0)
        self.observation_space = gym.spaces.Box(0, 255, frame.shape, np.uint8)

    def observation(self, observation: Any) -> Any:
        return self.env.render()
