"""The floor of every comparison."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from agents.core import spaces
from agents.core.kernel_agent import KernelAgent
from agents.core.observations import Reader
from agents.core.step import Step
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


class RandomRowKernel(NamedTuple):
    """For an action of several parts. A part with two bounds is uniform, and any other normal, as far as it can be."""

    low: Array  # [part]
    high: Array
    is_whole: bool
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            for part in range(len(self.low)):
                step.action[run, part] = self.draw(run, self.low[part], self.high[part])

    def draw(self, run: int, low: float, high: float) -> float:
        if self.is_whole:
            return low + math.floor((high - low + 1) * self.random.uniform(run))
        if high - low < np.inf:
            return low + (high - low) * self.random.uniform(run)
        normal = self.random.normal(run)
        if low > -np.inf:
            return low + abs(normal)
        return high - abs(normal) if high < np.inf else normal

    def update(self, step: Step, runs: range) -> None:
        pass


class RandomAgent(KernelAgent):
    """Every action equally often, whatever it observes."""

    def make_kernel(self, random: Streams) -> RandomKernel | RandomRowKernel:
        space = self.action_space
        if isinstance(space, Discrete):
            return RandomKernel(self.action_count, random)
        if isinstance(space, Box):
            low = space.low.ravel().astype(float)
            high = space.high.ravel().astype(float)
            return RandomRowKernel(low, high, space.dtype.kind != "f", random)
        counts = space.nvec.ravel() if isinstance(space, MultiDiscrete) else np.full(math.prod(space.shape), 2)
        return RandomRowKernel(np.zeros(len(counts)), counts - 1.0, True, random)

    def _reader(self) -> Reader:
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
