"""The floor of every comparison."""

from typing import Any, NamedTuple

import numpy as np

from agents import spaces
from agents.kernel_agent import KernelAgent
from agents.loop import Step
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

    def _count_rows(self) -> int:
        return 1

    def _row(self, observation: Any) -> int:
        return 0

    def _rows(self, observation: Any) -> Array:
        batch = spaces.unbatch(self.observation_space, observation)
        return np.zeros(() if batch is None else len(batch), int)
