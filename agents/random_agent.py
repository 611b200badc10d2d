"""The floor of every comparison."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from agents.core import spaces
from agents.core.kernel_agent import KernelAgent
from agents.core.loop import Step
from gym_bandits.checks import Array
from gym_bandits.streams import Streams


class RandomKernel(NamedTuple):
    actions: int
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = self.random.below(run, self.actions)

    def update(self, step: Step, runs: range) -> None:
        pass

    def probabilities(self, observations: Array) -> Array:
        return np.full((self.random.runs, len(observations), self.actions), 1 / self.actions)


class RandomAgent(KernelAgent):
    """Every action equally often, whatever it observes."""

    def make_kernel(self, random: Streams) -> RandomKernel:
        return RandomKernel(self.action_count, random)

    def _reader(self) -> spaces.Reader:
        self._require_discrete_actions()
        return super()._reader() if isinstance(self.observation_space, Box) else _Unseen(self.observation_space)


class _Unseen:
    count = 1

    def __init__(self, space: Any) -> None:
        self._space = space

    def encode(self, observation: Any) -> int:
        return 0

    def encode_all(self, observation: Any) -> tuple[Array, bool]:
        batch = spaces.unbatch(self._space, observation)
        return self.blank(1 if batch is None else len(batch)), batch is not None

    def blank(self, runs: int) -> Array:
        return np.zeros(runs, np.uint32)
