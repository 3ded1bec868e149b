"""What every policy offers, and the policies that are tables over labelled states."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.core.arrays import Array, Floats, Ints
from bellmark.core.errors import InputError, unknown


class Policy(ABC):
    """A rule for choosing actions."""

    pixels: bool = False
    """Whether its observation is the environment's rendered frame."""
    stationary: bool = False
    """Whether the observation and the mask alone fix the action, so that one `batch` over all states tells all."""
    lockstep: int = 1
    """How many episodes are worth playing side by side through `batch`. A policy with memory needs 1."""

    @abstractmethod
    def __call__(self, observation: Any, mask: Any = None, *, step: int = 0) -> Any:
        """The action to take. `mask` marks the legal ones, and `step` counts from the episode's start."""

    def batch(self, observations: Any, masks: Any = None, *, step: int = 0) -> Array:
        """The action for each of many observations."""
        masks = [None] * len(observations) if masks is None else masks
        actions = [self(observation, mask, step=step) for observation, mask in zip(observations, masks, strict=True)]
        if all(isinstance(action, int | np.integer | np.ndarray) for action in actions):
            return np.array(actions)
        return np.fromiter(actions, dtype=object, count=len(actions))

    def reset(self) -> None:  # noqa: B027  (most policies have no memory to clear)
        """Start an episode."""


class LabelledPolicy(Policy):
    """A policy that takes and returns the labels of a model, a file or a log."""

    def __init__(self, states: Sequence[Hashable], actions: Sequence[Hashable]) -> None:
        self.states, self.actions = states, actions

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {state: position for position, state in enumerate(self.states)}

    def position(self, state: Any) -> int | None:
        """Where `state` stands in `states`. The number 7 also finds the label "7", as a file would spell it."""
        if isinstance(state, np.ndarray):
            state = state.item() if state.ndim == 0 else tuple(state.tolist())
        position = self._positions.get(state)
        return self._positions.get(str(state)) if position is None else position

    def _legal(self, mask: Any) -> Array:
        legal = np.asarray(mask, dtype=bool)
        if legal.shape != (len(self.actions),):
            raise InputError(f"The mask has shape {legal.shape}, but the policy has {len(self.actions)} actions.")
        return legal


class FixedPolicy(LabelledPolicy):
    """One action for each state, or for each step and state.

    `choices` has shape (states,) or (steps, states). It indexes `actions`, with -1 where there is no advice.
    A `complete` policy knows every state that there is, so it refuses any other as a slip.
    """

    def __init__(
        self, states: Sequence[Hashable], actions: Sequence[Hashable], choices: Ints, *, complete: bool = False
    ) -> None:
        super().__init__(states, actions)
        self.choices, self.complete = choices, complete

    def __call__(self, observation: Any, mask: Any = None, *, step: int = 0) -> Any:
        position = self.position(observation)
        if position is None:
            if self.complete:
                raise unknown("state", observation, self.states)
            return None
        choice = self.choices_at(step)[position]
        if choice < 0 or (mask is not None and not self._legal(mask)[choice]):
            return None
        return self.actions[choice]

    def choices_at(self, step: int) -> Ints:
        if self.choices.ndim == 1:
            return self.choices
        if not 0 <= step < len(self.choices):
            raise InputError(f"The policy covers steps 0 to {len(self.choices) - 1}, not step {step}.")
        return self.choices[step]


class RandomisedPolicy(LabelledPolicy):
    """π(a | s) as sparse rows: state s has the entries `first[s]:first[s + 1]` of `choices` and `probabilities`."""

    def __init__(
        self,
        states: Sequence[Hashable],
        actions: Sequence[Hashable],
        first: Ints,
        choices: Ints,
        probabilities: Floats,
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__(states, actions)
        self.first, self.choices, self.probabilities = first, choices, probabilities
        self.rng = np.random.default_rng(rng)

    def __call__(self, observation: Any, mask: Any = None, *, step: int = 0) -> Any:
        position = self.position(observation)
        if position is None:
            return None
        row = slice(self.first[position], self.first[position + 1])
        choices, weights = self.choices[row], self.probabilities[row]
        if mask is not None:
            weights = weights * self._legal(mask)[choices]
        if not weights.any():
            return None
        cumulative = weights.cumsum()
        return self.actions[choices[cumulative.searchsorted(self.rng.random() * cumulative[-1], side="right")]]
