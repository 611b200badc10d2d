"""Observations as a table's rows, or as a network's features."""

import copy
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_bandits import checks
from gym_bandits.checks import Array


def own(value: Any) -> Any:
    """A copy that nobody else can change. Some envs write each observation into the same arrays."""
    if isinstance(value, int | np.generic):
        return value
    return value.copy() if type(value) is np.ndarray else copy.deepcopy(value)


def count(space: Any) -> int | None:
    """How many observations a discrete space has; None for any other space."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return math.prod(space.nvec.ravel().tolist())
    counts: list[Any] = [count(part) for part in space] if isinstance(space, spaces.Tuple) else [None]
    return None if None in counts else math.prod(counts)


def index(space: Any, value: Any, name: str = "observation") -> int:
    """The position of one value in a discrete space, from 0."""
    if isinstance(space, spaces.Discrete):
        first = int(space.start)
        return checks.integer(name, value, first, first + int(space.n) - 1) - first
    if isinstance(space, spaces.MultiDiscrete):
        if not space.contains(np.asarray(value)):
            raise ValueError(f"{name} {value!r} is not in {space}")
        return int(np.ravel_multi_index(tuple(np.ravel(value - space.start)), space.nvec.ravel()))
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
        raise ValueError(f"{name} {value!r} is not in {space}")
    position = 0
    for part, item in zip(space, value, strict=True):
        position = position * (count(part) or 0) + index(part, item, name)
    return position


def indices(space: Any, observation: Any) -> Array:
    """`index` of one observation, or of each in a batch."""
    if isinstance(space, spaces.Discrete) and not isinstance(observation, int | np.integer):
        first = int(space.start)
        rows = checks.whole("observation", observation, first, first + int(space.n) - 1)
        if rows.ndim > 1:
            raise ValueError(f"observation must be a number or a batch of numbers, not of shape {rows.shape}")
        return np.asarray(rows - first)
    batch = unbatch(space, observation)
    return np.asarray(index(space, observation) if batch is None else [index(space, one) for one in batch], int)


def unbatch(space: Any, observation: Any) -> list[Any] | None:
    """The observations in a batch, which is a list or what a vector env gives. None for a single observation."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        if isinstance(observation, list | np.ndarray) and all(isinstance(one, dict | tuple) for one in observation):
            return list(observation)
        keys: Any = list(space) if isinstance(space, spaces.Dict) else range(len(space))
        try:
            parts: list[Any] = [unbatch(space[key], observation[key]) for key in keys]
        except (LookupError, TypeError):
            raise ValueError(f"observation {observation!r} is not in {space}") from None
        if any(part is None for part in parts):
            return None
        rows = zip(*parts, strict=True)
        return [dict(zip(keys, row, strict=True)) for row in rows] if isinstance(space, spaces.Dict) else list(rows)
    if isinstance(observation, int | np.integer):
        return None
    if space.shape is None:
        return observation if isinstance(observation, list) else None
    return list(observation) if np.ndim(observation) > len(space.shape) else None


def flatten(space: Any, observation: Any) -> Array:
    """One observation as a checked float32 vector; a batch as [batch, feature]."""
    if isinstance(space, spaces.Box) and np.ndim(observation) and np.shape(observation)[1:] == space.shape:
        return _finite(np.array(observation, np.float32).reshape(len(observation), -1))
    if (batch := unbatch(space, observation)) is not None:
        return np.array([flatten(space, one) for one in batch])
    if np.shape(observation) != space.shape if isinstance(space, spaces.Box) else not space.contains(observation):
        raise ValueError(f"observation {observation!r} is not in {space}")
    return _finite(np.array(spaces.flatten(space, observation), np.float32))


def describe(space: Any) -> Any:
    """Plain data that is equal for spaces that an agent cannot tell apart."""
    if isinstance(space, spaces.Dict):
        return {str(key): describe(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [describe(part) for part in space]
    if isinstance(space, spaces.Box):
        return f"Box({list(space.shape)}, {space.low.min():g}, {space.high.max():g})"
    sizes = [np.asarray(getattr(space, name)).tolist() for name in ("n", "nvec", "start") if hasattr(space, name)]
    return f"{type(space).__name__}({', '.join(map(str, sizes))})"


def _finite(features: Array) -> Array:
    if not np.isfinite(features).all():
        raise ValueError(f"observation must be finite, not {features}")
    return features
