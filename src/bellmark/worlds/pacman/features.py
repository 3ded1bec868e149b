"""What matters about a move, worked out from the observation alone. Every feature lies between 0 and 1."""

from typing import Any

import numpy as np

from bellmark.core.arrays import Array, Floats, Ints
from bellmark.core.errors import InputError
from bellmark.core.jit import kernel
from bellmark.worlds.pacman.planes import DOTS, GHOSTS, PLANES, PLAYER, SCARED, WALLS, WAYS

NAMES = (
    "bias",
    "distance to closest dot",
    "heads for closest dot",
    "eats dot",
    "eats last dot",
    "distance to closest ghost",
    "ghosts nearby",
    "risk of being caught",
    "eats scared ghost",
)
HORIZON = 12
"""How many moves ahead the risk looks."""

_FAR = 100  # moves; distances count up to here, as a share of it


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
    risk, dots = _risk(board, cells, links, moves), 0
    for cell in cells:
        dots += board[cell, DOTS]
    for action in range(4):
        after = max(links[0, action], 0)
        here, nearby = board[cells[after]], 0
        for place in (after, links[after, 0], links[after, 1], links[after, 2], links[after, 3]):
            nearby += board[cells[place], GHOSTS] if place >= 0 else 0
        wins = here[DOTS] > 0 and dots == 1
        values[action, 0] = 1.0
        values[action, 1] = min(to_dot[after], _FAR) / _FAR
        values[action, 2] = to_dot[after] < to_dot[0]
        values[action, 3] = here[DOTS] > 0
        values[action, 4] = wins
        values[action, 5] = min(to_ghost[after], _FAR) / _FAR
        values[action, 6] = min(nearby, 4) / 4
        values[action, 7] = 0.0 if wins else risk[after]
        values[action, 8] = here[SCARED] > 0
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
def _risk(board: Array, cells: Ints, links: Ints, moves: Ints) -> Floats:
    """For a first move to each place, the chance of being caught within HORIZON moves on the safest route from there.

    R(t, c) = h(t, c) + (1 − h(t, c)) min R(t + 1, c′), over the neighbours c′ of c, where h is the hazard.
    Only this sees a trap, such as a dead end with a ghost at its mouth, while there is still time to leave.
    """
    near = 0  # no ghost beyond these places can meet Pacman in time
    while near < len(cells) and moves[near] <= 2 * HORIZON:
        near += 1
    risk = np.zeros((HORIZON, near))
    for place in range(near):
        here = board[cells[place]]
        if here[GHOSTS]:
            _add_hazard(risk, links, place, here[WAYS:], 0)
        if 0 < here[SCARED] < HORIZON:
            _add_hazard(risk, links, place, here[WAYS:], np.int64(here[SCARED]))
    for t in range(HORIZON - 1, -1, -1):
        for place in range(near):
            if moves[place] > t + 1:
                break
            hazard, onward = min(risk[t, place], 1.0), 0.0 if t == HORIZON - 1 else 1.0
            for way in range(4):
                if onward > 0 and links[place, way] >= 0:
                    onward = min(onward, risk[t + 1, links[place, way]])
            risk[t, place] = hazard + (1 - hazard) * onward
    return risk[0]


@kernel
def _add_hazard(hazard: Floats, links: Ints, start: int, ways: Array, scared: int) -> None:
    """Add the chance that a random ghost is on a place just before or just after its move number t."""
    near = hazard.shape[1]
    leaving, arriving = np.zeros((near, 4)), np.zeros((near, 4))  # by place and direction
    choices = 0
    for way in range(4):
        choices += ways[way] > 0
    for way in range(4):
        leaving[start, way] = 1 / choices if ways[way] else 0.0
    for t in range(HORIZON):
        if t < scared and (scared - t) % 2:  # half speed
            continue
        for place in range(near):
            for way in range(4):
                chance, after = leaving[place, way], links[place, way]
                if chance > 0 and 0 <= after < near:
                    hazard[t, place] += chance * (t >= scared)
                    hazard[t, after] += chance * (t >= scared)
                    back, choices = (way + 2) % 4, 0
                    for onward in range(4):
                        choices += onward != back and links[after, onward] >= 0
                    for onward in range(4):
                        if links[after, onward] >= 0 and (onward != back or choices == 0):
                            arriving[after, onward] += chance / max(choices, 1)
                leaving[place, way] = 0.0
        leaving, arriving = arriving, leaving
