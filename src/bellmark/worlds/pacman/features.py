"""What matters about a move, worked out from the observation alone."""

from typing import Any

import numpy as np

from bellmark.core.arrays import Array, Floats, Ints
from bellmark.core.errors import InputError
from bellmark.core.jit import kernel
from bellmark.worlds.pacman.planes import CAPSULES, DOTS, GHOSTS, HOMES, PLANES, PLAYER, SCARED, WALLS, WAYS

# There is no "eats a dot". Its weight would be so small that a few deaths could turn its sign, and then he starves.
NAMES = (
    "bias",
    "distance to closest dot",
    "eats the last dot",
    "distance to closest ghost",
    "ghosts nearby",
    "risk of being caught",
    "eats a scared ghost safely",
)
HORIZON = 24
"""How many moves ahead the risk looks."""

GAMMA = 0.8
"""The features say nothing of what lies more than a few moves ahead, so a longer view would only add noise."""

_FAR = 100  # moves; the unit of distance, beyond which a ghost counts as absent
_TOLERANCE = 0.01  # a move is safe if its risk is within this of the least
_DETOUR = 10  # moves; a way to a dot that starts with an unsafe move counts as this much longer


def features(observation: Any, action: int) -> dict[str, float]:
    """The features of one move, by name."""
    return dict(zip(NAMES, of_every_move(observation)[action].tolist(), strict=True))


def of_every_move(observation: Any) -> Floats:
    """One row for each action, in a maze of any size."""
    board, values = np.array(observation, dtype=np.uint8, order="C"), np.empty((4, len(NAMES)))
    if board.shape[2:] == (PLANES,) and _describe(board.reshape(-1, PLANES), board.shape[1], values):
        return values
    raise InputError(
        f"Pacman's features need the game's own observation: {PLANES} planes, with Pacman on one of them. "
        f"This one has shape {board.shape}. Remove wrappers that change observations, or pass other features."
    )


@kernel
def _describe(board: Array, width: int, values: Floats) -> bool:
    """Fill in `values`, in the order of NAMES. Returns False if the board shows no Pacman."""
    cells, links, moves = _surroundings(board, width)
    if len(cells) == 0:
        return False
    to_dot, to_ghost = _distances(board, cells, links, DOTS), _distances(board, cells, links, GHOSTS)
    dots, least = 0, 1.0
    for cell in cells:
        dots += board[cell, DOTS]
    risk = _risk(board, cells, links, moves, DOTS if dots == 1 else CAPSULES)
    for after in links[0]:
        least = min(least, risk[after]) if after >= 0 else least
    for action in range(4):
        after = max(links[0, action], 0)
        here, nearby = board[cells[after]], 0
        for place in (after, links[after, 0], links[after, 1], links[after, 2], links[after, 3]):
            nearby += board[cells[place], GHOSTS] if place >= 0 else 0
        safe = risk[after] <= least + _TOLERANCE
        values[action, 0] = 1.0
        values[action, 1] = (to_dot[after] if safe else to_dot[0] + _DETOUR) / _FAR
        values[action, 2] = here[DOTS] > 0 and dots == 1
        values[action, 3] = min(to_ghost[after], _FAR) / _FAR
        values[action, 4] = min(nearby, 4) / 4
        values[action, 5] = risk[after] ** 4  # small risks are overstated, and would blur the weight
        values[action, 6] = safe and here[SCARED] > 0
    return True


@kernel
def _surroundings(board: Array, width: int) -> tuple[Ints, Ints, Ints]:
    """Number the places that Pacman can reach, nearest first, so that he stands on place 0.

    Returns each place's cell, the place to its north, east, south and west (−1 for a wall), and the moves to it.
    """
    size, count = len(board), 0
    cells, moves, places = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    links = np.empty((size, 4), np.int64)
    for cell in range(size):
        places[cell] = -1
        if board[cell, PLAYER] and count == 0:
            cells[0], moves[0], places[cell], count = cell, 0, 0, 1
    place = 0
    while place < count:
        for way, stride in enumerate((-width, 1, width, -1)):
            cell = cells[place] + stride
            is_open = 0 <= cell < size and not board[cell, WALLS]
            if is_open and places[cell] < 0:
                cells[count], moves[count], places[cell] = cell, moves[place] + 1, count
                count += 1
            links[place, way] = places[cell] if is_open else -1
        place += 1
    return cells[:count], links, moves


