"""What an environment's wrappers leave true: its time limit, its threshold, its masks."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

Env = gym.Env[Any, Any]
MaskReader = Callable[[Any, dict[str, Any]], Any]

_ONLY_WATCH = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)


def layers(env: Env) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    """The wrappers, from the outside in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def uses_methods_of(env: Env, *kinds: type) -> bool:
    """Whether `step` and `reset` are those of one of `kinds`, overridden neither in a subclass nor on the instance."""
    return any(
        all(getattr(getattr(env, name), "__func__", None) is getattr(kind, name) for name in ("step", "reset"))
        for kind in kinds
    )


def method_of(env: Env, name: str) -> Callable[..., Any] | None:
    """The outermost layer's method of this name. Data that happens to have the name is not one."""
    found = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return found if callable(found) else None


def is_unaltered(env: Env) -> bool:
    """Whether every wrapper passes observations, actions and rewards through as they are."""
    return all(uses_methods_of(layer, gym.Wrapper, *_ONLY_WATCH) for layer in layers(env))


def stacked_frames(env: Env) -> int:
    """How many frames Gymnasium's own wrapper stacks in an observation, with the first standing in for earlier ones."""
    for layer in layers(env):
        if uses_methods_of(layer, wrappers.FrameStackObservation) and layer.get_wrapper_attr("padding_type") == "reset":
            return layer.get_wrapper_attr("stack_size")
        if not uses_methods_of(layer, gym.Wrapper, gym.RewardWrapper, gym.ActionWrapper, *_ONLY_WATCH):
            break
    return 1


def time_limit(env: Env) -> int | None:
    """The most steps in an episode, where a wrapper says so."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]
    return min(limits, default=None)


def reward_threshold(env: Env) -> float | None:
    """The score that counts as solving the environment, unless rewards or the time limit may have been changed."""
    spec = env.unwrapped.spec
    keeps_rewards = (gym.Wrapper, gym.ObservationWrapper, gym.ActionWrapper, *_ONLY_WATCH)
    if spec is None or not all(uses_methods_of(layer, *keeps_rewards) for layer in layers(env)):
        return None
    registered = gym.registry.get(spec.id, spec)
    return spec.reward_threshold if time_limit(env) == registered.max_episode_steps else None


def mask_reader(env: Env) -> MaskReader:
    """A function from an observation and its info to the environment's mask, or to None where it gives none."""
    may_add_masks = False
    for layer in (*layers(env), env.unwrapped):
        if callable(method := getattr(layer, "action_masks", None)):
            return lambda observation, info: method()
        if isinstance(layer, gym.ActionWrapper) and uses_methods_of(layer, gym.ActionWrapper):
            if not may_add_masks:  # any mask comes from further in, and speaks of other actions
                return lambda observation, info: None
            break
        may_add_masks |= not uses_methods_of(layer, gym.Wrapper, gym.RewardWrapper, *_ONLY_WATCH)
    if isinstance(env.observation_space, gym.spaces.Dict) and "action_mask" in env.observation_space.spaces:
        return lambda observation, info: observation["action_mask"]
    return lambda observation, info: info.get("action_mask")
