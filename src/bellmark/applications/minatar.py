"""MinAtar's five small arcade games (Young and Tian, 2019)."""

from typing import Any

import gymnasium as gym


class Repeatable(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """MinAtar may repeat the last action of the episode before, so a seed alone does not fix an episode."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)
