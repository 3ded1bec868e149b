"""The settings of the tabular agents."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from gymnasium import Space

from bellmark.core.arrays import State
from bellmark.core.errors import InputError, discount, number
from bellmark.core.random import Stream, new_stream
from bellmark.envs.observations import key_function
from bellmark.envs.task import Task
from bellmark.loop.agent import AgentSettings, Setup
from bellmark.loop.budget import Budget
from bellmark.tabular.agent import TabularAgent
from bellmark.tabular.learner import Learner
from bellmark.tabular.policy import TablePolicy
from bellmark.tabular.q_learning import QLearner


def _default_gamma(task: Task) -> float:
    """A table cannot watch the clock, so γ stands in for it: it looks a little less far ahead than the time limit."""
    if task.time_limit is None:
        return 0.999 if task.table else 0.995  # without a table, the environment may keep a limit of its own
    return 1 - float(f"{1 / max(task.time_limit - 30, 50):.2g}")


@dataclass(frozen=True, kw_only=True)
class Tabular(AgentSettings):
    record: bool = False
    """Keep every step, for `run.log()`."""

    def resolved(self, task: Task, budget: Budget) -> Self:
        if task.pixels:
            raise InputError(f'The agent "{self.name}" cannot learn from pixels. Use "dqn".')
        key_function(task.observation_space)
        return replace(self, gamma=_default_gamma(task) if self.gamma is None else discount(self.gamma))

    @abstractmethod
    def learner(self, n_actions: int, stream: Stream) -> Learner: ...

    def start(self, setup: Setup) -> TabularAgent:
        assert self.gamma is not None
        choosing_seed, world_seed = setup.seed.spawn(2)
        learner = self.learner(setup.task.actions.n, new_stream(choosing_seed))
        return TabularAgent(learner, setup, world_seed, self.gamma, self.record)

    def load_policy(self, state: State, observation_space: Space[Any], action_space: Space[Any]) -> TablePolicy:
        return TablePolicy.from_state(state, observation_space, action_space)


@dataclass(frozen=True, kw_only=True)
class QLearning(Tabular):
    """Q(s,a) ← Q(s,a) + α (r + γ max_a′ Q(s′,a′) − Q(s,a))."""

    name: ClassVar[str] = "q-learning"

    alpha: float | None = None
    """The step size. By default it falls with the visits to each pair."""
    epsilon: float = 0.3
    """How often to act at random."""

    def __post_init__(self) -> None:
        if self.alpha is not None:
            object.__setattr__(self, "alpha", number("alpha", self.alpha, 0, 1, above=True))
        object.__setattr__(self, "epsilon", number("epsilon", self.epsilon, 0, 1))

    def learner(self, n_actions: int, stream: Stream) -> QLearner:
        assert self.gamma is not None
        return QLearner(n_actions, stream, self.gamma, self.alpha, self.epsilon)
