"""The env as SB3 sees it: spaces that it understands, and a stop at the exact budget."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector.utils import concatenate, create_empty_array

from agents.core import spaces, stepping
from gym_bandits import checks
from gym_bandits.inspection import Env


class BudgetSpent(Exception):
    """Unwinds SB3's loop at the first step past the budget, when every update within it is done."""


class Bridge(gym.Wrapper[Any, Any, Any, Any]):
    """SB3 ignores a Discrete's `start` and refuses tuples, so the first is shifted to 0 and the second flattened."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        seen = env.observation_space
        actions = env.action_space
        spaces.require_flattenable(seen, "SB3")
        if isinstance(seen, Discrete):
            self.observation_space = Discrete(seen.n)
        elif not _is_native(seen):
            self.observation_space = Box(-np.inf, np.inf, (gym.spaces.flatdim(seen),))
        self.action_start = getattr(actions, "start", 0)
        self.action_space = copy.deepcopy(actions)  # SB3 seeds it and samples from it.
        if isinstance(actions, Discrete | MultiDiscrete):
            self.action_space = Discrete(actions.n) if isinstance(actions, Discrete) else MultiDiscrete(actions.nvec)
        self.next_seed: int | None = None
        self.limit = 2**62
        self._age = 0
        self.before_step: Callable[[], None] | None = None
        self.unreported: tuple[float, bool, bool, dict[str, Any]] | None = None

    def convert(self, observation: Any) -> Any:
        """One observation, or a batch."""
        space = self.env.observation_space
        if isinstance(space, Discrete):
            return spaces.indices(space, observation)
        batch = spaces.unbatch(space, observation)
        if batch is None:
            return self._converted(observation)
        room: Any = create_empty_array(self.observation_space, len(batch))
        return concatenate(self.observation_space, [*map(self._converted, batch)], room)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation = stepping.reset(self.env, checks.given(seed, self.next_seed))
        self.next_seed = None
        self._age = 0
        self._show(observation, "reset")
        return self._shown, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.before_step:
            self.before_step()
        observation, reward, terminated, truncated, info = stepping.step(self.env, action + self.action_start)
        self._age += 1
        self.unreported = reward, terminated, truncated or self._age >= self.limit, info
        with suppress(
            *[ValueError] * terminated
        ):  # Nothing follows an end, so envs get away with showing anything there.
            self._show(observation, "step")
        return self._shown, *self.unreported[:3], dict(info)  # SB3 adds to it.

    def _converted(self, observation: Any) -> Any:
        space = self.env.observation_space
        if isinstance(space, Discrete):
            return spaces.index(space, observation)
        return (spaces.conformed if self.observation_space is space else spaces.flatten)(space, observation)

    def _show(self, observation: Any, method: str) -> None:
        try:
            self._shown = self._converted(observation)
        except ValueError as error:
            raise stepping.fault(self.env, method, error) from None


def _is_native(space: Any, nested: bool = False) -> bool:
    if isinstance(space, Dict):
        return not nested and all(_is_native(part, nested=True) for part in space.values())
    if isinstance(space, Discrete | MultiDiscrete):
        return not np.any(space.start) and len(space.shape or ()) <= 1
    return isinstance(space, Box | MultiBinary)
