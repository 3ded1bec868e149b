"""The DQN's settings, and the defaults that follow from the spaces and the budget."""

import math
import re
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from gymnasium import Space

from bellmark.core.arrays import State
from bellmark.core.errors import InputError, number, quoted, whole_number
from bellmark.envs.actions import Actions
from bellmark.envs.observations import is_discrete
from bellmark.envs.packages import shows_single_screens
from bellmark.envs.task import Task
from bellmark.envs.wrappers import stacked_frames
from bellmark.loop.agent import Agent, AgentSettings, LearnedPolicy, Setup
from bellmark.loop.budget import Budget

if TYPE_CHECKING:
    from bellmark.deep.inputs import Inputs

_COUNTS = {
    "n_step": 1, "width": 2, "frames": 1, "image_size": 5, "batch_size": 1, "target_period": 1, "buffer_size": 1,
    "warmup": 1, "explore_steps": 1, "hold": 1, "copies": 1, "patience": 1, "threads": 1, "workers": 0,
}  # fmt: skip
_IMAGE_SIZE, _SCREEN_SIZE = 40, 84
_BUFFER_BYTES, _VIDEO_BYTES = 2**30, 7_200_000_000
_UPDATES_IN_A_BUDGET = 15_000

_FOR_VECTORS: dict[str, Any] = {
    "n_step": 5, "learning_rate": 3e-3, "batch_size": 128, "updates_per_step": 1 / 16, "target_period": 40,
    "warmup": 1600, "epsilon": 0.04, "explore_steps": 10_000, "hold": 50, "copies": 16, "patience": 100_000,
    "hindsight": 0.0, "cut_returns": True, "width": 64, "buffer_size": 200_000,
}  # fmt: skip
_FOR_IMAGES = {
    "n_step": 3, "learning_rate": 1e-3, "batch_size": 64, "target_period": 25, "explore_steps": 20_000, "width": 128,
}  # fmt: skip
_FOR_VIDEO = {
    "learning_rate": 5e-4, "target_period": 50, "width": 256, "buffer_size": 1_000_000, "warmup": 10_000,
    "epsilon": 0.01, "explore_steps": 100_000, "hold": 8, "patience": 1_000_000, "cut_returns": False,
}  # fmt: skip
# Drawings of discrete states have no momentum to build up, and one misread state can lose an episode.
_FOR_BOARDS = {
    "gamma": 0.95, "n_step": 1, "updates_per_step": 1 / 32, "warmup": 5000, "epsilon": 0.3, "explore_steps": 50_000,
    "hold": 1, "copies": 32,
}  # fmt: skip
_FOR_GOALS = {"hindsight": 0.8, "gamma": 0.95, "n_step": 1, "updates_per_step": 1 / 2, "epsilon": 0.2, "hold": 4}


