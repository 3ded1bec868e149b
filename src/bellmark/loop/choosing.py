"""Choosing an action from one state's Q-values while learning. An action that is not legal holds −∞."""

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import hot
from bellmark.core.random import Stream, below, uniform


@hot
def greedy(values: Floats, stream: Stream) -> int:
    """argmax_a Q(s, a), with ties broken at random."""
    best, choice = values[0], 0
    for action in range(1, len(values)):
        better = values[action] > best
        choice = action if better else choice
        best = values[action] if better else best
    ties = 0
    for action in range(len(values)):
        ties += values[action] == best
    for _ in range(below(stream, ties) if ties > 1 else 0):
        choice += 1
        while values[choice] != best:
            choice += 1
    return choice


@hot
def any_legal(values: Floats, stream: Stream) -> int:
    """A legal action, each as likely as another. There must be one."""
    while True:
        action = below(stream, len(values))
        if values[action] != -np.inf:
            return action


@hot
def epsilon_greedy(values: Floats, epsilon: float, stream: Stream) -> int:
    """A random action with probability ε, otherwise the best."""
    return any_legal(values, stream) if uniform(stream) < epsilon else greedy(values, stream)
