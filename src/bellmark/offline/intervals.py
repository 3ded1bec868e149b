"""Intervals from the influence that each independent part of a log has on an estimate."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.core.jit import kernel
from bellmark.formats.logs import Log
from bellmark.offline.model import CountedModel, ratio

LEAST_UNITS = 20
_BLOCKS = 200
_SHORTEST_BLOCK = 20

Interval = tuple[float, float]


class Units(NamedTuple):
    """The parts of a log that are taken to be independent: its episodes, with overlong ones cut into blocks of rows."""

    first_row: Ints
    """Where each starts, and last where they all end."""
    start: Ints
    """The state in which each begins an episode, or -1 if it goes on with one."""
    frontier: tuple[Ints, Ints]
    """As in `Log`."""

    @property
    def size(self) -> int:
        return len(self.start)

    def start_distribution(self, n_states: int) -> Floats:
        first = self.start[self.start >= 0]
        return np.bincount(first, minlength=n_states) / len(first)


def split(log: Log) -> Units:
    experience, starts = log.experience, log.starts
    rows = len(experience.state)
    block = max(rows // _BLOCKS, _SHORTEST_BLOCK)
    lengths = np.diff(starts, append=rows)
    long = lengths >= max(2 * block, rows // 10 if len(starts) >= LEAST_UNITS else 0)
    cuts = [
        np.arange(block, length - block + 1, block) + start
        for start, length in zip(starts[long], lengths[long], strict=True)
    ]
    first = np.concatenate([starts, *cuts])
    order = np.argsort(first, kind="stable")
    start = np.where(order < len(starts), experience.state[first[order]], -1)
    return Units(np.append(first[order], rows), start, log.frontier)


def surprises(
    model: CountedModel, units: Units, chosen: Ints, values: Floats, weight: Floats, *, by_action: bool = False
) -> Floats:
    """Σ weight(s, a) (r + γ V(s′) − V(s)) over the rows of each chosen unit. `by_action` puts Q(s, a) for V(s)."""
    census, sums, ahead = model.census, np.zeros(len(chosen)), model.look_ahead(values).ahead
    expected = model.reward + model.gamma * ahead if by_action else values[census.state]
    of_pairs = np.column_stack([weight, expected, ratio(ahead, 1 - model.ending), model.stand_in])
    _, _, reward, next_state, terminated, _ = census.experience
    _add_up(
        units.first_row,
        chosen,
        census.pair_of_step,
        reward,
        next_state,
        terminated,
        of_pairs,
        values,
        model.gamma,
        sums,
    )
    return sums


@kernel
def _add_up(
    first_row: Ints, chosen: Ints, pair: Ints, reward: Floats, next_state: Ints, terminated: Bools,
    of_pairs: Floats, values: Floats, gamma: float, sums: Floats,
) -> None:  # fmt: skip
    for at, unit in enumerate(chosen):
        for row in range(first_row[unit], first_row[unit + 1]):
            p = pair[row]
            weight, expected, after, stand_in = of_pairs[p, 0], of_pairs[p, 1], of_pairs[p, 2], of_pairs[p, 3]
            if terminated[row]:
                after = 0.0
            elif next_state[row] >= 0:  # it also speaks for the steps whose next state is unknown
                after += stand_in * (values[next_state[row]] - after)
            sums[at] += weight * (reward[row] + gamma * after - expected)


def start_influence(units: Units, first_values: Floats) -> tuple[float, Floats]:
    """The mean of the values of the episodes' first states, and how far each unit pulls it."""
    begins = (units.start >= 0) & ~np.isnan(first_values)
    count, mean = begins.sum(), float(first_values[begins].mean())
    return mean, np.where(begins, first_values - mean, 0) / np.sqrt(count * max(count - 1, 1))


def frontier_variance(model: CountedModel, units: Units, flow: Floats, values: Floats) -> float:
    """The model guesses the worth of a state at which the log only breaks off, and no scatter of rows shows the error.

    Each such state is taken to differ from the guess as the known states do from one another. The guess is a mean over
    known states, so it also has an error that all of them share.
    """
    rows, stranger = units.frontier
    if not len(rows):
        return 0
    pair = model.census.pair_of_step[rows]
    arrivals = model.gamma * np.bincount(stranger, flow[pair] / model.visits[pair])
    known = model.by_state(flow) / flow.sum()
    return float(values[:-1].var() * (arrivals @ arrivals + arrivals.sum() ** 2 * (known @ known)))


def interval(estimate: float, influence: Floats, more_variance: float = 0) -> Interval | None:
    """A 95% interval, or None from too few units.

    Where a few units dominate, the variance is itself unsure, so the degrees of freedom are Satterthwaite's. Where they
    pull one way, as rare rewards do, that side grows by the first Cornish-Fisher term.
    """
    if len(influence) < LEAST_UNITS:
        return None
    pulls = influence - influence.mean()
    seen = float(pulls @ pulls)
    error = float(np.sqrt(seen * len(pulls) / (len(pulls) - 1) + more_variance))
    pulls /= np.sqrt(seen) or 1
    squares = pulls * pulls
    freedom = min(len(pulls) - 1, 3 / max(squares @ squares, 1e-12))
    reach, skew = float(stdtrit(freedom, 0.975)), 1.45 * float(squares @ pulls)
    return estimate - error * (reach + max(-skew, 0)), estimate + error * (reach + max(skew, 0))
