"""Cautious advice: the best policy for a model that doubts what few rows say."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.offline.chains import Chain
from bellmark.offline.hazards import bad_record, wary_variance
from bellmark.offline.model import CountedModel, Step, ratio

CAUTION = 0.75
_LEAST_ROWS = 2
FEW_ROWS = 5
_MOST_PSEUDO_ROWS = 100
_ROUNDS = 100


class Doubt(NamedTuple):
    """How far to believe each pair's rows."""

    variance: Floats
    """Of one step's target, r + γ V(s′), for each pair."""
    trust: Floats
    """The weight of a pair's own rows, n / (n + k). The rest goes to all the rows of its state."""


def doubt(model: CountedModel, step: Step) -> Doubt:
    """Empirical Bayes: k is the variance of one step over the variance between the actions of a state."""
    state, visits = model.census.state, model.visits
    between = model.by_state(visits * step.advantage**2)
    rivals = (model.by_state(np.sign(visits)) - 1).clip(0)

    # A few rows that happen to agree prove little, so each variance starts from that of a wider pool.
    scatter, spare = step.scatter, (visits - 1).clip(0)
    sliver = 1 / len(rivals)  # of the variance between actions, for a log whose steps never scatter
    overall = (scatter.sum() + sliver * between.sum() / max(rivals.sum(), 1)) / (spare.sum() + sliver)
    of_state = (model.by_state(scatter) + FEW_ROWS * overall) / (model.by_state(spare) + FEW_ROWS)
    variance = (scatter + FEW_ROWS * of_state[state]) / (spare + FEW_ROWS)

    # A random-effects analysis of variance, with each state on its own scale.
    signal = (ratio(between, of_state).sum() - rivals.sum()) / max(visits @ (1 - model.usual), 1)
    k = 1 / np.clip(signal, 1 / _MOST_PSEUDO_ROWS, 1000)
    return Doubt(variance, visits / (visits + k))


def hedged(model: CountedModel, weights: Floats, trust: Floats) -> Floats:
    """A policy that follows `weights` as far as their rows are trusted, and otherwise goes on as before.

    That is the same as adding k rows of its state's pool to each pair. It ends wherever the logged behaviour ends.
    """
    followed = weights * trust
    return followed + (1 - model.by_state(followed)).clip(0)[model.census.state] * model.usual


def certain(model: CountedModel, choice: Ints) -> Floats:
    """The weights of a choice of one pair, or -1, for each state."""
    weights = np.zeros(len(model.visits))
    weights[choice[choice >= 0]] = 1
    return weights


class Outlook(NamedTuple):
    """What the hedged model expects of a choice."""

    chain: Chain
    values: Floats
    variance: Floats
    gain: Floats
    """Of each pair over going on as before, for one step, with the choice followed from then on."""

    def gain_of(self, choice: Ints) -> Floats:
        return np.where(choice < 0, 0, self.gain[choice])


def outlook(model: CountedModel, choice: Ints) -> Outlook:
    values = model.usual_values
    for _ in range(2):  # the doubt depends on the values, and they on it
        variance, trust = doubt(model, model.look_ahead(values))
        chain = model.chain(hedged(model, certain(model, choice), trust))
        values = chain.values(values)
    return Outlook(chain, values, variance, trust * model.look_ahead(values).advantage)


def best_pairs(model: CountedModel, worth: Floats) -> Ints:
    """Each state's first pair of the greatest worth."""
    census = model.census
    tops = np.flatnonzero(worth == np.maximum.reduceat(worth, census.first_pair[:-1])[census.state])
    return tops[np.searchsorted(tops, census.first_pair[:-1])]


def advise(model: CountedModel, caution: float, tail: float) -> Ints:
    """The pair to choose in each state, or -1 to go on as before. `tail` is from `tail_rows`."""
    visits, census = model.visits, model.census
    most = np.maximum.reduceat(visits, census.first_pair[:-1])[census.state]
    # A handful of rows may set aside another handful, but not a practice that has many.
    allowed = (visits >= FEW_ROWS) | ((visits >= _LEAST_ROWS) & (FEW_ROWS * visits > most))
    choice, values = np.full(model.census.n_states, -1), model.usual_values
    for _ in range(_ROUNDS):
        choice, values = _improve(model, caution, tail, allowed, choice, values)
        if not len(culprits := loop_makers(model, choice)):
            break
        allowed[choice[culprits]] = False
        choice[culprits] = -1
    choice = without_loops(model, choice)
    only = (model.usual == 1) & allowed  # going on as before is this very action
    choice[model.census.state[only]] = np.flatnonzero(only)
    return choice


def _improve(
    model: CountedModel, caution: float, tail: float, allowed: Bools, choice: Ints, values: Floats
) -> tuple[Ints, Floats]:
    """Policy iteration on the hedged model, in which leaving the usual costs `caution` standard errors of its gain."""
    rows = max(tail - FEW_ROWS, 0)
    unproven = rows / (model.visits + rows + 1)
    for turn in range(_ROUNDS):
        step = model.look_ahead(values)
        if turn < 3:  # after that the model stays fixed, so that the iteration ends
            variance, trust = doubt(model, step)
            wary = wary_variance(model, variance, rows)
            error = trust * np.sqrt(wary * ratio(1 - model.usual, model.visits))
            penalty = caution * error + np.maximum(1 - trust, unproven) * bad_record(model, step, variance)
        gain = np.where(allowed, trust * step.advantage - penalty, -np.inf)
        best = best_pairs(model, gain)
        now = np.where(choice < 0, 0, gain[choice])
        better = gain[best].clip(0) > now + 0.01 * error[best] + 1e-9 * np.abs(values).max()
        if not better.any():
            break
        choice = np.where(better, np.where(gain[best] > 0, best, -1), choice)
        weights = hedged(model, certain(model, choice), trust)
        reward = model.by_state(weights * model.reward) - np.where(choice < 0, 0, penalty[choice])
        values = model.chain(weights, reward).values(values)
    return choice, values


def loop_makers(model: CountedModel, choice: Ints) -> Ints:
    """At γ = 1, the state whose advice has the fewest rows in each loop that the advice would never leave."""
    if model.gamma < 1:
        return np.empty(0, int)
    loop = model.loops(hedged(model, certain(model, choice), np.ones(len(model.visits))))
    caught = np.flatnonzero((loop >= 0) & (choice >= 0) & (model.usual[choice] < 1))
    caught = caught[np.argsort(model.visits[choice[caught]], kind="stable")]
    return caught[np.unique(loop[caught], return_index=True)[1]]


def without_loops(model: CountedModel, choice: Ints) -> Ints:
    """The choice, less the advice that would keep an episode from ever ending."""
    choice = choice.copy()
    while len(culprits := loop_makers(model, choice)):
        choice[culprits] = -1
    return choice
