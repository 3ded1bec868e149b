"""`train`: learn a policy from an environment."""

import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from bellmark.core.errors import whole_number
from bellmark.envs.task import Task
from bellmark.grading.judge import Judge
from bellmark.loop.agent import AgentSettings, Setup
from bellmark.loop.budget import Budget
from bellmark.loop.training import Training
from bellmark.verbs.agents import choose_settings
from bellmark.verbs.run import Run, RunSettings


def train(
    env: Any,
    *,
    agent: str | AgentSettings = "auto",
    steps: int | None = None,
    episodes: int | None = None,
    seconds: float | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    pixels: bool = False,
    masks: bool = True,
    env_args: Mapping[str, Any] | None = None,
    eval_env: Any = None,
    progress: bool | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy on `env`: a Gymnasium id, a function that makes an environment, or an instance.

    With no budget in `steps`, `episodes` or `seconds`, it stops by itself. Ctrl-C returns what was learned so far.
    Further keywords are settings of the agent, such as `alpha=0.1`.
    """
    budget = Budget(steps, episodes, seconds)
    seed = secrets.randbelow(2**31) if seed is None else whole_number("seed", seed, least=0)
    with ExitStack() as stack:
        task = graded = stack.enter_context(Task(env, env_args, pixels=pixels, masks=masks))
        if eval_env is not None and eval_env is not env:
            graded = stack.enter_context(Task(eval_env, pixels=pixels, masks=masks))
            task.check_same_spaces(graded)
        changes = settings if gamma is None else settings | {"gamma": gamma}
        chosen = choose_settings(agent, task, changes).resolved(task, budget)
        learning_seed, grading_seed = np.random.SeedSequence(seed).spawn(2)
        _ = task.table, graded.table  # reading a table may step the environment, so it comes before any episode
        judge = Judge(graded, grading_seed)
        training = Training(chosen.start(Setup(task, judge, budget, learning_seed)), judge, budget)
        reason = training.run(progress=progress)
        return Run.of(training, reason, RunSettings(task.name, task.env_args, chosen, budget, seed, pixels, masks))
