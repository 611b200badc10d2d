"""Checking and converting the values of Gymnasium's spaces, however an env has wrapped them."""

import copy
import math
import reprlib
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Wrapper, spaces

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.inspection import Env


class BadObservation(ValueError):
    """Whoever knows where it came from can say so."""


def own(value: Any) -> Any:
    """A copy that nobody else can change. Some envs write each observation into the same arrays."""
    if isinstance(value, (int, np.generic)):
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
        value = value if type(value) is int else checks.unwrapped(value)
        is_bit = isinstance(value, bool) and name == "observation"
        return checks.integer(name, int(value) if is_bit else value, first, first + int(space.n) - 1) - first
    if isinstance(space, spaces.MultiDiscrete):
        return int(np.ravel_multi_index(tuple(_parts(space, value)), space.nvec.ravel()))
    position = 0
    for part, item in _members(space, value):
        position = position * (count(part) or 0) + index(part, item, name)
    return position


def indices(space: Any, observation: Any) -> Array:
    """`index` of one observation, or of each in a batch."""
    if isinstance(space, spaces.Discrete) and not isinstance(observation, int | np.integer):
        first = int(space.start)
        rows = checks.whole("observation", observation, first, first + int(space.n) - 1)
        rows = rows[:, 0] if rows.shape[1:] == (1,) else rows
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
        parts: list[Any] = [unbatch(part, item) for part, item in _members(space, observation)]
        if any(part is None for part in parts):
            return None
        rows = zip(*parts, strict=True)
        return [dict(zip(space, row, strict=True)) for row in rows] if isinstance(space, spaces.Dict) else list(rows)
    if isinstance(observation, int | np.integer):
        return None
    if space.shape is None:
        return observation if isinstance(observation, list) else None
    return list(observation) if np.ndim(observation) > len(space.shape) else None


def require_flattenable(space: Any, agent: str) -> None:
    with suppress(NotImplementedError):  # As a space of someone's own raises.
        if space.is_np_flattenable:
            return
    raise ValueError(f"{agent} needs observations that flatten to a vector, not {space}")


def flatten(space: Any, observation: Any) -> Array:
    """One observation as a float32 row."""
    is_box = isinstance(space, spaces.Box)
    try:
        row: Any = _shaped(space, observation) if is_box else spaces.flatten(space, conformed(space, observation))
        row = np.asarray(row, np.float32).ravel()
    except ValueError as error:
        raise BadObservation(error) from None
    if not np.isfinite(row).all():
        raise BadObservation(f"observation must be finite, not {row}")
    return row  # type: ignore[no-any-return]


def conformed(space: Any, value: Any) -> Any:
    """A copy in the space's own types. Numbers may come wrapped in any way, and outside a Box's bounds."""
    if isinstance(space, spaces.Discrete):
        return index(space, value) + int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return (_parts(space, value).reshape(space.shape) + space.start).astype(space.dtype)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return _shaped(space, value).astype(space.dtype)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [conformed(part, item) for part, item in _members(space, value)]
        return dict(zip(space, parts, strict=True)) if isinstance(space, spaces.Dict) else tuple(parts)
    if not space.contains(value):
        raise _outside(space, value)
    return own(value)


def describe(space: Any, with_each_bound: bool = True) -> Any:
    """Plain data that is equal for spaces that an agent cannot tell apart."""
    if isinstance(space, spaces.Dict):
        return {str(key): describe(part, with_each_bound) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return [describe(part, with_each_bound) for part in space]
    if isinstance(space, spaces.Box):
        text = f"Box({list(space.shape)}, {space.low.min():g}, {space.high.max():g})"
        bounds = np.array([space.low.ravel(), space.high.ravel()], float).clip(-3e38, 3e38).astype("<f4")
        is_uneven = with_each_bound and (bounds != bounds[:, :1]).any()
        return f"{text} with the bounds #{zlib.crc32((bounds + 0).tobytes()):08x}" if is_uneven else text  # −0 is 0.
    sizes = [np.asarray(getattr(space, name)).tolist() for name in ("n", "nvec", "start") if hasattr(space, name)]
    return f"{type(space).__name__}({', '.join(map(str, sizes))})"


def with_keys_as(env: Env, described: list[Any]) -> Env:
    """The env, with the keys of its Dict spaces in the order of these two descriptions of them.

    Gymnasium calls two Dicts equal whatever their order, but flattens each in its own.
    """
    own = env.observation_space, env.action_space
    ordered = [_ordered(space, order) for space, order in zip(own, described, strict=True)]
    if repr(list(map(describe, ordered))) == repr(list(map(describe, own))):
        return env
    env = Wrapper(env)
    env.observation_space, env.action_space = ordered
    return env


def _ordered(space: Any, described: Any) -> Any:
    if isinstance(space, spaces.Dict):
        keys = {str(key): key for key in space}
        return spaces.Dict([(keys[name], _ordered(space[keys[name]], part)) for name, part in described.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_ordered, space, described, strict=True))
    return space


def _members(space: Any, value: Any) -> list[tuple[Any, Any]]:
    """Each part of a Dict or Tuple, with its value."""
    with suppress(LookupError, TypeError, ValueError):
        if isinstance(space, spaces.Dict):
            return [(part, value[key]) for key, part in space.items()]
        return list(zip(space, value, strict=True))
    raise _outside(space, value)


def _shaped(space: Any, value: Any) -> Array:
    array = value if type(value) is np.ndarray and value.dtype.kind in "biuf" else checks.floats("observation", value)
    if array.shape != space.shape and array.squeeze().shape != tuple(size for size in space.shape if size != 1):
        raise _outside(space, value)
    return array.reshape(space.shape)


def _parts(space: Any, value: Any) -> Array:
    """Of a MultiDiscrete, each from 0."""
    parts = (_shaped(space, value) - space.start).ravel()
    if not ((parts >= 0) & (parts < space.nvec.ravel()) & (parts == np.floor(parts))).all():
        raise _outside(space, value)
    return np.asarray(parts, np.int64)


def _outside(space: Any, value: Any) -> ValueError:
    return ValueError(f"observation {reprlib.repr(value)} is not in {space}")
