"""`evaluate`: score any policy on an environment or a model."""

import math
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from bellmark.core.errors import InputError, whole_number
from bellmark.core.mdp import MDP
from bellmark.core.policy import FixedPolicy, Policy
from bellmark.envs.actions import Actions
from bellmark.envs.model_env import ModelEnv, available
from bellmark.envs.simulator import EPISODE_CAP, Simulator
from bellmark.envs.task import Task
from bellmark.grading.episodes import Effort, play
from bellmark.grading.exact import exact_values
from bellmark.grading.grade import Grade
from bellmark.grading.judge import Judge
from bellmark.grading.policies import ByPosition, Either, as_policy
from bellmark.planning.exact import optimal_values

_DEFAULT_EFFORT = Effort(episodes=100, steps=10_000)  # short episodes are cheap, so they get a narrower interval


def evaluate(
    policy: Any,
    on: Any,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    horizon: int | None = None,
    otherwise: Any = None,
    masks: bool = True,
    env_args: Mapping[str, Any] | None = None,
) -> Grade:
    """Score `policy` on an environment or an MDP: exactly where a table allows, otherwise on fresh episodes.

    `policy` is a result or its policy, a function of the observation, a dict, an array or a policy file.
    `otherwise` is a second policy, which acts where the first has no advice.
    """
    effort = _DEFAULT_EFFORT if episodes is None else Effort(whole_number("episodes", episodes))
    seeds = np.random.SeedSequence(None if seed is None else whole_number("seed", seed, least=0))
    if isinstance(on, MDP):
        if env_args:
            raise InputError("env_args go to gym.make, and a model takes none.")
        policies = [
            _prepared(given, on.states, on.actions, seeds) for given in (policy, otherwise) if given is not None
        ]
        return _on_model(policies, on, None if horizon is None else whole_number("horizon", horizon), effort, seeds)
    if horizon is not None:
        raise InputError("horizon is for a model. For an environment, set max_episode_steps in env_args.")
    pixels = getattr(getattr(policy, "policy", policy), "pixels", False) is True
    with Task(on, env_args, pixels=pixels, masks=masks) as task:
        space, labels = task.observation_space, task.actions.labels
        states = range(space.start, space.start + space.n) if isinstance(space, spaces.Discrete) else None
        policies = [_prepared(given, states, labels, seeds) for given in (policy, otherwise) if given is not None]
        judge = Judge(task, seeds)
        return judge.exact(*policies) or judge.play(Either.of(policies), effort).grade(judge.optimum)


def _prepared(
    given: Any, states: Sequence[Hashable] | None, actions: Sequence[Hashable], seeds: np.random.SeedSequence
) -> Policy:
    if isinstance(given, str | os.PathLike) or hasattr(given, "columns"):
        from bellmark.formats.policies import read_policy

        given = read_policy(given)
    return as_policy(given, states, actions, np.random.default_rng(seeds.spawn(1)[0]))


def _on_model(
    policies: list[Policy], mdp: MDP, horizon: int | None, effort: Effort, seeds: np.random.SeedSequence
) -> Grade:
    policy, *others = policies
    if horizon is None and isinstance(policy, FixedPolicy) and policy.choices.ndim == 2:
        horizon = len(policy.choices)
    optimum = None
    if mdp.start is not None:
        try:
            optimum = mdp.at_start(optimal_values(mdp.rows, mdp.gamma, horizon))
        except InputError:  # the policy has a value even where the best one has none
            optimum = None
    legal = available(mdp) if policy.stationary else None
    values = exact_values(policy, mdp, horizon, legal=legal, otherwise=others[0] if others else None)
    if values is not None:
        score = mdp.at_start(values)
        notes = ("The model has no start, so there is no single score.",) * (score is None)
        return Grade(score, None if score is None else (score, score), True, optimum, values, mdp.states, notes=notes)
    if mdp.start is None:
        raise InputError(
            "The policy acts at random, so it is graded on episodes, and those need a start.\n"
            "Give the model one, or let the policy return a probability for each action."
        )
    # Beyond this, the discount leaves less than a millionth of each reward.
    natural_end = horizon or (math.ceil(math.log(1e-6) / math.log(mdp.gamma)) if mdp.gamma < 1 else None)
    env = ModelEnv(mdp)
    simulator = Simulator(env, Actions(env.action_space), seeds, cap=natural_end or EPISODE_CAP)
    played = play(ByPosition(Either.of(policies), mdp), [simulator], effort, mdp.gamma)
    return (replace(played, cut_off=0) if natural_end else played).grade(optimum)
