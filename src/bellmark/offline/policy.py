"""A policy from a log, which takes a state as the log's columns hold it."""

import bisect
import math
import re
from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from bellmark.core.arrays import Ints
from bellmark.core.errors import InputError, listed, quoted
from bellmark.core.labels import parts_of, spelled
from bellmark.core.policy import FixedPolicy
from bellmark.formats.bins import Edges, bin_labels


class LogPolicy(FixedPolicy):
    """Takes a label, or the raw value of each of `state_columns`: in order, or by name. Returns None for no advice.

    An action made of several columns comes back as a tuple of their labels.
    """

    def __init__(
        self,
        states: Sequence[Hashable],
        actions: Sequence[Hashable],
        choices: Ints,
        state_columns: Sequence[str],
        action_columns: Sequence[str],
        edges: dict[str, Edges],
    ) -> None:
        super().__init__(states, actions, choices)
        self.state_columns, self.action_columns, self.edges = state_columns, action_columns, edges

    def _action(self, choice: int) -> Any:
        return parts_of(str(self.actions[choice])) if len(self.action_columns) > 1 else self.actions[choice]

    def batch(self, observations: Any, masks: Any = None, *, step: int = 0) -> Any:
        """The action for each of many states, or for each row of a frame."""
        if hasattr(observations, "columns"):
            observations = list(zip(*self._by_name(observations, observations.columns), strict=True))
        return super().batch(observations, masks, step=step)

    def position(self, state: Any) -> int | None:
        if isinstance(state, str) and (found := super().position(state)) is not None:
            return found
        names = self.state_columns
        state = self._by_name(state, state.keys()) if hasattr(state, "keys") else state
        state = state.tolist() if hasattr(state, "tolist") else state
        parts = list(state) if isinstance(state, tuple | list) else [state]
        binned = any(name in self.edges for name in names)
        if not binned and (found := super().position(state)) is not None:
            return found
        if isinstance(state, str) and len(names) > 1 and state.startswith("("):  # as a model file spells raw values
            parts = list(parts_of(state))
        if len(names) == 1 and len(parts) != 1 and not binned:
            return None
        if len(parts) != len(names):
            if isinstance(state, str) and state.startswith("("):
                return None
            raise InputError(f"A state is made of {listed(names, 12)}. Give one value for each, not {state!r}.")
        return self._by_parts.get(tuple(self._part(name, part) for name, part in zip(names, parts, strict=True)))

    def _by_name(self, values: Any, present: Any) -> list[Any]:
        if missing := [name for name in self.state_columns if name not in present]:
            raise InputError(f"A state is made of {listed(self.state_columns, 12)}, and {listed(missing)} is missing.")
        return [values[name] for name in self.state_columns]

    def _part(self, name: str, value: Any) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if name not in self.edges:
            return _as_python(spelled(value))
        labels = self._bins[name]
        try:
            return value if value in labels else labels[bisect.bisect_right(self.edges[name], float(value))]
        except (TypeError, ValueError):
            raise InputError(f"{quoted(name)} is cut into bins, so it must be a number, not {value!r}.") from None

    @cached_property
    def _bins(self) -> dict[str, list[str]]:
        return {name: bin_labels(edges) for name, edges in self.edges.items()}

    @cached_property
    def _by_parts(self) -> dict[tuple[str, ...], int]:
        split = parts_of if len(self.state_columns) > 1 else lambda label: (label,)
        return {tuple(map(_as_python, split(str(label)))): position for position, label in enumerate(self.states)}


@lru_cache(4096)
def _as_python(label: str) -> str:
    """A file's 3.0 and TRUE are what a caller passes as 3 and True."""
    return label.title() if label.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0+$", r"\1", label)
