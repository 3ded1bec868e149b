"""From an observation to the arrays that are stored, and from those to what the network sees."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from bellmark.core.arrays import Array, State
from bellmark.core.errors import InputError
from bellmark.envs.observations import parts
from bellmark.envs.pixels import shrink

CLIP = 10.0
"""In standard deviations."""
MAX_INPUTS = 1_000_000


class Part(ABC):
    """One member of an observation. It is stored with `shape` and `dtype`, and seen as `width` numbers."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    width: int

    def __init__(self, path: tuple[Any, ...]) -> None:
        self.path = path
        self.count, self.mean, self.variance = 0, np.zeros(()), np.ones(())

    @abstractmethod
    def rows(self, values: Sequence[Any]) -> Array:
        """A copy of these values as stored rows. Raises ValueError with the fault if one does not fit."""

    @abstractmethod
    def features(self, rows: Array, device: torch.device) -> Tensor:
        """The network's input, from an array of shape (batch, frames, *shape)."""

    def values(self, rows: Array) -> Array:
        """Stored rows as the environment gave them."""
        return rows

    def observe(self, rows: Array) -> None:
        """Add to the running mean and variance (Chan, Golub and LeVeque's pairwise rule)."""
        self.count += len(rows)
        share, shift = len(rows) / self.count, rows.mean(0, dtype=float) - self.mean
        within = (1 - share) * self.variance + share * rows.var(0, dtype=float)
        self.mean, self.variance = (
            np.asarray(self.mean + share * shift),
            np.asarray(within + share * (1 - share) * shift**2),
        )


