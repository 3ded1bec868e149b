"""Atari 2600 games, prepared as Machado et al. (2018) recommend."""

from typing import Any

import ale_py
import cv2  # noqa: F401  (Gymnasium's wrapper needs it, and would name another way to install it)
import gymnasium as gym
import numpy as np
from ale_py.roms import get_all_rom_ids
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from bellmark.core.errors import InputError, number, unknown

_SKIP, _STACK = 4, 4


def atari(game: str | None = None, sticky: float = 0.25, render_mode: str | None = None) -> gym.Env[Any, Any]:
    """A step is 4 frames, seen as the brighter of the last two, grey and 84×84. An observation is the last 4 of those.

    An episode is a whole game, and rewards are its points. With the chance `sticky`, a frame repeats the last action.
    """
    if game is None:
        raise InputError('Name the game, as in --env-arg game=Pong (env_args={"game": "Pong"}).')
    roms = {rom.title().replace("_", ""): rom for rom in get_all_rom_ids()}
    plain = str(game).lower().replace("_", "").replace(" ", "")
    if not (rom := next((rom for name, rom in roms.items() if name.lower() == plain), None)):
        raise unknown("Atari game", game, roms)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    sticky = number("sticky", sticky, 0, 1)
    # The memory is the cheapest observation to make, and the wrapper reads the screen itself.
    console = ale_py.AtariEnv(
        rom, obs_type="ram", frameskip=1, repeat_action_probability=sticky, render_mode=render_mode
    )
    console.observation_space = gym.spaces.Box(0, 255, console.ale.getScreenDims(), np.uint8)
    console.metadata = console.metadata | {"render_fps": 60 // _SKIP}
    return FrameStackObservation(AtariPreprocessing(console, noop_max=0, frame_skip=_SKIP), _STACK)
