"""A picture of the board."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from bellmark.core.arrays import Array
from bellmark.worlds.pacman import planes
from bellmark.worlds.pacman.maze import WALL, Maze

CELL = 20
"""Pixels along the side of a cell."""

_FLOOR, _WALL, _FOOD, _PACMAN, _SCARED, _WHITE = "#10141f", "#2f5d7c", "#f3e6c4", "#ffcf33", "#7f8cff", "#ffffff"
_GHOSTS = ("#ef5b5b", "#3ecf9a", "#f08ad2", "#ff9a3c")


def draw(maze: Maze, observation: Array, facing: int, ghosts: Sequence[tuple[int, bool]], score: float) -> Array:
    """An RGB frame with the score beneath it. `ghosts` holds each one's cell and whether it is scared."""
    image = _walls(maze).copy()
    pen = ImageDraw.Draw(image)
    for plane, radius in ((planes.DOTS, 2), (planes.CAPSULES, 5)):
        for cell in np.flatnonzero(observation[..., plane]).tolist():
            x, y = _centre(maze, cell)
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), _FOOD)
    cell = int(observation[..., planes.PLAYER].argmax())
    x, y = _centre(maze, cell)
    ahead, mouth = 90 * (facing - 1), 40 if (x + y) // CELL % 2 else 15
    pen.pieslice((x - 8, y - 8, x + 8, y + 8), ahead + mouth, ahead - mouth, _PACMAN)
    for number, (cell, scared) in enumerate(ghosts):
        _ghost(pen, *_centre(maze, cell), _SCARED if scared else _GHOSTS[number % len(_GHOSTS)])
    pen.text((CELL // 2, maze.height * CELL + 2), f"score {score:.0f}", _FOOD)
    return np.array(image)


def _centre(maze: Maze, cell: int) -> tuple[int, int]:
    row, column = divmod(cell, maze.width)
    return column * CELL + CELL // 2, row * CELL + CELL // 2


@lru_cache(maxsize=4)
def _walls(maze: Maze) -> Image.Image:
    image = Image.new("RGB", (maze.width * CELL, (maze.height + 1) * CELL), _FLOOR)
    pen, walls = ImageDraw.Draw(image), set(maze.find(WALL))
    for cell in walls:
        east, south = cell + 1 if (cell + 1) % maze.width else cell, cell + maze.width
        block = [south + 1] if {cell + 1, south} <= walls and east != cell else []
        for other in walls.intersection((cell, east, south, *block)):
            (left, top), (right, bottom) = _centre(maze, cell), _centre(maze, other)
            pen.rounded_rectangle((left - 5, top - 5, right + 5, bottom + 5), 4, _WALL)
    return image


def _ghost(pen: ImageDraw.ImageDraw, x: int, y: int, colour: str) -> None:
    pen.pieslice((x - 8, y - 8, x + 8, y + 8), 180, 360, colour)
    hem = [(x + 8 - 4 * k, y + 8 - 3 * (k % 2)) for k in range(5)]
    pen.polygon([(x - 8, y), (x + 8, y), *hem], colour)
    for eye in (x - 3, x + 3):
        pen.ellipse((eye - 2, y - 4, eye + 2, y + 1), _WHITE)
        pen.rectangle((eye, y - 2, eye + 1, y - 1), _FLOOR)
