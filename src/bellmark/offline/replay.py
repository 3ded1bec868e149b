"""TD and Q-learning, fed the rows of a log again and again."""

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.core.errors import InputError
from bellmark.core.experience import Experience
from bellmark.core.jit import kernel
from bellmark.offline.advice import best_pairs, without_loops
from bellmark.offline.model import CountedModel
from bellmark.tabular.rules import q_update, td_update

_UPDATES = 20_000_000
_MOST_PASSES = 20_000
_MOST_ENTRIES = 50_000_000


def _schedule(visits: Floats, alpha: float | None, passes: int | None) -> tuple[int, Floats, Floats]:
    """The passes, and for each entry its first α and the factor that α shrinks by at each visit.

    By default α falls from ½ to about one over the number of updates. Large steps carry rewards back along long
    episodes, and small ones average out the order of the rows.
    """
    passes = passes or (1 if alpha else int(np.clip(_UPDATES / visits.sum(), 5, _MOST_PASSES)))
    updates = np.maximum(passes * visits, 1)
    if alpha:
        return passes, np.full(visits.shape, float(alpha)), np.ones(visits.shape)
    return passes, np.full(visits.shape, 0.5), np.minimum(2 / updates, 1) ** (1 / updates)


def td_values(model: CountedModel, alpha: float | None, passes: int | None) -> Floats:
    """V of the logged behaviour. A row with an unknown next state teaches nothing, and a state with no other is NaN."""
    steps = model.census.experience
    usable = steps.terminated | (steps.next_state >= 0)
    visits = np.bincount(steps.state, usable, model.census.n_states).astype(float)
    values = np.where(visits > 0, 0, model.usual_values[:-1])
    passes, rates, decay = _schedule(visits, alpha, passes)
    for _ in range(passes):
        _td_pass(*steps, usable, model.gamma, values, rates, decay)
    return np.where(visits > 0, values, np.nan)


@kernel
def _td_pass(
    state: Ints, action: Ints, reward: Floats, after: Ints, terminated: Bools, truncated: Bools,
    usable: Bools, gamma: float, values: Floats, rates: Floats, decay: Floats,
) -> None:  # fmt: skip
    for row in range(len(state)):
        if usable[row]:
            target = reward[row] if terminated[row] else reward[row] + gamma * values[after[row]]
            td_update(values, state[row], target, rates[state[row]])
            rates[state[row]] *= decay[state[row]]


def q_choice(model: CountedModel, left_out: Bools | None, alpha: float | None, passes: int | None) -> Ints:
    """The greedy pair of each state after Q-learning. An action without rows holds −∞, so it is never chosen."""
    census, steps = model.census, model.census.experience
    shape = census.n_states, int(census.action.max()) + 1
    if shape[0] * shape[1] > _MOST_ENTRIES:
        raise InputError(
            f"Q-learning keeps at most {_MOST_ENTRIES:,} values, and {shape[0]:,} states with {shape[1]:,} actions "
            "need more. Use --method model."
        )
    usable = _followed(steps, np.ones(len(steps.state), bool) if left_out is None else ~left_out, shape[0])
    entry = np.ravel_multi_index((steps.state, steps.action), shape)
    visits = np.bincount(entry, usable, shape[0] * shape[1]).reshape(shape).astype(float)
    q = np.where(visits > 0, 0, -np.inf)
    if not usable.any():
        return np.full(census.n_states, -1)
    passes, rates, decay = _schedule(visits, alpha, passes)
    for _ in range(passes):
        _q_pass(*steps, usable, model.gamma, q, rates, decay)
    worth = q[census.state, census.action]
    best = best_pairs(model, worth)
    return without_loops(model, np.where(worth[best] > -np.inf, best, -1))


def _followed(steps: Experience, rows: Bools, n_states: int) -> Bools:
    """Of `rows`, those that end the episode or lead to a state in which another of them starts."""
    while True:
        known = np.append(np.bincount(steps.state, rows, n_states) > 0, False)
        usable = rows & (steps.terminated | known[steps.next_state])
        if np.array_equal(usable, rows):
            return usable
        rows = usable


@kernel
def _q_pass(
    state: Ints, action: Ints, reward: Floats, after: Ints, terminated: Bools, truncated: Bools,
    usable: Bools, gamma: float, q: Floats, rates: Floats, decay: Floats,
) -> None:  # fmt: skip
    for row in range(len(state)):
        if usable[row]:
            s, a = state[row], action[row]
            q_update(q, s, a, reward[row], after[row], terminated[row], rates[s, a], gamma)
            rates[s, a] *= decay[s, a]
