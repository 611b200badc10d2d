"""How a kernel gives actions. A Discrete one is an index, and any other a row: a Box's values, or each part's index."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from agents.core import spaces
from gym_bandits import checks
from gym_bandits.checks import Array


class Actions:
    def __init__(self, space: Any, agent: str) -> None:
        if not isinstance(space, Discrete | MultiDiscrete | MultiBinary | Box):
            raise ValueError(f"{agent} needs Discrete, MultiDiscrete, MultiBinary or Box actions, not {space}")
        self.space: Any = space
        self.count = int(space.n) if isinstance(space, Discrete) else 0
        self._start = int(space.start) if isinstance(space, Discrete) else getattr(space, "start", 0)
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
        """For the loop, which has checked it: the first run's action. Where that is rounded, so is `chosen`."""
        if self.count:
            return np.int64(chosen.item(0) + self._start)
        action = self._as_shown(chosen[0])
        if not self._is_continuous:
            chosen[0] = (action - self._start).ravel()
        return action

    def blank(self, runs: int) -> Array:
        return np.zeros(runs, np.uint32) if self.count else np.zeros((runs, math.prod(self.space.shape)))

    def _as_shown(self, row: Array) -> Any:
        shaped = row.reshape(self.space.shape)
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

    def play(self, chosen: Array) -> Any:
        return self._as_shown(chosen[0])

    def _as_shown(self, row: Array) -> Any:
        return super()._as_shown(np.minimum(np.maximum(row, self.space.low.ravel()), self.space.high.ravel()))
