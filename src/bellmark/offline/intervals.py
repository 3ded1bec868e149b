"""Intervals from the influence that each independent part of a log has on an estimate."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bellmark.core.arrays import Floats, Ints
from bellmark.core.experience import Experience
from bellmark.core.jit import kernel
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

    @property
    def size(self) -> int:
        return len(self.start)

    def start_distribution(self, n_states: int) -> Floats:
        first = self.start[self.start >= 0]
        return np.bincount(first, minlength=n_states) / len(first)


def split(experience: Experience, starts: Ints) -> Units:
    """`starts` are the rows that begin an episode."""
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
    return Units(np.append(first[order], rows), start)


def surprises(
    model: CountedModel, units: Units, chosen: Ints, values: Floats, expected: Floats, weight: Floats
) -> Floats:
    """Σ weight(s, a) (r + γ V(s′) − expected(s, a)) over the rows of each chosen unit."""
    tally, sums = model.tally, np.zeros(len(chosen))
    pair = tally.pair_of_outcome
    onward = ratio(model.ahead(values), 1 - model.ending)[pair]
    after = np.append(values, 0)[tally.next_state]
    # A step whose next state is unknown tells nothing of it, and the steps that stand in for it tell that much more.
    after = np.where(tally.next_state < tally.unknown, onward + model.stand_in[pair] * (after - onward), after)
    after = np.where(tally.next_state == tally.unknown, onward, after)
    terms = np.column_stack([weight[pair], model.gamma * after - expected[pair]])
    _add_up(units.first_row, chosen, tally.outcome_of_step, tally.experience.reward, terms, sums)
    return sums


@kernel
def _add_up(first_row: Ints, chosen: Ints, outcome: Ints, reward: Floats, terms: Floats, sums: Floats) -> None:
    for at, unit in enumerate(chosen):
        for row in range(first_row[unit], first_row[unit + 1]):
            sums[at] += terms[outcome[row], 0] * (reward[row] + terms[outcome[row], 1])


def start_influence(units: Units, first_values: Floats) -> tuple[float, Floats]:
    """The mean of the values of the episodes' first states, and how far each unit pulls it."""
    begins = (units.start >= 0) & ~np.isnan(first_values)
    count, mean = begins.sum(), float(first_values[begins].mean())
    return mean, np.where(begins, first_values - mean, 0) / np.sqrt(count * max(count - 1, 1))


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
