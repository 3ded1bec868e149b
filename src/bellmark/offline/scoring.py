"""What a policy is worth, by the evidence of a log."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.offline.advice import FEW_ROWS, Outlook, certain, outlook
from bellmark.offline.intervals import (
    LEAST_UNITS,
    Interval,
    Units,
    frontier_variance,
    interval,
    start_influence,
    surprises,
)
from bellmark.offline.model import CountedModel, ratio

Learner = Callable[[CountedModel, Bools | None], Ints]
"""Chooses a pair, or -1, for each state. It gets a counted model, and which rows that leaves out."""


@dataclass(frozen=True)
class Score:
    """A value at the episodes' first states. It or its interval is None where the log is too small to give one."""

    score: float | None
    interval: Interval | None
    coverage: float
    """The share of the policy's expected steps for which the log has at least five rows."""
    gain: float | None = None
    """Over the logged behaviour."""
    gain_interval: Interval | None = None


class Measured(NamedTuple):
    """An estimate, and how far each unit of the log pulls it."""

    value: float
    influence: Floats
    more_variance: float = 0
    margin: float = 0
    """For an error that more rows of the same kind would not average out."""

    @property
    def interval(self) -> Interval | None:
        found = interval(self.value, self.influence, self.more_variance)
        return found and (found[0] - self.margin, found[1] + self.margin)

    def against(self, usual: "Measured", coverage: float) -> Score:
        """Both rest on the same episodes, so much of their noise cancels in the gain."""
        gain = self._replace(value=self.value - usual.value, influence=self.influence - usual.influence)
        return Score(self.value, self.interval, coverage, gain.value, gain.interval)


def coverage(model: CountedModel, visits: Floats, weights: Floats, as_before: Floats) -> float:
    """`weights` is π(a | s) for the logged pairs, and `as_before` the chance that each state gets no advice."""
    covered = model.by_state(weights * (model.visits >= FEW_ROWS)) + as_before * (model.state_visits >= FEW_ROWS)
    return min(float(visits[:-1] @ covered / visits.sum()), 1)


class _Fold(NamedTuple):
    units: Ints
    first_values: Floats
    corrections: Floats
    flow: Floats  # the expected visits to each pair, under the policy that was learned without this fold
    claim: float  # what its own model says that policy earns
    shortfall: float  # how much less than the final policy the whole log expects that policy to earn


def cross_fit(
    whole: CountedModel, units: Units, learn: Learner, choice: Ints, final: Outlook, usual: Measured, seed: int
) -> Score:
    """The value of `choice`, which `learn` made from the whole log.

    The model that a policy was fitted to flatters it. So a policy is learned without each fold in turn, and what its
    model claims is corrected by that fold's rows (a doubly robust estimate):

        V(s₀) + Σ d(s, a) / N(s, a) · (r + γ V(s′) − V(s)),   with d the policy's expected visits.
    """
    census, start = whole.census, units.start_distribution(whole.census.n_states + 1)
    covered = coverage(whole, final.chain.visits(start), certain(whole, choice), (choice < 0).astype(float))
    if units.size < LEAST_UNITS:
        return Score(None, None, covered)
    if (whole.usual[choice[choice >= 0]] == 1).all():  # the advice is the logged behaviour, so nothing was fitted
        return Score(usual.value, usual.interval, covered, 0.0, (0.0, 0.0))
    rows = int(units.first_row[-1])
    count = 10 if rows < 1_000_000 else 6 if len(census.next_state) < 1_000_000 else 4
    fold_of_unit = (np.random.default_rng(seed).permutation(units.size) % count).astype(np.int8)
    fold_of_row = np.repeat(fold_of_unit, np.diff(units.first_row))

    def hold_out(fold: int) -> _Fold:
        held, left_out = np.flatnonzero(fold_of_unit == fold), fold_of_row == fold
        model = CountedModel(census, whole.gamma, left_out, whole.usual_values)
        learned = learn(model, left_out)
        expected = outlook(model, learned)
        begun = units.start[(fold_of_unit != fold) & (units.start >= 0)]
        own = np.bincount(begun, minlength=len(start)) / len(begun) if len(begun) else start
        visits, values = expected.chain.visits(own)[:-1], _filled_in(whole, model, expected.values)
        flow = visits[census.state] * np.where(learned[census.state] < 0, whole.usual, certain(model, learned))
        share = np.count_nonzero(left_out) / rows
        before = ratio(visits * (1 - share), model.state_visits)[census.state]
        weight = np.where(learned[census.state] < 0, before, flow / whole.visits) / (count * share)
        corrections = surprises(whole, units, held, values, weight)
        shortfall = float(visits @ (final.gain_of(choice) - final.gain_of(learned)))
        return _Fold(held, values[units.start[held]], corrections, flow, float(start @ values), shortfall)

    with ThreadPoolExecutor(2) as pool:  # on a short log, threads would only queue for the interpreter
        folds = list((pool.map if rows > 20_000 else map)(hold_out, range(count)))
    first_values, corrections = np.empty(units.size), np.empty(units.size)
    for fold in folds:
        first_values[fold.units], corrections[fold.units] = fold.first_values, fold.corrections
    claimed, influence = start_influence(units, first_values)
    more = _unseen_variance(whole, folds, corrections, final.variance)
    more += frontier_variance(whole, units, np.mean([fold.flow for fold in folds], 0), final.values)
    return Measured(claimed + float(corrections.sum()), influence + corrections, more).against(usual, covered)


def _filled_in(whole: CountedModel, model: CountedModel, values: Floats) -> Floats:
    """In states that only the held-out rows show, the policy goes on as they did, until it knows a state again."""
    unseen = model.state_visits == 0
    if not unseen.any():
        return values
    weights = whole.usual * unseen[whole.census.state]
    return whole.chain(weights, np.where(unseen, whole.by_state(weights * whole.reward), values[:-1])).values(values)


def thin_variance(model: CountedModel, flow: Floats, variance: Floats, pulls: Floats) -> float:
    """Rows that happen to agree leave no scatter. This makes it up to what the pooled variances expect."""
    return max(float(flow**2 @ (variance / model.visits) - pulls @ pulls), 0)


def _unseen_variance(whole: CountedModel, folds: list[_Fold], corrections: Floats, variance: Floats) -> float:
    """What the scatter of the held-out rows leaves out."""
    flows = np.array([fold.flow for fold in folds])
    # Each fold also trains the policies of the others. Where that sways a choice, their errors go together.
    swayed = 2 * np.minimum((len(folds) - 1) * flows.var(0), (flows**2).mean(0)) @ (variance / whole.visits)
    # The final policy is not quite any of those that were scored.
    differs = np.mean([fold.shortfall**2 for fold in folds])
    # Where the value hangs on a few rows, the jackknife shows more than a first-order sum does. It also overstates
    # every jump between policies, so it may at most double that sum.
    seen = float(corrections @ corrections)
    jackknife = min((len(folds) - 1) * float(np.var([fold.claim for fold in folds])) - seen, seen)
    return float(swayed + differs) + max(jackknife, thin_variance(whole, flows.mean(0), variance, corrections))
