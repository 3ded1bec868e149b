"""The race as a camera behind the drone sees it. It is drawn with Pillow, so it needs no OpenGL."""

import math
from collections.abc import Sequence
from itertools import pairwise

import mujoco
import numpy as np
from PIL import Image, ImageDraw

from bellmark.applications.drone_body import ARM, RADIUS, ROTORS
from bellmark.applications.drone_course import BAR, OPENING
from bellmark.core.arrays import Array, Floats

WIDTH, HEIGHT = 400, 260
_FINE = 2  # Pillow does not smooth edges, so a frame is drawn this much larger and then reduced
_FOCAL, _NEAREST = 0.7 * WIDTH * _FINE, 0.4
_BEHIND, _ABOVE, _PITCH = 3.6, 1.9, math.radians(25)
_SKY, _FLOOR, _GRID, _SHADOW, _TEXT = "#10141f", "#26344a", "#34465f", "#161e2c", "#f3e6c4"
_NEXT, _LATER, _PASSED, _TRAIL, _CRASH = "#ffcf33", "#7f8cff", "#3ecf9a", "#5fd4ff", "#ef5b5b"


class Camera:
    """A pinhole camera that draws lines whose width is given in metres."""

    def __init__(self, pen: ImageDraw.ImageDraw, subject: Floats, bearing: float) -> None:
        along, up = np.array([math.cos(bearing), math.sin(bearing), 0]), np.array([0, 0, 1])
        right, ahead = np.cross(along, up), along * math.cos(_PITCH) - up * math.sin(_PITCH)
        self.pen, self._eye = pen, subject - _BEHIND * along + _ABOVE * up
        self._axes = np.array([right, np.cross(ahead, right), ahead])

    def depth(self, point: Floats) -> float:
        return float(self._axes[2] @ (point - self._eye))

    def line(self, start: Floats, end: Floats, colour: str, metres: float = 0.0) -> None:
        near, far = sorted((self._axes @ (point - self._eye) for point in (start, end)), key=lambda point: point[2])
        if far[2] <= _NEAREST:
            return
        if near[2] < _NEAREST:
            near += (far - near) * (_NEAREST - near[2]) / (far[2] - near[2])
        ends = np.array([near, far])
        pixels = _FOCAL * ends[:, :2] / ends[:, 2:] + np.array([WIDTH, HEIGHT]) * _FINE / 2
        radii = np.maximum(_FOCAL * metres / 2 / ends[:, 2:], _FINE / 3)
        run, rise = pixels[1] - pixels[0]
        across = radii * np.array([-rise, run]) / (math.hypot(run, rise) or 1)
        self.pen.polygon(np.concatenate([pixels + across, (pixels - across)[::-1]]).ravel().tolist(), colour)
        for corners in np.hstack([pixels - radii, pixels + radii]).tolist() if metres else ():
            self.pen.ellipse(corners, colour)


def draw(
    gates: Sequence[Sequence[float]],
    passed: int,
    trail: Sequence[Sequence[float]],
    attitude: Floats,
    seconds: float,
    failure: str,
) -> Array:
    """An RGB frame. The drone is at the end of its `trail`, and the next gate is yellow."""
    image = Image.new("RGB", (WIDTH * _FINE, HEIGHT * _FINE), _SKY)
    pen, path, course = ImageDraw.Draw(image), np.array(trail), np.array(gates)
    camera = Camera(pen, path[-1], _bearing(path, course[-1, 3]))
    colours = [_PASSED] * passed + [_NEXT] + [_LATER] * len(gates)
    bars = [(bar, colour) for gate, colour in zip(course, colours, strict=False) for bar in _frame(gate)]
    drone = _drone(path[-1], attitude, _CRASH if failure else _TEXT)
    lines = [(*bar, colour, 2 * BAR) for bar, colour in bars] + drone
    _floor(camera, path[-1])
    for start, end, _, metres in lines:
        camera.line(start * (1, 1, 0), end * (1, 1, 0), _SHADOW, metres)
    lines += [(start, end, _TRAIL, 0.02) for start, end in pairwise(path[-20:])]
    for line in sorted(lines, key=lambda line: -camera.depth((line[0] + line[1]) / 2)):
        camera.line(*line)
    _map(pen, course, colours, path)
    image = image.reduce(_FINE)
    caption = f"gates {passed} of {len(gates)}    {seconds:.1f} s    {failure}"
    ImageDraw.Draw(image).text((8, 6), caption, _TEXT, font_size=13, stroke_width=2, stroke_fill=_SKY)
    return np.array(image)


def _bearing(path: Floats, first: float) -> float:
    """That of a camera on a rope behind the drone, which turns smoothly however the drone darts about."""
    bearing = first
    for east, north, _ in np.diff(path, axis=0).tolist():
        bearing = math.atan2(_BEHIND * math.sin(bearing) + north, _BEHIND * math.cos(bearing) + east)
    return bearing


def _floor(camera: Camera, subject: Floats) -> None:
    horizon = HEIGHT * _FINE / 2 - _FOCAL * math.tan(_PITCH)
    camera.pen.rectangle((0, horizon, WIDTH * _FINE, HEIGHT * _FINE), _FLOOR)
    middle = np.round(subject / 2) * (2, 2, 0)
    for along, across in (np.eye(3)[[0, 1]], np.eye(3)[[1, 0]]):
        for offset in range(-30, 31, 2):
            camera.line(middle + offset * across - 30 * along, middle + offset * across + 30 * along, _GRID)


def _frame(gate: Floats) -> list[tuple[Floats, Floats]]:
    half = OPENING / 2 + BAR
    left, up = half * np.array([-math.sin(gate[3]), math.cos(gate[3]), 0]), np.array([0, 0, half])
    posts = [((gate[:3] + side) * (1, 1, 0), gate[:3] + side + up) for side in (left, -left)]
    return posts + [(gate[:3] + level + left, gate[:3] + level - left) for level in (up, -up)]


def _drone(position: Floats, attitude: Floats, colour: str) -> list[tuple[Floats, Floats, str, float]]:
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, attitude)
    plane = rotation.reshape(3, 3).T[:2]
    angles = np.linspace(0, 2 * math.pi, 9)
    ring = (RADIUS - math.hypot(ARM, ARM)) * np.column_stack([np.cos(angles), np.sin(angles)]) @ plane
    lines = []
    for hub in position + ARM * np.array(ROTORS) @ plane:
        lines += [(position, hub, colour, 0.035), *((*chord, colour, 0.012) for chord in pairwise(hub + ring))]
    return lines


def _map(pen: ImageDraw.ImageDraw, course: Floats, colours: list[str], path: Floats) -> None:
    """The course from above, in the top right corner."""
    low, high, side = course[:, :2].min(0), course[:, :2].max(0), 76 * _FINE
    centre = np.array([WIDTH * _FINE - side / 2 - 4 * _FINE, side / 2 + 4 * _FINE])
    scale = side / ((high - low).max() + 6)

    def place(points: Floats) -> Floats:
        return centre + np.clip((points[:, :2] - (low + high) / 2) * (scale, -scale), -side / 2, side / 2)

    pen.rounded_rectangle([*(centre - side / 2), *(centre + side / 2)], 4 * _FINE, _SHADOW, _GRID)
    for gate, colour in zip(course, colours, strict=False):
        pen.line(place(np.array(_frame(gate)[-1])).ravel().tolist(), colour, 2 * _FINE)
    pen.line(place(path).ravel().tolist(), _TRAIL, _FINE)
    pen.circle(place(path)[-1].tolist(), 2 * _FINE, _TEXT)
