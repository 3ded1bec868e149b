"""Bellmark's own environments, which Gymnasium knows as `bellmark/...`."""

import gymnasium

# Entry points are strings, so a world's code loads only when that world is made.
_WORLDS = {"bellmark/Pacman-v0": ("bellmark.worlds.pacman.env:Pacman", 1000)}


def register() -> None:
    """Tell Gymnasium each world's entry point and time limit."""
    for name, (entry_point, limit) in _WORLDS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point, max_episode_steps=limit)
