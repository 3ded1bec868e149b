"""The driver that samples an environment's table in a compiled loop."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints, State
from bellmark.core.experience import Experience
from bellmark.core.jit import compiled, hot, kernel
from bellmark.core.random import Stream, new_stream, uniform
from bellmark.envs.simulator import EPISODE_CAP
from bellmark.envs.table import Table
from bellmark.tabular.learner import Actor


class World(NamedTuple):
    """A table laid out for drawing from it. The start distribution is one more row of outcomes."""

    span: Ints  # (states, actions, 2): the first outcome of each pair, and how many it has
    start_span: Ints
    cumulative: Floats  # of the probabilities within each row
    guide: Ints  # entry k of a row of n is the first outcome whose cumulative exceeds k / n
    after: Ints
    ends: Bools
    reward: Floats
    certain: bool  # every pair has one outcome, so no span needs looking up
    time_limit: int
    stream: Stream


class Tally(NamedTuple):
    """Where a driver stands, and what it has counted."""

    counts: Ints
    sums: Floats

    @classmethod
    def new(cls) -> "Tally":
        return cls(np.zeros(5, np.int64), np.zeros(3))


STEPS, EPISODES, EPISODE_STEPS, STATE, ACTION = range(5)  # in `counts`
EPISODE_RETURN, RETURNS, SQUARED_RETURNS = range(3)  # in `sums`


@hot
def _draw(world: World, span: Ints) -> int:
    """An outcome of one row, in constant expected time (Chen and Asau, 1974)."""
    first, size = span[0], span[1]
    if size == 1:
        return first
    u = uniform(world.stream)
    outcome = world.guide[first + np.uint32(u * size)]
    outcome += np.uint32(world.cumulative[outcome] <= u)  # the likely step, without a branch to mispredict
    while world.cumulative[outcome] <= u:
        outcome += np.uint32(1)
    return outcome


@hot
def write(
    log: Experience, row: int, state: int, action: int, reward: float, after: int, terminated: bool, truncated: bool
) -> None:
    log.state[row], log.action[row], log.reward[row], log.next_state[row] = state, action, reward, after
    log.terminated[row], log.truncated[row] = terminated, truncated


# Inlined into each learner's own `sample`, because a kernel that is handed a function cannot be cached.
@compiled(inline="always")
def drive(
    begin: Callable[..., int],
    step: Callable[..., int],
    arrays: Any,
    world: World,
    tally: Tally,
    steps: int,
    episodes: int,
    log: Experience,
) -> None:
    """Act and learn for `steps` steps or `episodes` episodes. A `log` that has rows is filled from the top."""
    counts, sums = tally
    length, total = counts[EPISODE_STEPS], sums[EPISODE_RETURN]
    state, action = np.uint64(counts[STATE]), np.uint64(counts[ACTION])
    taken = ended = 0
    while taken < steps and ended < episodes:
        if length == 0:
            state, total = np.uint64(world.after[_draw(world, world.start_span)]), 0.0
            action = np.uint64(begin(arrays, state))
        outcome = state * np.uint64(world.span.shape[1]) + action
        if not world.certain:
            outcome = np.uint64(_draw(world, world.span[state, action]))
        after, reward, terminated = np.uint64(world.after[outcome]), world.reward[outcome], world.ends[outcome]
        length += 1
        total += reward
        truncated = length == world.time_limit
        if len(log.state):
            write(log, taken, state, action, reward, -1 if terminated else np.int64(after), terminated, truncated)  # type: ignore[arg-type]
        action = np.uint64(step(arrays, state, action, reward, after, terminated, truncated))
        state = after
        taken += 1
        if terminated or truncated:
            length, ended = 0, ended + 1
            sums[RETURNS] += total
            sums[SQUARED_RETURNS] += total * total
    counts[STEPS] += taken
    counts[EPISODES] += ended
    counts[EPISODE_STEPS], counts[STATE], counts[ACTION], sums[EPISODE_RETURN] = length, state, action, total


class TableDriver:
    """Feeds a learner with samples from a table. The learner never sees the table itself."""

    def __init__(self, learner: Actor, table: Table, seed: np.random.SeedSequence) -> None:
        self.learner, self.tally, self.world = learner, Tally.new(), _world(table, new_stream(seed))
        self.keys: Sequence[Hashable] = table.mdp.states
        learner.grow(len(self.keys))
        learner.set_legal(slice(None), table.legal)

    def advance(self, steps: int, episodes: int, log: Experience) -> None:
        self.learner.reserve(min(steps, len(self.world.after)))
        type(self.learner).sample(self.learner.arrays, self.world, self.tally, steps, episodes, log)

    def state(self) -> State:
        return self.tally._asdict() | {"stream": self.world.stream}

    def restore(self, state: State) -> bool:
        self.tally.counts[:], self.tally.sums[:], self.world.stream[:] = state["counts"], state["sums"], state["stream"]
        return True


def _world(table: Table, stream: Stream) -> World:
    mdp, rows = table.mdp, table.mdp.rows
    assert mdp.start is not None
    starts, sizes, n = np.flatnonzero(mdp.start), np.diff(rows.first_outcome), len(rows.next_state)
    # After the table's own rows come one that ends an episode begun in a terminal state, and the start.
    first = np.r_[rows.first_outcome, n + 1, n + 1 + len(starts)].astype(np.uint32)
    spans = np.column_stack([first[:-1], np.diff(first)])
    span = np.tile(spans[-2], (*table.legal.shape, 1))
    span[rows.pair_states(), rows.action] = spans[:-2]
    cumulative, guide = np.r_[rows.probability, 1, mdp.start[starts]], np.empty(first[-1], np.uint32)
    _accumulate(first, cumulative, guide)
    ends = np.r_[np.diff(rows.first_pair)[rows.next_state] == 0, True, np.zeros(len(starts), bool)]
    after = np.where(ends, 0, np.r_[rows.next_state, 0, starts]).astype(np.uint32)
    reward = np.r_[np.repeat(rows.reward, sizes) if mdp.outcome_reward is None else mdp.outcome_reward, 0]
    certain = n == len(sizes) == table.legal.size
    return World(
        span, spans[-1], cumulative, guide, after, ends, reward, certain, table.time_limit or EPISODE_CAP, stream
    )


@kernel
def _accumulate(first: Ints, cumulative: Floats, guide: Ints) -> None:
    for row in range(len(first) - 1):
        low, high = int(first[row]), int(first[row + 1])
        for outcome in range(low + 1, high):
            cumulative[outcome] += cumulative[outcome - 1]
        cumulative[high - 1] = 1.0
        outcome = low
        for k in range(high - low):
            while cumulative[outcome] <= k / (high - low):
                outcome += 1
            guide[low + k] = outcome
