"""Which states can lead to which: searches that look at a model's graph and not at its rewards."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Bools, Ints
from bellmark.core.jit import hot
from bellmark.core.rows import Indices, Rows
from bellmark.planning.backups import Pairs

Shares = NDArray[np.uint16]
"""Probabilities, in units of 1 / _WHOLE."""

_WHOLE = 60_000
_PLACED = 4  # after the three queues of `_walk_back`


class Inflow(NamedTuple):
    """The transitions of some pairs, reversed. State s is entered by `pair[first[s]:first[s + 1]]`."""

    first: Indices
    pair: Indices
    share: Shares  # of the probability that the pair moves to another state; self-loops are left out
    owner: Indices  # the state of each pair


class Routes(NamedTuple):
    order: Indices
    """All states, such that most moves lead to an earlier one."""
    policy: Pairs
    """For a state that can reach a goal, a pair that leads closer to one. Otherwise, and for a goal, -1."""


def chosen_pairs(rows: Rows, policy: Pairs) -> Bools:
    """A policy as a mask over the pairs."""
    chosen = np.zeros(len(rows.reward) + 1, bool)
    chosen[policy] = True
    return chosen[:-1]


def inflow(rows: Rows, allowed: Bools) -> Inflow:
    first, owner = np.zeros(rows.n_states + 2, np.uint32), rows.pair_states()
    _count_entries(rows, allowed, owner, first)
    np.cumsum(first, out=first)
    flow = Inflow(first, np.empty(first[-1], np.uint32), np.empty(first[-1], np.uint16), owner)
    _reverse(rows, allowed, flow)
    return flow


def routes(rows: Rows, allowed: Bools, goals: Bools, *, sure: float = 0.6, flow: Inflow | None = None) -> Routes:
    """A search back from the goals, and then from loops among the states that it has not reached.

    It is breadth-first, but prefers a state with a pair that sends the share `sure`, or failing that a half, of its
    moves to states already found. So the policy drifts towards the goals, and does not merely have a chance of one.
    """
    n, flow = rows.n_states, flow or inflow(rows, allowed)
    found = Routes(np.empty(n, np.uint32), np.full(n, -1, np.int32))
    queues, ends = np.empty((3, n), np.uint32), np.zeros((2, 3), np.int64)
    ends[1, 2] = goals.sum()
    queues[2, : ends[1, 2]] = np.flatnonzero(goals)
    level, sent = goals.astype(np.int8) * 3, np.zeros(len(allowed), np.uint16)
    _walk_back(rows, allowed, flow, sure, level, sent, queues, ends[0], ends[1], found)
    return found


def terminating(rows: Rows, policy: Pairs, fallback: Pairs) -> Pairs:
    """`policy`, with the actions of `fallback` wherever it would never end. If `fallback` surely ends, so does this."""
    ends = routes(rows, chosen_pairs(rows, policy), policy < 0).policy >= 0
    return np.where(ends, policy, fallback)


def sure_routes(rows: Rows) -> tuple[Pairs, Bools]:
    """A policy that ends with probability 1 wherever one does, and the pairs that leave that possible."""
    allowed, terminal = np.ones(len(rows.reward), bool), rows.terminal()
    flow = inflow(rows, allowed)
    while True:
        _drop_dead_ends(rows, flow, allowed, terminal)
        policy = routes(rows, allowed, terminal, flow=flow).policy
        lost = allowed & (policy < 0)[flow.owner]
        if not lost.any():
            return policy, allowed
        allowed &= ~lost


def end_components(rows: Rows, allowed: Bools) -> tuple[Ints, Bools]:
    """The largest sets of states that allowed pairs can tour for ever (de Alfaro, 1997).

    Returns a number for each state, equal within a set, and the pairs that stay inside their set.
    """
    n, inside = rows.n_states, allowed.copy()
    flow = inflow(rows, allowed)
    while True:
        _drop_dead_ends(rows, flow, inside, np.zeros(n, bool))
        if not inside.any():
            return np.arange(n), inside
        component = np.full(n, -1)
        _strong_components(flow, inside, component, np.zeros((5, n), np.int32))
        if not _drop_crossings(flow, inside, component):
            return component, inside


def _drop_dead_ends(rows: Rows, flow: Inflow, allowed: Bools, spared: Bools) -> None:
    """Disallows each pair that may enter a state, other than a spared one, which has no allowed move left."""
    moves = np.zeros(len(allowed), bool)
    moves[flow.pair] = True
    exits = np.bincount(flow.owner[moves & allowed], minlength=rows.n_states)
    stuck = np.flatnonzero((exits == 0) & ~spared)
    _cascade(flow, allowed, exits, np.resize(stuck, rows.n_states), len(stuck))


@hot
def all_may_end(rows: Rows, pairs: Pairs) -> bool:
    """Whether each of the pairs has an outcome that is terminal."""
    for pair in pairs:
        ends = False
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            ends |= rows.first_pair[rows.next_state[outcome]] == rows.first_pair[rows.next_state[outcome] + 1]
        if not ends:
            return False
    return True


@hot
def _count_entries(rows: Rows, allowed: Bools, owner: Indices, first: Indices) -> None:
    for pair in range(len(allowed)):
        if allowed[pair]:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                first[rows.next_state[outcome] + 2] += rows.next_state[outcome] != owner[pair]


@hot
def _reverse(rows: Rows, allowed: Bools, flow: Inflow) -> None:
    """`flow.first` comes in shifted by one place, and serves as each state's cursor."""
    for pair in range(len(allowed)):
        if allowed[pair]:
            moving, total = 0.0, 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                moving += rows.probability[outcome] * (rows.next_state[outcome] != flow.owner[pair])
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target = rows.next_state[outcome]
                if target != flow.owner[pair]:
                    entry = flow.first[target + 1]
                    earlier, total = np.uint16(total / moving * _WHOLE), total + rows.probability[outcome]
                    # A difference of rounded totals, so that the shares of a pair add up to the whole.
                    flow.pair[entry], flow.share[entry] = pair, np.uint16(total / moving * _WHOLE) - earlier
                    flow.first[target + 1] = entry + 1


