"""Expected total reward, γ = 1, where a policy may never end.

Three steps leave a model in which some policy ends and all that do not end lose without limit, which is a stochastic
shortest path problem (Bertsekas and Tsitsiklis, 1991):

1. Each set of states that can be toured for ever at no reward becomes one state, which may stop there with 0.
2. Any other loop must lose on average. If not, the model is refused.
3. States that cannot be sure of ending are worth −∞, and the pairs that may lead to them are dropped.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.core.errors import InputError, quoted
from bellmark.core.rows import Rows
from bellmark.planning.average import gain_signs
from bellmark.planning.backups import Bellman
from bellmark.planning.bounds import Answer
from bellmark.planning.chains import chain_of, dense_solver
from bellmark.planning.graphs import chosen_pairs, end_components, routes, sure_routes
from bellmark.planning.merging import merge
from bellmark.planning.optimum import in_one_pass, optimum

_QUICK_DENSE, _MOST_DENSE = 600, 4000  # states


def total_optimum(rows: Rows, states: Sequence[Hashable], method: str = "auto", tol: float | None = None) -> Answer:
    """The bound covers the states whose value is finite."""
    bellman = Bellman(rows, 1.0)
    if answer := in_one_pass(bellman, method, tol):
        return answer
    part, idle = end_components(rows, rows.reward == 0)
    merged, origin = _merge_idle_loops(rows, part, idle)
    _refuse_loops_that_do_not_lose(merged, lambda pair: states[rows.pair_states()[origin[pair]]])
    ending, safe = sure_routes(merged)
    doomed = (ending < 0) & ~merged.terminal()
    policy = bellman.myopic  # as good as any where all is lost
    if not safe.any():
        return Answer(np.where(doomed, -np.inf, 0.0), policy, 0.0)
    if not safe.all():
        kept = np.flatnonzero(safe)
        merged, origin = merged.select(kept, merged.pair_states()[kept], merged.n_states), origin[kept]
        ending = np.where(ending < 0, -1, np.searchsorted(kept, ending)).astype(np.int32)

    values, chosen, bound = optimum(merged, 1.0, method, tol, ending)
    pairs = origin[chosen[chosen >= 0]]
    exits = rows.pair_states()[pairs]
    if idle.any():  # the other states of a merged set walk to the one whose pair was chosen
        walk = routes(rows, idle, np.bincount(exits, minlength=rows.n_states) > 0).policy
        policy = np.where(walk < 0, policy, walk)
    policy[exits] = pairs
    return Answer(np.where(doomed, -np.inf, values)[part], policy, bound)


def chain_totals(chain: Rows) -> Floats:
    """The total reward of a model with no choices: ±∞ where it may gain or lose for ever, NaN where undefined."""
    n, owner, every = chain.n_states, chain.pair_states(), np.ones(len(chain.reward), bool)
    part, looping = end_components(chain, every)
    gaining, losing = (np.isin(part, part[owner[looping & (sign * chain.reward > 0)]]) for sign in (1, -1))
    if (mixed := gaining & losing).any():
        signs, _ = gain_signs(chain, part, mixed[owner])
        gaining, losing = gaining & (signs >= 0), losing & (signs <= 0)
    gaining, losing = (
        ends | (routes(chain, every, ends).policy >= 0) if ends.any() else ends for ends in (gaining, losing)
    )

    values, passing = np.zeros(n), np.flatnonzero(~looping & ~(gaining | losing)[owner])
    if len(passing):
        values = finite_chain_values(chain.select(passing, owner[passing], n), 1.0)
    values[gaining], values[losing], values[gaining & losing] = np.inf, -np.inf, np.nan
    return values


def finite_chain_values(chain: Rows, gamma: float) -> Floats:
    """The values of a model with no choices, which at γ = 1 must end. They are NaN if beyond float64."""
    start = Bellman(chain, gamma).start()
    if chain.n_states > _QUICK_DENSE:
        with suppress(InputError):  # for a chain so slow that only elimination will do
            return optimum(chain, gamma, policy=start.policy).values
    if chain.n_states > _MOST_DENSE:
        return np.where(chain.terminal(), 0, np.nan)
    return dense_solver(chain_of(chain, gamma, start.policy))(start.residual)


def _merge_idle_loops(rows: Rows, part: Ints, idle: Bools) -> tuple[Rows, Ints]:
    """The model after step 1, and for each of its pairs the one that it came from. States keep their numbers."""
    if not idle.any():
        return rows, np.arange(len(idle), dtype=np.int32)
    if (part == np.arange(len(part))).all():  # nothing to merge: a pair that waits for nothing stops instead
        n, waits = rows.n_states, np.bincount(rows.pair_states()[idle], minlength=rows.n_states)
        absorbing = (waits > 0) & (waits == np.diff(rows.first_pair))  # to enter one is to stop too
        next_state = np.where(absorbing, n, np.arange(n)).astype(np.uint32)[rows.next_state]
        next_state[np.repeat(idle, np.diff(rows.first_outcome))] = n
        first_pair = np.append(rows.first_pair, rows.first_pair[-1])
        return rows._replace(first_pair=first_pair, next_state=next_state), np.arange(len(idle), dtype=np.int32)
    idling, kept = np.flatnonzero(idle), ~idle
    kept[idling[np.unique(part[rows.pair_states()[idling]], return_index=True)[1]]] = True  # one a set, which now stops
    merged, origin = merge(rows, part, kept, rows.n_states + 1)
    merged.next_state[np.repeat(idle[origin], np.diff(merged.first_outcome))] = rows.n_states
    return merged, origin


def _refuse_loops_that_do_not_lose(rows: Rows, state_of: Callable[[int], Hashable]) -> None:
    if not (rows.reward > 0).any():
        return
    owner = rows.pair_states()
    part, inside = end_components(rows, np.ones(len(owner), bool))
    inside &= np.isin(part, part[owner[inside & (rows.reward > 0)]])[owner]
    if not inside.any():
        return
    loop, gains = end_components(rows, inside & (rows.reward >= 0))[1], True
    if not loop.any():
        signs, policy = gain_signs(rows, part, inside)
        worst = signs[owner[inside]].max()
        if worst < 0:
            return
        loop, gains = end_components(rows, chosen_pairs(rows, policy) & (signs == worst)[owner])[1], worst > 0
    fault = "gains for ever, so its total is infinite" if gains else "breaks even for ever, so its total is undefined"
    raise InputError(
        f"With gamma 1, a loop through state {quoted(state_of(int(np.where(loop, rows.reward, -np.inf).argmax())))} "
        f"{fault}.\nIf that loop is meant, use a gamma below 1, a horizon, or the long-run average (--average)."
    )