class Numbers(Part):
    """Each number is standardised by its own mean and deviation, so that its unit does not matter."""

    def __init__(self, path: tuple[Any, ...], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        super().__init__(path)
        self.shape, self.dtype, self.width = shape, np.result_type(dtype, np.float32), math.prod(shape)
        self._given = dtype

    def rows(self, values: Sequence[Any]) -> Array:
        return _finite(_shaped(np.array(values, dtype=self.dtype), self.shape))

    def values(self, rows: Array) -> Array:
        return rows.astype(self._given, copy=False)

    def features(self, rows: Array, device: torch.device) -> Tensor:
        # The floor keeps the rounding error of a constant's mean from being blown up into a signal.
        scores = (rows - self.mean) / (np.sqrt(self.variance) + 1e-12 * np.abs(self.mean) + 1e-150)
        return torch.from_numpy(scores.reshape(len(rows), -1)).float().clamp_(-CLIP, CLIP).to(device)


class Categories(Part):
    """Discrete or MultiDiscrete values, seen one-hot."""

    def __init__(self, path: tuple[Any, ...], starts: Array, sizes: Array) -> None:
        super().__init__(path)
        self.starts, self.sizes = starts.ravel().astype(np.int64), sizes.ravel().astype(np.int64)
        self.shape, self.dtype, self.width = self.sizes.shape, np.dtype(np.int32), int(self.sizes.sum())
        self._offsets, self._given = np.cumsum(self.sizes) - self.sizes, sizes.shape

    def rows(self, values: Sequence[Any]) -> Array:
        found = _shaped(np.array(values, dtype=float), self.shape) - self.starts
        if not ((found >= 0) & (found < self.sizes) & (found == found.round())).all():
            raise ValueError("is not one of its space's values")
        return (found + self._offsets).astype(self.dtype)

    def values(self, rows: Array) -> Array:
        return (rows - self._offsets + self.starts).reshape(len(rows), *self._given)

    def features(self, rows: Array, device: torch.device) -> Tensor:
        ones = torch.from_numpy(rows).to(device, torch.int64)
        return (
            torch.zeros(*rows.shape[:2], self.width, dtype=torch.float32, device=device)
            .scatter_(2, ones, 1.0)
            .flatten(1)
        )

    def observe(self, rows: Array) -> None:
        """One-hot values need no scale."""


class Picture(Part):
    """An image, stored as (height, width, channels). The network sees how it differs from the mean image."""

    def __init__(self, path: tuple[Any, ...], space: Space[Any], size: int | None) -> None:
        super().__init__(path)
        assert space.shape is not None
        self.given, self._axis = space.shape, _height_axis(space.shape)
        height, width = self.given[self._axis : self._axis + 2]
        self.size = size or max(height, width)
        self.shape = (min(height, self.size), min(width, self.size), math.prod(self.given) // (height * width))
        self.dtype = np.dtype(np.uint8 if space.dtype in (np.uint8, np.int8, np.bool_) and _unsigned(space) else "f4")
        self.width = math.prod(self.shape)
        self._scaled: tuple[int, torch.device] | None = None

    def rows(self, values: Sequence[Any]) -> Array:
        rows = np.array([self._row(np.asarray(value, dtype=self.dtype)) for value in values])
        return rows if self.dtype == np.uint8 else _finite(rows)

    def _row(self, image: Array) -> Array:
        if image.shape == self.given:
            image = np.moveaxis(image, (self._axis, self._axis + 1), (0, 1)) if self._axis else image
        elif image.shape not in (self.shape, self.shape[:2]):  # a frame may have been shrunk where it was drawn
            raise ValueError(f"has shape {image.shape}, not {self.given}")
        return shrink(image, self.size).reshape(self.shape)

    def features(self, rows: Array, device: torch.device) -> Tensor:
        if self._scaled != (self.count, device):
            # One deviation for each channel: one for each pixel would turn faint flicker into a strong signal.
            variance = np.broadcast_to(self.variance, self.shape).mean((0, 1))
            factor = np.tile(1 / (np.sqrt(variance) + 1e-6 * np.abs(self.mean).max() + 1e-30), (*self.shape[:2], 1))
            self._scaling = [torch.tensor(array, dtype=torch.float32, device=device) for array in (self.mean, factor)]
            self._scaled = (self.count, device)
        mean, scale = self._scaling
        scores = torch.from_numpy(rows).to(device).to(torch.float32, copy=True).sub_(mean).mul_(scale)
        return scores.clamp_(-CLIP, CLIP).permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)


class Inputs:
    """All the parts of an observation. Arrays and tensors come in lists, with one entry for each part."""

    def __init__(self, space: Space[Any], frames: int, image_size: int | None, *, pixels: bool = False) -> None:
        self.space, self.frames = space, frames
        self.parts = [Picture((), space, image_size)] if pixels else list(_parts(space, (), image_size))
        self.width = frames * sum(part.width for part in self.parts)
        if not 0 < self.width <= MAX_INPUTS:
            raise InputError(f"The observations give the network {self.width:,} inputs. It takes 1 to {MAX_INPUTS:,}.")

    def rows(self, observations: Sequence[Any], where: str = "") -> list[Array]:
        try:
            return [part.rows(_members(observations, part.path)) for part in self.parts]
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            if len(observations) > 1:
                for observation in observations:
                    self.rows([observation], where)
            fault = str(error) if str(error).startswith(("is ", "has ")) else f"does not fit {self.space}"
            raise InputError(f"The observation{where} {fault}: {observations[0]!r:.200}") from error

    def features(self, stacks: Sequence[Array], device: torch.device) -> list[Tensor]:
        return [part.features(rows, device) for part, rows in zip(self.parts, stacks, strict=True)]

    def observe(self, rows: Sequence[Array]) -> None:
        for part, of_part in zip(self.parts, rows, strict=True):
            part.observe(of_part)

    def state(self) -> list[State]:
        return [{"count": part.count, "mean": part.mean, "variance": part.variance} for part in self.parts]

    def restore(self, state: list[State]) -> None:
        for part, saved in zip(self.parts, state, strict=True):
            part.count, part.mean, part.variance = saved["count"], np.array(saved["mean"]), np.array(saved["variance"])


def _parts(space: Space[Any], path: tuple[Any, ...], image_size: int | None) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for name, member in parts(space).items():
            yield from _parts(member, (*path, name), image_size)
    elif isinstance(space, spaces.Discrete):
        yield Categories(path, np.array(space.start), np.array(space.n))
    elif isinstance(space, spaces.MultiDiscrete):
        yield Categories(path, space.start, space.nvec)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        assert space.dtype is not None
        yield Picture(path, space, image_size) if _is_image(space) else Numbers(path, space.shape, space.dtype)
    else:
        raise InputError(
            f"A network cannot take observations of {space}. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )


def _is_image(space: spaces.Box | spaces.MultiBinary) -> bool:
    """A table of floats, such as a window of prices, is no image: its columns have different units."""
    shape = space.shape
    if len(shape) < 2 or min(shape[_height_axis(shape) :][:2]) < 5:
        return False
    return len(shape) > 2 or space.dtype in (np.uint8, np.int8, np.bool_) or min(shape) >= 32


def _height_axis(shape: tuple[int, ...]) -> int:
    """Height and width are neighbours: the two that are equal, or else the two that are largest."""
    pairs = [(min(a, b) >= 5 and a == b, min(a, b), a * b) for a, b in pairwise(shape)]
    return pairs.index(max(pairs))


def _unsigned(space: Space[Any]) -> bool:
    return not isinstance(space, spaces.Box) or bool((space.low >= 0).all())


def _members(observations: Sequence[Any], path: tuple[Any, ...]) -> Sequence[Any]:
    for name in path:
        observations = [observation[name] for observation in observations]
    return observations


def _shaped(rows: Array, shape: tuple[int, ...]) -> Array:
    if rows.size != len(rows) * math.prod(shape):
        raise ValueError(f"has shape {rows.shape[1:]}, not {shape}")
    return rows.reshape(len(rows), *shape)


def _finite(rows: Array) -> Array:
    if not np.isfinite(rows).all():
        raise ValueError("has a value that is NaN or infinite")
    return rows
