"""The model counted from a log, or from part of one, made whole where the log has gaps."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from bellmark.core.arrays import Bools, Floats, Ints
from bellmark.offline.chains import Chain, closed_loops
from bellmark.tabular.counting import Counts, Tally

PROVEN_LOOP = 20
"""A loop that the log never leaves is taken to be real from this many rows for each of its states."""


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


class CountedModel:
    """P̂ and R̂ over the pairs of a tally. A policy is an array of weights, π(a | s) for each pair.

    A step whose next state is unknown, or was never acted in, did not end. It goes on as the other steps of its pair
    that went on. If there are none it goes to one more state, the last, which stands for an average row of the log.
    """

    def __init__(self, tally: Tally, counts: Counts, gamma: float) -> None:
        self.tally, self.counts, self.gamma = tally, counts, gamma
        self.visits = tally.by_pair(counts.times)
        self.state_visits = self.by_state(self.visits)
        self.usual = ratio(self.visits, self.state_visits[tally.state])
        """The logged behaviour."""
        self.reward = ratio(tally.by_pair(counts.rewards), self.visits)

        onward = counts.times * np.append(self.state_visits > 0, [False, False])[tally.next_state]
        followed, last = tally.by_pair(onward), tally.first_outcome[1:] - 1
        self.ending = ratio(counts.times[last] * (tally.next_state[last] == tally.ended), self.visits)
        self.stand_in = ratio(self.visits * (1 - self.ending), followed)
        """How many of a pair's steps that went on each step with a known next state stands for."""
        self.lost = (1 - self.ending) * ((followed == 0) & (self.visits > 0))
        """The probability of going to the average state."""
        probability = onward * ratio(1 - self.ending, followed)[tally.pair_of_outcome]
        self.transitions = self._matrix(probability)

        self.endings = float(self.visits @ self.ending)
        """How many rows end an episode, or at γ = 1 lie in a real loop without rewards."""
        self.endless: Ints = np.empty(0, int)
        """At γ = 1, the states of real loops that go on collecting rewards. Their total has no limit."""
        if gamma == 1:
            self._open_loops()

    def _matrix(self, of_outcomes: Floats) -> sp.csr_array:
        tally = self.tally
        shape = len(self.visits), tally.n_states + 1
        return sp.csr_array((of_outcomes, np.minimum(tally.next_state, tally.unknown), tally.first_outcome), shape)

    def by_state(self, of_pairs: Floats) -> Floats:
        return np.bincount(self.tally.state, of_pairs, self.tally.n_states).astype(float)

    def _open_loops(self) -> None:
        """At γ = 1 the logged behaviour must end from everywhere, or its total is undefined.

        A real loop without rewards is as good as an ending. One made of a few rows gets one more, which leaves it.
        """
        state = self.tally.state
        loop = self.loops(self.usual)
        if (loop < 0).all():
            return
        real = self.proven(loop, self.state_visits)
        self.endless = np.flatnonzero(real & self.paying(loop, self.usual))
        leaving = np.where(real[state], 1, (loop >= 0)[state] / (self.visits + 1)) * (self.visits > 0)
        self.transitions.data *= (1 - leaving)[self.tally.pair_of_outcome]
        self.endings += self.state_visits[real].sum()
        ends = real[state] | (not self.endings)  # the average state needs a way out too
        self.ending, self.lost = self.ending + leaving * ends, self.lost + leaving * ~ends

    @staticmethod
    def proven(loop: Ints, rows: Floats) -> Bools:
        """The states whose loop rests on enough rows to be real."""
        return (loop >= 0) & (np.bincount(loop + 1, rows) >= PROVEN_LOOP * np.bincount(loop + 1))[loop + 1]

    def paying(self, loop: Ints, weights: Floats) -> Bools:
        """The states whose loop has a reward in it."""
        rewarded = (weights > 0) & (np.abs(self.reward) > 1e-12 * np.abs(self.reward).max())
        return np.isin(loop, loop[self.tally.state[rewarded]])

    def _mixer(self, weights: Floats) -> sp.csr_array:
        used = np.flatnonzero(weights).astype(np.int32)
        first = np.searchsorted(used, self.tally.first_pair).astype(np.int32)
        return sp.csr_array((weights[used], used, first), (self.tally.n_states, len(weights)))

    def loops(self, weights: Floats) -> Ints:
        """Numbers the loops that a policy never leaves, with -1 for other states."""
        links = self._mixer(weights) @ self.transitions
        return closed_loops(links[:, :-1], self.by_state(weights * (self.ending + self.lost)) > 0)

    @cached_property
    def average_row(self) -> tuple[sp.csr_array, float]:
        share = self.visits / self.visits.sum()
        row = share @ self.transitions
        row[-1] += share @ self.lost
        return sp.csr_array(row[None]), float(share @ self.reward)

    def chain(self, weights: Floats, reward: Floats | None = None) -> Chain:
        """The chain of a policy, with the model's rewards or with others for each state."""
        links = self._mixer(weights) @ self.transitions
        lost = self.by_state(weights * self.lost)
        if len(source := np.flatnonzero(lost)):
            links = links + sp.csr_array((lost[source], (source, np.full(len(source), len(lost)))), links.shape)
        row, average = self.average_row
        reward = self.by_state(weights * self.reward) if reward is None else reward
        return Chain(sp.vstack([links, row], format="csr"), np.append(reward, average), self.gamma)

    @cached_property
    def usual_chain(self) -> Chain:
        return self.chain(self.usual)

    @cached_property
    def usual_values(self) -> Floats:
        return self.usual_chain.values()

    def ahead(self, values: Floats) -> Floats:
        """Σ P̂(s′ | s, a) V(s′) for each pair."""
        return self.transitions @ values + self.lost * values[-1]

    def advantages(self, values: Floats) -> Floats:
        """Q(s, a) less its mean over the logged actions of s."""
        q = self.reward + self.gamma * self.ahead(values)
        return q - self.by_state(self.usual * q)[self.tally.state]

    def scatter(self, values: Floats) -> Floats:
        """Σ (r + γ V(s′) − Q(s, a))² over the steps of each pair."""
        ahead = self.ahead(values)
        of_values = self.visits * (self.ahead(values**2) - ahead**2)
        of_rewards, deviations = self._reward_scatter
        return (of_rewards + 2 * self.gamma * (deviations @ values) + self.gamma**2 * of_values).clip(0)

    @cached_property
    def _reward_scatter(self) -> tuple[Floats, sp.csr_array]:
        times, rewards, squares = self.counts
        deviations = rewards - times * self.reward[self.tally.pair_of_outcome]
        deviations[self.tally.next_state == self.tally.ended] = 0
        return self.tally.by_pair(squares) - self.visits * self.reward**2, self._matrix(deviations)
