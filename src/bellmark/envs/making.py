"""From what a user passes as an environment to an instance of it."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from bellmark.core.errors import InputError, unknown
from bellmark.envs.packages import adapted, install_advice, register_owner
from bellmark.envs.wrappers import Env

_MAKE_ARGUMENTS = ("max_episode_steps", "disable_env_checker")


def make(source: str | Callable[..., Env], env_args: Mapping[str, Any]) -> Env:
    """A new instance, from a Gymnasium id or from a function."""
    if isinstance(source, str):
        return adapted(_make_registered(source, env_args))
    env = source(**env_args) if callable(source) else source
    if isinstance(env, gym.vector.VectorEnv):
        raise InputError("Pass one environment, or a function that makes one. Bellmark makes its own copies.")
    if not isinstance(env, gym.Env):
        raise InputError(
            f"An environment is a Gymnasium id, a gymnasium.Env or a function that makes one, not {type(env).__name__}."
        )
    return adapted(env)


def _make_registered(name: str, env_args: Mapping[str, Any]) -> Env:
    registered = name.rpartition(":")[2]
    try:
        register_owner(registered)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")  # the error below names the replacement
            return gym.make(name, **env_args)
    except (gym.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"{name} cannot be loaded: {error}{install_advice(error)}") from error
    except (gym.error.Error, TypeError, KeyError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        if isinstance(error, gym.error.Error) and registered not in gym.registry:
            raise unknown("environment", registered, gym.registry) from None
        if not env_args:
            raise
        _check_arguments(registered, env_args)
        raise InputError(f"{name} cannot be made with {dict(env_args)}: {type(error).__name__}: {error}") from error


def _check_arguments(name: str, env_args: Mapping[str, Any]) -> None:
    creator = gym.registry[name].entry_point if name in gym.registry else None
    if creator is None:
        return
    parameters = inspect.signature(load_env_creator(creator) if isinstance(creator, str) else creator).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in env_args.keys() - {*parameters, *_MAKE_ARGUMENTS}:
            raise unknown(f"{name} argument", key, [*parameters, *_MAKE_ARGUMENTS]) from None
