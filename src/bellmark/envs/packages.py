"""Other packages' environments, which Gymnasium knows only once the package has registered them."""

import io
import re
from contextlib import redirect_stderr
from importlib import import_module

import gymnasium as gym

from bellmark.applications.minatar import SmallArcade
from bellmark.envs.wrappers import Env

_OWNERS = {
    "MinAtar/": "minatar.gym",
    r"ALE/|\w+NoFrameskip-v": "ale_py",
    "Fetch[A-Z]|Hand[A-Z]|(Point|Ant)Maze_": "gymnasium_robotics",
}
_EXTRAS = {"minatar": "minatar", "ale_py": "atari", "cv2": "atari", "gymnasium_robotics": "robot", "mujoco": "drone"}


def register_owner(name: str) -> None:
    """Import the package that an id belongs to."""
    for pattern, module in _OWNERS.items():
        if name not in gym.registry and re.match(pattern, name):
            with redirect_stderr(io.StringIO()):  # gymnasium-robotics prints news of other environments
                owner = import_module(module)
            if module == "minatar.gym" and not any(known.startswith(pattern) for known in gym.registry):
                owner.register_envs()


def adapted(env: Env) -> Env:
    """With the same spaces and rewards, and what it takes to resume a run exactly and to draw it."""
    return SmallArcade(env) if type(env.unwrapped).__module__ == "minatar.gym" else env


def shows_single_screens(env: Env) -> bool:
    """Whether an observation is one screen of a video game, which does not show which way things move."""
    shape = env.observation_space.shape or ()
    return type(env.unwrapped).__module__ == "ale_py.env" and (len(shape) == 2 or shape[2:] in ((1,), (3,)))


def install_advice(error: Exception) -> str:
    """A sentence on the extra that has the missing package, if one has."""
    missing = error.name.partition(".")[0] if isinstance(error, ModuleNotFoundError) and error.name else ""
    if missing not in _EXTRAS:
        return ""
    return f'.\nInstall it by running this in the clone: pip install ".[{_EXTRAS[missing]}]"'
