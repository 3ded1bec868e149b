"""Models that never return to a state once they have left it, as when the date is part of the state.

One backup of each state solves them, if its successors come first.
"""

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import hot
from bellmark.core.rows import Indices, Rows
from bellmark.planning.backups import Bellman
from bellmark.planning.bounds import Answer

_NEW, _OPEN = 0.0, -1.0  # in place of a state's steps, until the search is through with it


def staged_optimum(bellman: Bellman) -> Answer | None:
    """None if there is a loop. A residual can add up only over the steps that an episode lasts."""
    n, gamma = bellman.n, bellman.gamma
    order, steps = np.empty(n, np.uint32), np.zeros(n)
    if not _successors_first(bellman.rows, order, steps, np.empty(n, np.uint32), np.empty(n, np.uint32)):
        return None
    bellman.gauss_seidel(values := np.zeros(n), order)
    found = bellman.backup(values, 100 * bellman.rounding * np.abs(values).max())  # the first of ties
    longest = min(steps.max(), 1 / (1 - gamma) if gamma < 1 else np.inf)
    return Answer(values, found.policy, 2 * longest * (found.size + found.noise))  # doubled, for rounding in `steps`


@hot
def _successors_first(rows: Rows, order: Indices, steps: Floats, path: Indices, cursor: Indices) -> bool:
    """A depth-first search, which stops at the first loop. `steps` gets the most that any policy can expect."""
    placed = 0
    for root in range(len(order)):
        depth, path[0] = 1 if steps[root] == _NEW else 0, root
        while depth:
            state = path[depth - 1]
            outcome, last = cursor[depth - 1], rows.first_outcome[rows.first_pair[state + 1]]
            if steps[state] == _NEW:
                outcome = rows.first_outcome[rows.first_pair[state]]
                for other in range(outcome, last):  # at once, or a long way on would come before a short way back
                    if steps[rows.next_state[other]] == _OPEN:
                        return False
                steps[state] = _OPEN
            while outcome < last and (steps[rows.next_state[outcome]] > 0 or rows.next_state[outcome] == state):
                outcome += np.uint32(1)
            if outcome < last:
                cursor[depth - 1], path[depth] = outcome, rows.next_state[outcome]
                depth += 1
                continue
            steps[state], order[placed] = _most_steps(rows, state, steps), state
            if steps[state] == np.inf:
                return False
            depth, placed = depth - 1, placed + 1
    return True


@hot
def _most_steps(rows: Rows, state: int, steps: Floats) -> float:
    """∞ if the state can be kept for ever, unless it is absorbing: every action keeps it, for nothing."""
    most, absorbing = 1.0, True
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        leaving, ahead = 0.0, 0.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            if rows.next_state[outcome] != state:
                leaving += rows.probability[outcome]
                ahead += rows.probability[outcome] * steps[rows.next_state[outcome]]
        most, absorbing = max(most, (1 + ahead) / leaving), absorbing and leaving == 0 and rows.reward[pair] == 0
    return 1.0 if absorbing else most
