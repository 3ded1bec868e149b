"""Bellmark's own environments, which Gymnasium knows as `bellmark/...`."""

import gymnasium

# Entry points are strings, so a world's code loads only when that world is made.
_WORLDS: dict[str, tuple[str, int, dict[str, str]]] = {
    "Grid-v0": ("worlds.grid:GridWorld", 1000, {}),
    "FourByThree-v0": ("worlds.grid:GridWorld", 200, {"map": "4x3"}),
    "AToE-v0": ("worlds.grid:GridWorld", 200, {"map": "a-to-e"}),
    "RiverSwim-v0": ("worlds.river:RiverSwim", 100, {}),
    "Pacman-v0": ("worlds.pacman.env:Pacman", 1000, {}),
    "Atari-v0": ("applications.atari:atari", 27_000, {}),
    "Drone-v0": ("applications.drone:Drone", 300, {}),
}


def register() -> None:
    """Tell Gymnasium each world's entry point, time limit and arguments."""
    for name, (entry_point, limit, arguments) in _WORLDS.items():
        if f"bellmark/{name}" not in gymnasium.registry:
            gymnasium.register(f"bellmark/{name}", f"bellmark.{entry_point}", max_episode_steps=limit, kwargs=arguments)
