"""Atari 2600 games, prepared as Machado et al. (2018) recommend."""

from typing import Any

import ale_py
import cv2  # noqa: F401  (Gymnasium's wrapper needs it, and would name another way to install it)
import gymnasium as gym
import numpy as np
from ale_py.roms import get_all_rom_ids
from gymnasium.wrappers import AtariPreprocessing

from bellmark.core.errors import InputError, unknown

_SKIP, _MOST_FRAMES = 4, 108_000  # half an hour of play


class Atari(gym.Env[Any, Any]):
    """A step is 4 frames, seen as the brighter of the last two, grey and 84×84. An episode is a whole game.

    Rewards are the game's points. With the chance `sticky`, a frame repeats the previous action.
    """

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 60 // _SKIP}  # noqa: RUF012

    def __init__(self, game: str | None = None, sticky: float = 0.25, render_mode: str | None = None) -> None:
        if game is None:
            raise InputError('Name the game, as in --env-arg game=Pong (env_args={"game": "Pong"}).')
        roms = {rom.title().replace("_", ""): rom for rom in get_all_rom_ids()}
        plain = str(game).lower().replace("_", "").replace(" ", "")
        if not (rom := next((rom for name, rom in roms.items() if name.lower() == plain), None)):
            raise unknown("Atari game", game, roms)
        console = ale_py.AtariEnv(
            rom,
            obs_type="ram",  # the cheapest, and the wrapper reads the screen itself
            frameskip=1,
            repeat_action_probability=sticky,
            max_num_frames_per_episode=_MOST_FRAMES,
            render_mode=render_mode,
        )
        console.observation_space = gym.spaces.Box(0, 255, console.ale.getScreenDims(), np.uint8)
        self._game = AtariPreprocessing(console, noop_max=0, frame_skip=_SKIP)
        self.observation_space, self.action_space = self._game.observation_space, self._game.action_space
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._game.reset(seed=seed)

    def step(self, action: Any) -> Any:
        return self._game.step(action)

    def render(self) -> Any:
        return self._game.render()

    def close(self) -> None:
        self._game.close()
