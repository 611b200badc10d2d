"""The env as SB3 sees it: spaces that it understands, and a stop at the exact budget."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from agents import spaces
from agents.online import checked_reward
from gym_bandits.inspection import Env


class BudgetSpent(Exception):
    """Unwinds SB3's loop at the first step past the budget, when every update within it is done."""


class Bridge(gym.Wrapper[Any, Any, Any, Any]):
    """SB3 ignores a Discrete's `start` and refuses tuples, so the first is shifted to 0 and the second flattened."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        seen, actions = env.observation_space, env.action_space
        if not seen.is_np_flattenable:
            raise ValueError(f"SB3 needs observations that flatten to a vector, not {seen}")
        if isinstance(seen, Discrete):
            self.observation_space = Discrete(seen.n)
        elif not _is_native(seen):
            self.observation_space = Box(-np.inf, np.inf, (gym.spaces.flatdim(seen),))
        self.action_start = getattr(actions, "start", 0)
        self.action_space = copy.deepcopy(actions)  # SB3 seeds it and samples from it.
        if isinstance(actions, Discrete | MultiDiscrete):
            self.action_space = Discrete(actions.n) if isinstance(actions, Discrete) else MultiDiscrete(actions.nvec)
        self.next_seed: int | None = None
        self.limit, self._age = 2**62, 0
        self.before_step: Callable[[], None] | None = None
        self.unreported: tuple[float, bool, bool, dict[str, Any]] | None = None

    def convert(self, observation: Any) -> Any:
        """One observation, or a batch."""
        space = self.env.observation_space
        if isinstance(space, Discrete):
            return spaces.indices(space, observation)
        return observation if self.observation_space is space else spaces.flatten(space, observation)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=self.next_seed, options=options)
        self.next_seed, self._age = None, 0
        return self.convert(spaces.own(observation)), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.before_step:
            self.before_step()
        observation, reward, terminated, truncated, info = self.env.step(action + self.action_start)
        self._age += 1
        self.unreported = checked_reward(reward), bool(terminated), bool(truncated) or self._age >= self.limit, info
        return self.convert(spaces.own(observation)), *self.unreported


def _is_native(space: Any, nested: bool = False) -> bool:
    if isinstance(space, Dict):
        return not nested and all(_is_native(part, nested=True) for part in space.values())
    if isinstance(space, Discrete | MultiDiscrete):
        return not np.any(space.start) and len(space.shape or ()) <= 1
    return isinstance(space, Box | MultiBinary)
