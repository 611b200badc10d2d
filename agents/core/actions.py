"""How a kernel gives actions. A Discrete one is an index, and any other a row: a Box's values, or each part's index."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from agents.core import spaces
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs.base import Action


class Bounds(NamedTuple):
    """Those of a Box. An agent may draw outside them and learn from what it drew, so the loop clips each action."""

    low: Array
    high: Array
    scratch_action: Array

    def played(self, actions: Array, run: int) -> Action:
        for part in range(len(self.low)):
            self.scratch_action[part] = min(max(actions[run, part], self.low[part]), self.high[part])
        return self.scratch_action


class NoBounds(NamedTuple):
    def played(self, actions: Array, run: int) -> Action:
        return actions[run]


def bounds_of(space: Any) -> Any:
    if not isinstance(space, Box):
        return NoBounds()
    dtype = np.float32 if space.dtype == np.float32 else np.float64
    return Bounds(space.low.ravel().astype(dtype), space.high.ravel().astype(dtype), np.zeros(space.low.size, dtype))


class Actions:
    def __init__(self, space: Any, agent: str) -> None:
        if not isinstance(space, Discrete | MultiDiscrete | MultiBinary | Box):
            raise ValueError(f"{agent} needs Discrete, MultiDiscrete, MultiBinary or Box actions, not {space}")
        self.space: Any = space
        self.count = int(space.n) if isinstance(space, Discrete) else 0
        self._start = int(space.start) if isinstance(space, Discrete) else getattr(space, "start", 0)
        self.bounds = bounds_of(space)
        self._shape = space.shape
        self._is_continuous = self.space.dtype.kind == "f"

    def encode(self, action: Any) -> Any:
        if type(action) is int and self.count and 0 <= action - self._start < self.count:
            return action - self._start
        if self.count:
            return spaces.index(self.space, action, "action")
        array = checks.finite("action", action)
        shape = self.space.shape if array.size == math.prod(self.space.shape) else -1
        with np.errstate(all="ignore"):
            cast = array.astype(self.space.dtype).reshape(shape)
        if not self.space.contains(cast) or (not self._is_continuous and (cast.ravel() != array.ravel()).any()):
            raise ValueError(f"action {action!r} is not in {self.space}")
        return (cast - self._start).ravel().astype(float)

    def decode(self, chosen: Any) -> Any:
        if self.count:
            if (position := int(chosen)) >= self.count:
                raise ValueError("the agent's kernel chose an action outside the action space")
            return position + self._start
        if not np.isfinite(chosen).all():
            raise FloatingPointError("the agent's action is not finite")
        return self._as_shown(chosen)

    def take(self, chosen: Any) -> Any:
        """`decode`, for an action that `encode` is about to get back."""
        return self.decode(chosen)

    def play(self, chosen: Array) -> Any:
        """The first run's action, which the loop has checked and clipped. Where it is rounded, so is `chosen`."""
        if self.count:
            return self._integers[chosen.item(0)]
        if self._is_continuous:
            return self.bounds.scratch_action.astype(self.space.dtype).reshape(self._shape)
        action = self._as_shown(chosen[0])
        self._round(chosen[0])
        return action

    def require_indices(self, chosen: Array) -> None:
        """For actions from a file, as a kernel holds them. Compiled code would follow a bad one out of its array."""
        if not isinstance(self.space, Box):
            counts = self.count or np.ravel(getattr(self.space, "nvec", 2))
            if not ((chosen >= 0) & (chosen < counts)).all():
                raise ValueError(f"a stored action is not in {self.space}")

    def blank(self, runs: int) -> Array:
        return np.zeros(runs, np.uint32) if self.count else np.zeros((runs, math.prod(self.space.shape)))

    @cached_property
    def _integers(self) -> list[np.int64]:
        """Making one takes as long as a quick env's step."""
        return list(np.arange(self.count) + self._start)

    def _round(self, row: Array) -> None:
        row.round(out=row)

    def _as_shown(self, row: Array) -> Any:
        shaped = row.reshape(self._shape)
        return (shaped if self._is_continuous else shaped.round() + self._start).astype(self.space.dtype)


class UnclippedActions(Actions):
    """SB3 gives the env a clipped action, and learns from the one that it drew."""

    _drawn: Array | None = None

    def encode(self, action: Any) -> Any:
        row = checks.finite("action", action).ravel()
        if row.size != self.space.low.size:
            raise ValueError(f"action {action!r} is not in {self.space}")
        return self._drawn if self._drawn is not None and np.array_equal(row, self.decode(self._drawn).ravel()) else row

    def take(self, chosen: Any) -> Any:
        self._drawn = chosen.copy()
        return super().take(chosen)

    def _round(self, row: Array) -> None:
        pass

    def _as_shown(self, row: Array) -> Any:
        return super()._as_shown(row.clip(self.bounds.low, self.bounds.high))
