import gymnasium as gym
import pytest

import bellmark  # noqa: F401


@pytest.fixture
def game(tmp_path):
    """Makes a game from the lines inside the outer wall, and resets it."""

    def make(*lines, **options):
        wall = "%" * (len(lines[0]) + 2)
        path = tmp_path / "maze.txt"
        path.write_text("\n".join([wall, *(f"%{line}%" for line in lines), wall]))
        env = gym.make("bellmark/Pacman-v0", layout=path, **options)
        return env, env.reset(seed=0)[0]

    return make