@kernel
def _distances(board: Array, cells: Ints, links: Ints, plane: int) -> Ints:
    """The moves from each place to the closest thing on a plane, by breadth-first search from all of those."""
    found, queue = np.empty(len(cells), np.int64), np.empty(len(cells), np.int64)
    unreached, head, tail = len(cells) + _FAR, 0, 0
    for place in range(len(cells)):
        found[place] = unreached
        if board[cells[place], plane]:
            found[place], queue[tail] = 0, place
            tail += 1
    while head < tail:
        for way in range(4):
            after = links[queue[head], way]
            if after >= 0 and found[after] == unreached:
                found[after], queue[tail] = found[queue[head]] + 1, after
                tail += 1
        head += 1
    return found


@kernel
def _risk(board: Array, cells: Ints, links: Ints, moves: Ints, refuge: int) -> Floats:
    """For a first move to each place, the chance of being caught within HORIZON moves on the safest route from there.

    R(t, c) = h(t, c) + (1 − h(t, c)) min R(t + 1, c′), over the neighbours c′ of c, where h is the hazard.
    It errs on the high side, since the route is fixed in advance and its meetings count as independent.
    Only this sees a trap, such as a dead end with a ghost at its mouth, while there is still time to leave.
    A route may end on the plane `refuge`: at a capsule, or at the last dot.
    """
    near, fright, about_to_eat = 0, 0, False
    while near < len(cells) and moves[near] <= 2 * HORIZON:  # no ghost further off can meet Pacman in time
        fright = max(fright, board[cells[near], SCARED])
        about_to_eat |= fright > 0 and moves[near] <= 3
        near += 1
    risk, bold, scared = np.zeros((HORIZON, near)), np.zeros((near, 4)), np.zeros((near, 4))
    for place in range(near):
        here = board[cells[place]]
        choices = here[WAYS] + here[WAYS + 1] + here[WAYS + 2] + here[WAYS + 3]
        for way in range(4):
            if here[WAYS + way]:
                bold[place, way], scared[place, way] = here[GHOSTS] / choices, (here[SCARED] > 0) / choices
            if about_to_eat and here[HOMES] and links[place, way] >= 0:  # an eaten ghost starts again, not scared
                bold[place, way] += 0.5
    _add_hazard(risk, links, bold, 0)
    if 0 < fright < HORIZON:
        _add_hazard(risk, links, scared, fright)
    for t in range(HORIZON - 1, -1, -1):
        for place in range(near):
            if moves[place] > t + 1:
                break
            hazard, onward = min(risk[t, place], 1.0), 0.0 if t + 1 == HORIZON else 1.0
            for way in range(4):
                if onward > 0 and links[place, way] >= 0:
                    onward = min(onward, risk[t + 1, links[place, way]])
            risk[t, place] = 0.0 if board[cells[place], refuge] else hazard + (1 - hazard) * onward
    return risk[0]


@kernel
def _add_hazard(hazard: Floats, links: Ints, leaving: Floats, fright: int) -> None:
    """Add how many random ghosts are expected on each place just before or just after their move number t.

    `leaving` starts as the expected number that leave each place in each direction, and is used up.
    """
    near, arriving = len(leaving), np.zeros(leaving.shape)  # by the side that they come from
    for t in range(len(hazard)):
        if t < fright and (fright - t) % 2:  # half speed
            continue
        for place in range(near):
            for way in range(4):
                if leaving[place, way] > 0 and 0 <= links[place, way] < near:
                    arriving[links[place, way], (way + 2) % 4] = leaving[place, way]
        for place in range(near):
            before, after, exits = 0.0, 0.0, 0
            for way in range(4):
                before += leaving[place, way]
                after += arriving[place, way]
                exits += links[place, way] >= 0
            hazard[t, place] += (before + after) * (t >= fright)
            for way in range(4 if before + after > 0 else 0):
                onward = (after - arriving[place, way]) / (exits - 1) if exits > 1 else after
                leaving[place, way], arriving[place, way] = onward * (links[place, way] >= 0), 0.0
