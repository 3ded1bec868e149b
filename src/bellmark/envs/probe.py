"""Comparing a table with what its environment really does."""

import math
from collections import Counter, defaultdict

import numpy as np

from bellmark.core.arrays import Bools
from bellmark.core.mdp import MDP
from bellmark.envs.simulator import Simulator

_STEPS_PER_PAIR, _FEWEST_STEPS, _MOST_STEPS = 50, 5000, 50_000
_ENDED = -1

Outcome = tuple[int, float]  # the next state and the reward


def contradiction(mdp: MDP, legal: Bools, simulator: Simulator) -> str | None:
    """Walk through the environment, and say how it differs from the table, if it does."""
    first = int(mdp.states[0])  # type: ignore[call-overload]
    seen: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)
    # Each step makes its pair look one step worse than what follows it, which drives the walk to untried pairs.
    staleness = np.where(legal, 0.0, np.inf)
    state = 0
    for _ in range(min(max(_STEPS_PER_PAIR * len(mdp.rows.action), _FEWEST_STEPS), _MOST_STEPS)):
        if simulator.over:
            state = int(simulator.reset()) - first
        if simulator.mask is not None and (simulator.actions.legal(simulator.mask) != legal[state]).any():
            return f"its mask in state {state + first} is not the actions that P lists there"
        action = int(staleness[state].argmin())
        observation, reward, terminated, truncated = simulator.step(action)
        after = int(observation) - first
        if truncated and not (terminated or simulator.episode_steps == simulator.cap):
            return "it cuts episodes off by a rule that P does not hold"
        if not terminated and not 0 <= after < len(legal):
            return f"it reaches state {observation}, outside the observation space"
        seen[state, action][_ENDED if terminated else after, _rounded(reward)] += 1
        staleness[state, action] = 1 + max(staleness[state, action], 0 if terminated else staleness[after].min())
        state = after

    surprise, freedom = 0.0, 0
    for (state, action), counts in seen.items():
        listed = _listed(mdp, state, action)
        where = f"action {mdp.actions[action]} in state {state + first}"
        if counts.keys() - listed.keys():
            return f"{where} has an outcome that P does not list"
        terms = 2 * sum(n * math.log(n / (counts.total() * listed[outcome])) for outcome, n in counts.items())
        if _implausible(terms, len(listed) - 1):
            return f"the outcomes of {where} do not come with the probabilities in P"
        surprise, freedom = surprise + terms, freedom + len(listed) - 1
    return "its outcomes do not come with the probabilities in P" if _implausible(surprise, freedom) else None


def _implausible(g_statistic: float, freedom: int) -> bool:
    """Far in the tail of χ². The factor on the mean allows for small counts, at which G runs higher than χ²."""
    return g_statistic > 1.4 * freedom + 9 * math.sqrt(freedom) + 40


def _listed(mdp: MDP, state: int, action: int) -> dict[Outcome, float]:
    rows, listed = mdp.rows, defaultdict[Outcome, float](float)
    assert mdp.outcome_reward is not None
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        for k in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]) if rows.action[pair] == action else ():
            after = int(rows.next_state[k]) if rows.next_state[k] < len(mdp.states) else _ENDED
            listed[after, _rounded(mdp.outcome_reward[k])] += rows.probability[k]
    return listed


def _rounded(reward: float) -> float:
    return float(np.float32(reward))  # an environment may hand out float32 what its table holds as float64
