"""A closed course of gates. A gate is x, y and z of its centre in metres, and the heading to fly through it on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import InputError, number

OPENING, BAR = 2.0, 0.06
"""The side of a gate's square opening, and the radius of the bars around it."""
MOST_GATES = 50
CIRCUIT = ((7, 0, 1.5), (13, 4, 3), (11, 11, 4), (4, 8, 2), (-3, 12, 1.5), (-7, 6, 3), (0, 0, 1.5))

_WOBBLE = np.array([0.4, 0.4, 0.25, math.radians(10)])
_LOWEST, _HIGHEST, _FARTHEST = 1.5, 100, 1000
_LEAST_GAP = 3.5  # frames that are this far apart cannot touch, however they wobble
_FORM = "(x, y, z) in metres, or (x, y, z, heading) with the heading in degrees from +x towards +y"


def read_course(course: Any) -> Floats:
    """A row for each gate, with its heading in radians. One that is not given lies halfway through the gate's turn."""
    rows = _listed(course)
    if rows is None:
        raise InputError(f"course must be a list of gates, each {_FORM}, not {course!r}.")
    if not 2 <= len(rows) <= MOST_GATES:
        raise InputError(f"course must have 2 to {MOST_GATES} gates, not {len(rows):,}.")
    gates = np.array([_read_gate(row, f"gate {count} of the course") for count, row in enumerate(rows, 1)])
    gaps = np.linalg.norm(gates[:, None, :2] - gates[:, :2], axis=2)
    for first, second in np.argwhere(np.triu(gaps < _LEAST_GAP, 1)):
        raise InputError(
            f"Gates {first + 1} and {second + 1} of the course stand {gaps[first, second]:.3g} m apart on the floor. "
            f"Leave at least {_LEAST_GAP:g} m. The course closes by itself, so list each gate once."
        )
    arriving = gates[:, :2] - np.roll(gates[:, :2], 1, axis=0)
    arriving /= np.linalg.norm(arriving, axis=1, keepdims=True)
    through = arriving + np.roll(arriving, -1, axis=0)
    unset = np.isnan(gates[:, 3])
    for gate in np.flatnonzero(unset & (np.linalg.norm(through, axis=1) < 1e-6)):
        raise InputError(f"The course turns straight back at gate {gate + 1}. Give its heading: (x, y, z, degrees).")
    gates[unset, 3] = np.arctan2(through[unset, 1], through[unset, 0])
    return gates


def _listed(items: Any) -> Sequence[Any] | None:
    items = items.tolist() if isinstance(items, np.ndarray) else items
    return items if isinstance(items, list | tuple) else None


def _read_gate(row: Any, name: str) -> list[float]:
    values = _listed(row)
    if values is None or len(values) not in (3, 4):
        raise InputError(f"{name.capitalize()} must be {_FORM}, not {row!r}.")
    return [
        number(f"x of {name}", values[0], -_FARTHEST, _FARTHEST),
        number(f"y of {name}", values[1], -_FARTHEST, _FARTHEST),
        number(f"z of {name}, the height of its centre,", values[2], _LOWEST, _HIGHEST),
        math.radians(number(f"The heading of {name}", values[3])) if len(values) == 4 else math.nan,
    ]


def varied(gates: Floats, rng: np.random.Generator) -> Floats:
    """Each gate moved and turned a little, so that a memorised sequence of actions does not finish."""
    return gates + _WOBBLE * rng.uniform(-1, 1, gates.shape)


def turned(x: float, y: float, angle: float) -> tuple[float, float]:
    cos, sin = math.cos(angle), math.sin(angle)
    return x * cos - y * sin, x * sin + y * cos


def seen_from(gate: Sequence[float], point: Sequence[float]) -> tuple[float, float, float]:
    """How far a point is beyond a gate, to the left of its centre, and above it."""
    return *turned(point[0] - gate[0], point[1] - gate[1], -gate[3]), point[2] - gate[2]


def way_to(gate: Sequence[float], point: Sequence[float]) -> float:
    """Metres to the gate's centre, plus metres off the line through it: a gate cannot be entered from the side."""
    beyond, left, above = seen_from(gate, point)
    return math.hypot(beyond, left, above) + math.hypot(left, above)


def crossing(gate: Sequence[float], start: Sequence[float], end: Sequence[float]) -> tuple[float, bool] | None:
    """If a straight path goes forwards past the gate: after what share of its length, and whether inside it."""
    before, after = seen_from(gate, start), seen_from(gate, end)
    if not before[0] < 0 <= after[0]:
        return None
    share = before[0] / (before[0] - after[0])
    return share, all(abs(before[axis] + share * (after[axis] - before[axis])) < OPENING / 2 for axis in (1, 2))
