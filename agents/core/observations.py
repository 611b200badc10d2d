"""How a kernel sees observations: as an index from 0, or as a row of floats."""

import math
from typing import Any, Protocol

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatdim

from agents.core import spaces
from gym_bandits.checks import Array

_INTEGERS = {int, bool, np.int64, np.int32}


class Reader(Protocol):
    count: int  # Of indices; 0 where it sees rows.

    def encode(self, observation: Any) -> Any:
        """An index, or a row. Copy the row before you call this or the env again."""

    def encode_all(self, observation: Any) -> tuple[Array, bool]:
        """One observation or a batch, as a batch; and whether it was one."""

    def blank(self, runs: int) -> Array: ...


class Indexed:
    """A discrete observation's position in its space."""

    def __init__(self, space: Any, agent: str) -> None:
        self.space = space
        self.count = spaces.count(space) or 0
        if not self.count:
            raise ValueError(
                f"{agent} keeps a table, which needs Discrete, MultiDiscrete or Tuple observations, not {space}"
            )
        self._is_plain = _is_plain_discrete(space)
        self._sizes = _sizes_of_parts(space)

    def encode(self, observation: Any) -> int:
        """Most observations are plain integers or tuples of them, which are spared the slower checks."""
        if self._is_plain and type(observation) in _INTEGERS and 0 <= observation < self.count:
            return int(observation)
        if self._sizes and (position := self._position_of_parts(observation)) is not None:
            return position
        try:
            return spaces.index(self.space, observation)
        except ValueError as error:
            raise spaces.BadObservation(error) from None

    def encode_all(self, observation: Any) -> tuple[Array, bool]:
        rows = spaces.indices(self.space, observation)
        return rows.ravel(), rows.ndim > 0

    def blank(self, runs: int) -> Array:
        return np.zeros(runs, np.uint32)

    def _position_of_parts(self, observation: Any) -> int | None:
        parts = observation.tolist() if type(observation) is np.ndarray else observation
        if type(parts) not in (tuple, list) or len(parts) != len(self._sizes):
            return None
        position = 0
        for part, size in zip(parts, self._sizes, strict=False):
            if type(part) not in _INTEGERS or not 0 <= part < size:
                return None
            position = position * size + int(part)
        return position


class Flattened:
    """Any observation as a row of floats, in which each discrete part is one-hot."""

    count = 0

    def __init__(self, space: Any, agent: str) -> None:
        spaces.require_flattenable(space, agent)
        self.space = space
        self.size = flatdim(space)
        self._row = np.zeros(self.size, np.float32)
        self._as_a_row = ((self.size,), self._row.dtype) if isinstance(space, Box) else None
        self._has_parts = isinstance(space, Dict | Tuple)
        self._parts = _plain_parts(space)

    def encode(self, observation: Any) -> Array:
        """Most observations have just the types and shapes of their space, and are spared the slower checks."""
        if type(observation) is np.ndarray and (observation.shape, observation.dtype) == self._as_a_row:
            if _is_finite(observation):
                return observation
        elif self._fill_row(observation) and _is_finite(self._row):
            return self._row
        return spaces.flatten(self.space, observation)

    def encode_all(self, observation: Any) -> tuple[Array, bool]:
        batch = spaces.unbatch(self.space, observation)
        rows = [self.encode(one).copy() for one in ([observation] if batch is None else batch)]
        return np.array(rows, np.float32).reshape(len(rows), self.size), batch is not None

    def blank(self, runs: int) -> Array:
        return np.zeros((runs, self.size), np.float32)

    def _fill_row(self, observation: Any) -> bool:
        """False if the observation is not so plain."""
        if not self._has_parts:
            observation = (observation,)
        if type(observation) not in (tuple, dict) or len(observation) != len(self._parts) or not self._parts:
            return False
        for key, shape, dtype, columns in self._parts:
            try:
                value = observation[key]
            except LookupError, TypeError:
                return False
            if type(value) is np.ndarray and value.shape == shape and value.dtype == dtype:
                self._row[columns] = value.ravel()
            elif shape is None and type(value) in _INTEGERS and 0 <= value < columns.stop - columns.start:
                self._row[columns] = 0
                self._row[columns.start + value] = 1
            else:
                return False
        return True


def _is_finite(row: Array) -> bool:
    """For a short row, NumPy's own test would take as long as the rest of a step."""
    return math.isfinite(sum(row.tolist())) if len(row) < 40 else bool(np.isfinite(row).all())


def _is_plain_discrete(space: Any) -> bool:
    return isinstance(space, Discrete) and bool(space.start == 0)


def _sizes_of_parts(space: Any) -> list[int]:
    """Of a flat space whose parts all count from 0. Empty for any other."""
    if isinstance(space, MultiDiscrete) and space.nvec.ndim == 1 and not space.start.any():
        return list(space.nvec.tolist())
    is_flat = isinstance(space, Tuple) and all(map(_is_plain_discrete, space))
    return [int(part.n) for part in space] if is_flat else []


def _plain_parts(space: Any) -> list[tuple[Any, Any, Any, slice]]:
    """Each part's key, shape, type and columns. A Discrete has no shape. Empty if a part is of another kind."""
    members = space.items() if isinstance(space, Dict) else enumerate(space if isinstance(space, Tuple) else [space])
    parts = []
    start = 0
    for key, part in members:
        if not (isinstance(part, Box | MultiBinary) or _is_plain_discrete(part)):
            return []
        shape = None if isinstance(part, Discrete) else part.shape
        parts.append((key, shape, part.dtype, slice(start, start + flatdim(part))))
        start += flatdim(part)
    return parts
