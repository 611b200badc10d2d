"""What the bandit agents share: one learner for each context, and no notion of what comes next."""

from typing import Any

import gymnasium as gym
import numpy as np

from agents import spaces
from agents.kernel_agent import KernelAgent
from gym_bandits import inspection
from gym_bandits.checks import Array

MOST_BOX_CONTEXTS = 256


class BanditAgent(KernelAgent):
    """Other people's bandits often show a Box. Each distinct value of it is then a context, in order of appearance."""

    def _count_rows(self) -> int:
        space = self.observation_space
        self._contexts: dict[tuple[float, ...], int] = {}
        if inspection.is_multi_step(self.env):
            raise ValueError(f"{type(self).__name__} is for bandits, but this env has several steps; use reinforce")
        if isinstance(space, gym.spaces.Box) and (space.is_bounded() or space.low.size == 1):
            return MOST_BOX_CONTEXTS + 1  # The last row is never trained, and answers for contexts not yet met.
        return super()._count_rows()

    def _row(self, observation: Any) -> int:
        if not isinstance(self.observation_space, gym.spaces.Box):
            return super()._row(observation)
        key = tuple(spaces.flatten(self.observation_space, observation).tolist())
        if key not in self._contexts and len(self._contexts) == MOST_BOX_CONTEXTS:
            raise ValueError(f"over {MOST_BOX_CONTEXTS} distinct observations are too many contexts; use reinforce")
        return self._contexts.setdefault(key, len(self._contexts)) % MOST_BOX_CONTEXTS

    def _rows(self, observation: Any) -> Array:
        if not isinstance(self.observation_space, gym.spaces.Box):
            return super()._rows(observation)
        features = spaces.flatten(self.observation_space, observation)
        rows = [self._contexts.get(tuple(one), MOST_BOX_CONTEXTS) for one in np.atleast_2d(features).tolist()]
        return np.reshape(rows, features.shape[:-1])