@hot
def _walk_back(
    rows: Rows,
    allowed: Bools,
    flow: Inflow,
    sure: float,
    level: NDArray[np.int8],
    sent: Shares,
    queues: Indices,
    heads: Ints,
    tails: Ints,
    found: Routes,
) -> None:
    """A state of level 1, 2 or 3 waits in queue 0, 1 or 2, and the highest queue is served first."""
    placed, unreached, from_goals = 0, 0, True
    while placed < len(level):
        queue = 2 if heads[2] < tails[2] else 1 if heads[1] < tails[1] else 0
        if heads[queue] < tails[queue]:
            state = np.int64(queues[queue, heads[queue]])
            heads[queue] += 1
        else:
            while level[unreached] == _PLACED:
                unreached += 1
            state, from_goals = np.int64(_downstream(rows, allowed, level, unreached)), False
        if level[state] == _PLACED:
            continue
        level[state], found.order[placed] = _PLACED, state
        placed += 1
        for entry in range(flow.first[state], flow.first[state + 1]):
            pair = flow.pair[entry]
            source = flow.owner[pair]
            if level[source] < 3 and allowed[pair]:
                sent[pair] += flow.share[entry]
                queue = 2 if sent[pair] >= sure * _WHOLE else 1 if sent[pair] >= _WHOLE // 2 else 0
                if from_goals and (queue >= level[source] or sent[pair] > sent[found.policy[source]]):
                    found.policy[source] = pair
                if queue >= level[source]:
                    level[source], queues[queue, tails[queue]] = queue + 1, source
                    tails[queue] += 1


@hot
def _downstream(rows: Rows, allowed: Bools, level: NDArray[np.int8], state: int) -> int:
    """Where the likeliest moves from `state` stop or start to repeat. Level -1 marks the way."""
    while level[state] == 0:
        level[state], likeliest, successor = -1, 0.0, state
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            if allowed[pair]:
                for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                    if rows.probability[outcome] > likeliest and rows.next_state[outcome] != state:
                        likeliest, successor = rows.probability[outcome], rows.next_state[outcome]
        state = successor
    return state


@hot
def _cascade(flow: Inflow, allowed: Bools, exits: Ints, stuck: Ints, count: int) -> None:
    while count:
        count -= 1
        state = stuck[count]
        for entry in range(flow.first[state], flow.first[state + 1]):
            pair = flow.pair[entry]
            if allowed[pair]:
                allowed[pair] = False
                exits[flow.owner[pair]] -= 1
                if exits[flow.owner[pair]] == 0:
                    stuck[count] = flow.owner[pair]
                    count += 1


@hot
def _drop_crossings(flow: Inflow, allowed: Bools, component: Ints) -> bool:
    dropped = False
    for state in range(len(component)):
        for entry in range(flow.first[state], flow.first[state + 1]):
            pair = flow.pair[entry]
            if allowed[pair] and component[flow.owner[pair]] != component[state]:
                allowed[pair], dropped = False, True
    return dropped


@hot
def _strong_components(flow: Inflow, allowed: Bools, component: Ints, scratch: Ints) -> None:
    """Tarjan's algorithm without recursion. Each component is numbered by one of its states."""
    visit, lowest, cursor, path, pending = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    visits, waiting = 0, 0
    for root in range(len(component)):
        depth, path[0] = 0 if visit[root] else 1, root
        while depth:
            state = path[depth - 1]
            if not visit[state]:
                visits += 1
                visit[state], lowest[state], cursor[state], pending[waiting] = visits, visits, flow.first[state], state
                waiting += 1
            if cursor[state] < flow.first[state + 1]:
                pair = flow.pair[cursor[state]]
                other = flow.owner[pair]
                if allowed[pair] and not visit[other]:  # the edge is looked at again on the way back
                    path[depth] = other
                    depth += 1
                    continue
                if allowed[pair] and component[other] < 0:
                    lowest[state] = min(lowest[state], lowest[other])
                cursor[state] += 1
                continue
            depth -= 1
            while lowest[state] == visit[state] and component[state] < 0:
                waiting -= 1
                component[pending[waiting]] = state
