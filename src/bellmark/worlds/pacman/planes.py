"""The observation: an array of (row, column, plane) that shows the whole board."""

WALLS, DOTS, CAPSULES, PLAYER = range(4)
GHOSTS = 4
"""How many ghosts that are not scared stand on the cell."""
SCARED = 5
"""Where a scared ghost stands, the number of moves for which it stays so."""
HOMES = 6
"""Where ghosts start, and start again once eaten."""
WAYS = 7
"""This plane and the next three: whether a ghost on the cell may go north, east, south or west next."""
PLANES = WAYS + 4
