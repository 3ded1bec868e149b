"""What `train` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from gymnasium import Space

from bellmark.core.errors import InputError
from bellmark.core.experience import Experience
from bellmark.envs.actions import Actions
from bellmark.envs.observations import keys_from
from bellmark.grading.grade import Grade
from bellmark.loop.agent import AgentSettings, LearnedPolicy
from bellmark.loop.budget import Budget
from bellmark.loop.training import Training

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class RunSettings:
    """All that it takes to repeat a run."""

    env: str
    env_args: dict[str, Any]
    agent: AgentSettings
    budget: Budget
    seed: int
    pixels: bool
    masks: bool

    @property
    def gamma(self) -> float | None:
        return self.agent.gamma


@dataclass(eq=False, repr=False)
class Run:
    """A learned policy with its grade. What the agent found, such as `q` or `weights`, are attributes too."""

    policy: LearnedPolicy
    grade: Grade
    settings: RunSettings
    spaces: tuple[Space[Any], Space[Any]]
    """Of the observations and of the actions."""
    steps: int
    episodes: int
    eval_steps: int
    seconds: float
    stopped: str
    """Why training ended."""
    reviews: list[dict[str, float | None]]
    findings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, training: Training, reason: str, settings: RunSettings) -> Self:
        agent, judge = training.agent, training.judge
        effort = training.conclude(reason)
        policy = agent.policy()
        grade = judge.grade(policy, effort)
        spaces = (judge.task.observation_space, judge.task.actions.space)
        counts = (agent.steps, agent.episodes, judge.steps, training.seconds)
        return cls(policy, grade, settings, spaces, *counts, reason, training.history, agent.findings())

    def __getattr__(self, name: str) -> Any:
        findings = vars(self).get("findings", {})
        if name not in findings:
            raise AttributeError(f"A run has no {name!r}. This agent's findings are: {', '.join(findings) or 'none'}.")
        return findings[name]

    @property
    def agent(self) -> str:
        return self.settings.agent.name

    @cached_property
    def history(self) -> "pl.DataFrame":
        """One row for each time that the agent took stock."""
        import polars as pl

        return pl.DataFrame(self.reviews, infer_schema_length=None).cast({pl.Null: pl.Float64})

    def to_frame(self) -> "pl.DataFrame":
        """The policy as a table where it is one, otherwise the history."""
        return self.policy.to_frame() if hasattr(self.policy, "to_frame") else self.history

    def log(self) -> "pl.DataFrame":
        """Every step of a run with `record=True`, as a log that `fit` reads."""
        if "experience" not in self.findings:
            raise InputError("The run kept no log. Train a tabular agent with record=True.")
        from bellmark.formats.recorded import log_frame

        recorded = dict(self.findings["experience"])
        states = keys_from(recorded.pop("states"))
        return log_frame(Experience(**recorded), states, Actions(self.spaces[1]).labels)

    def summary(self) -> dict[str, Any]:
        """The figures that `bellmark train --json` prints."""
        names = ("agent", "steps", "episodes", "eval_steps", "seconds", "stopped")
        figures = self.grade.summary()
        figures["graded_episodes"] = figures.pop("episodes")
        chosen = {"env": self.settings.env, "gamma": self.settings.gamma, "seed": self.settings.seed}
        return {name: getattr(self, name) for name in names} | chosen | figures

    def __repr__(self) -> str:
        settings = self.settings
        return (
            f"{settings.env}: {self.agent}, gamma {settings.gamma:g}, seed {settings.seed}\n"
            f"{self.steps:,} steps and {self.episodes:,} episodes in {self.seconds:.1f} s; stopped: {self.stopped}\n"
            f"{self.grade}"
        )