@dataclass(frozen=True, kw_only=True)
class DQN(AgentSettings):
    """A deep Q-network. With `double=False, dueling=False, n_step=1` it learns by the textbook's rule."""

    name: ClassVar[str] = "dqn"
    own_objects: ClassVar[tuple[str, ...]] = ("network",)

    network: Any = None
    """An `nn.Module` from a batch of standardised observations to a value for each action. A copy is trained."""
    double: bool | None = None
    """Whether one network chooses the next action and another values it."""
    dueling: bool | None = None
    n_step: int | None = None
    """The most rewards in a target."""
    cut_returns: bool | None = None
    """Whether a target stops before an action that now looks like a mistake. That takes a forward pass a reward."""
    width: int | None = None
    """Of the two dense layers."""
    frames: int | None = None
    """How many of the latest observations the network sees."""
    image_size: int | None = None
    """Images are shrunk to at most this many rows and columns."""
    learning_rate: float | None = None
    batch_size: int | None = None
    updates_per_step: float | None = None
    target_period: int | None = None
    """How many updates are made before targets come from newer weights."""
    buffer_size: int | None = None
    warmup: int | None = None
    """Random steps before the first update."""
    epsilon: float | None = None
    """Where the chance of exploring ends up, after `explore_steps`."""
    explore_steps: int | None = None
    hold: int | None = None
    """The most steps for which a random action is repeated."""
    hindsight: float | None = None
    """The share of sampled steps that are given a goal which their episode went on to achieve."""
    copies: int | None = None
    """Of the environment, stepped side by side."""
    workers: int | None = None
    """Processes that step some of the copies. Unset, they are used where that measures faster. No result changes."""
    patience: int | None = None
    """With no budget, the fewest steps without progress that end a run."""
    device: str = "auto"
    threads: int | None = None
    bf16: bool | None = None
    """Whether updates use bfloat16 where the hardware has it."""

    def __post_init__(self) -> None:
        for name, least in _COUNTS.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        for name, high in (
            ("gamma", 1),
            ("learning_rate", 1),
            ("updates_per_step", 1000),
            ("epsilon", 1),
            ("hindsight", 1),
        ):
            if getattr(self, name) is not None:
                object.__setattr__(
                    self, name, number(name, getattr(self, name), 0, high, above=name not in ("epsilon", "hindsight"))
                )
        for name in ("double", "dueling", "cut_returns", "bf16"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise InputError(f"{name} must be True or False, not {quoted(value)}.")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", str(self.device)):
            raise InputError(f'device must be "auto", "cpu", "mps", "cuda" or "cuda:N", not {quoted(self.device)}.')
        object.__setattr__(self, "device", str(self.device))
        if self.network is not None and (self.dueling or self.width):
            raise InputError("dueling and width shape the built-in network, so they cannot be set with your own.")

    def resolved(self, task: Task, budget: Budget) -> Self:
        _need_torch()
        from torch import get_num_threads, nn

        from bellmark.deep.hardware import memory_bytes
        from bellmark.deep.hindsight import has_goals
        from bellmark.deep.inputs import Picture
        from bellmark.deep.replay import Replay

        if not isinstance(self.network, nn.Module | None):
            raise InputError(f"network must be a torch.nn.Module, not {type(self.network).__name__}.")
        inputs = self.inputs(task)
        images = any(isinstance(part, Picture) for part in inputs.parts)
        if self.image_size and not images:
            raise InputError(f"image_size has no effect, because {task.observation_space} holds no image.")
        if task.single and ((self.copies or 1) > 1 or self.workers):
            raise InputError("An instance is never copied. For copies or workers, pass an id or a function.")

        goals = self.hindsight != 0 and has_goals(task.raw, inputs)
        if self.hindsight and not goals:
            raise InputError(
                'hindsight needs Dict observations with an "achieved_goal" and a "desired_goal" of one shape, '
                "which are not images, and a method compute_reward(achieved, desired, info)."
            )

        slot = Replay.slot_bytes(inputs, task.actions.n)
        own = self.network is not None
        video = inputs.is_video
        usual = _defaults(task, budget, images, video, goals)
        defaults: dict[str, Any] = usual | {
            "frames": inputs.frames,
            "image_size": inputs.image_size if images else None,
            "double": False,
            "dueling": not own,
            "bf16": video or (images and not own and inputs.width >= 200),
            "width": None if own else usual["width"],
            "buffer_size": min(usual["buffer_size"], _buffer_bytes(video, memory_bytes()) // slot),
            "threads": get_num_threads() if inputs.width > 20_000 else 1,
        }
        chosen = replace(self, **{name: value for name, value in defaults.items() if getattr(self, name) is None})
        _check_sizes(cast("Resolved", chosen), budget, slot, memory_bytes())
        return chosen

    def inputs(self, task: Task) -> "Inputs":
        """What the network sees of the task's observations."""
        from bellmark.deep.inputs import Inputs, is_stack_of_images

        space, stack = task.observation_space, stacked_frames(task.env)
        stacked = stack > 1 and self.frames in (None, stack) and is_stack_of_images(space)
        if task.pixels:  # a drawing of a state with velocities does not show them, but a few drawings do
            frames = self.frames or (1 if is_discrete(task.raw.observation_space) else 3)
            return Inputs(space, frames, self.image_size or _IMAGE_SIZE, pixels=True)
        frames = stack if stacked else self.frames or (4 if shows_single_screens(task.raw) else 1)
        inputs = Inputs(space, frames, self.image_size, stacked=stacked)
        if self.image_size or self.network is not None:
            return inputs
        return Inputs(space, frames, _SCREEN_SIZE if inputs.is_video else _IMAGE_SIZE, stacked=stacked)

    def start(self, setup: Setup) -> Agent:
        from bellmark.deep.agent import DeepAgent

        return DeepAgent(cast("Resolved", self), setup)

    def load_policy(self, state: State, observation_space: Space[Any], action_space: Space[Any]) -> LearnedPolicy:
        _need_torch()
        from bellmark.deep.policy import NetworkPolicy

        if self.network is None and self.width is None:
            raise InputError("This run trained a network of your own. Pass one of the same kind as network=.")
        return NetworkPolicy(cast("Resolved", self), state, observation_space, Actions(action_space))


if TYPE_CHECKING:

    class Resolved(DQN):
        """The settings once `resolved` has filled them in."""

        gamma: float
        n_step: int
        frames: int
        learning_rate: float
        batch_size: int
        updates_per_step: float
        target_period: int
        buffer_size: int
        warmup: int
        epsilon: float
        explore_steps: int
        hold: int
        hindsight: float
        copies: int
        patience: int
        threads: int


def _need_torch() -> None:
    if find_spec("torch") is None:
        raise InputError('The DQN needs PyTorch. Install it by running this in the clone: pip install ".[deep]"')


def _defaults(task: Task, budget: Budget, images: bool, video: bool, goals: bool) -> dict[str, Any]:
    longest = task.time_limit or 500
    usual = _FOR_VECTORS | {"gamma": max(0.9, min(0.99, 1 - 0.5 / longest))}
    if images:
        usual |= _FOR_IMAGES
    if task.pixels and is_discrete(task.raw.observation_space):
        usual |= _FOR_BOARDS
    if video:
        usual |= _FOR_VIDEO
    if goals:
        usual |= _FOR_GOALS
    copies, warmup, ratio, period = (usual[name] for name in ("copies", "warmup", "updates_per_step", "target_period"))
    if budget.steps or budget.episodes:
        fewest = min(budget.steps or math.inf, budget.episodes or math.inf)
        likely = min(budget.steps or math.inf, (budget.episodes or math.inf) * min(longest, 100))
        ratio = min(max(ratio, _UPDATES_IN_A_BUDGET / likely), 1.0)
        period = min(period, max(5, fewest * ratio // 10))
        copies = min(copies, likely // (10 * longest), fewest // 20)
        warmup = min(warmup, likely // 10, fewest // 4)
    if budget.seconds:  # the simulator may be slow, and the clock must not steer learning
        warmup = min(warmup, 10 * budget.seconds)
    return usual | {
        "copies": 1 if task.single else max(1, int(copies)),
        "warmup": max(1, int(warmup)),
        "updates_per_step": ratio,
        "target_period": int(period),
    }


def _buffer_bytes(video: bool, memory: int | None) -> int:
    """Memory is taken only as a buffer fills, so a large one costs a short run nothing."""
    return min(_VIDEO_BYTES, (memory or 2**33) // 2) if video else _BUFFER_BYTES


def _check_sizes(settings: "Resolved", budget: Budget, slot_bytes: int, memory: int | None) -> None:
    least = 4 * settings.copies * (settings.frames + 1)
    if settings.buffer_size < least:
        raise InputError(f"buffer_size must be at least {least} for {settings.copies} copies of the environment.")
    if memory and settings.buffer_size * slot_bytes > 0.8 * memory:
        raise InputError(
            f"A buffer_size of {settings.buffer_size:,} needs {settings.buffer_size * slot_bytes / 1e9:,.1f} GB, "
            f"and this machine has {memory / 1e9:.1f}. Lower it to {memory // 2 // slot_bytes:,}."
        )
    if budget.steps and max(settings.warmup, settings.copies) >= max(budget.steps, 2):
        raise InputError(f"warmup and copies must be below the {budget.steps:,} steps, or nothing is learned.")
