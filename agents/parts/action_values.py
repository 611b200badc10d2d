"""Estimates of each arm's mean, which ε-greedy, UCB and Thompson sampling all keep."""

from typing import NamedTuple

import numpy as np

from agents.core.step import Step
from gym_bandits.checks import Array


class ActionValues(NamedTuple):
    values: Array  # Q: [run, context, arm]
    counts: Array  # N: [run, context, arm]
    takes_sample_averages: bool
    step_size: float  # Where it does not.

    @classmethod
    def fresh(cls, shape: tuple[int, ...], initial: float = 0.0, step_size: float | None = None) -> ActionValues:
        return cls(np.full(shape, initial), np.zeros(shape), step_size is None, step_size or 0.0)

    def update(self, step: Step, runs: range) -> None:
        """Equations 2.3 and 2.5: Q += α (R − Q), with α = 1/N or a constant."""
        for run in runs:
            arm = run, step.observation[run], step.action[run]
            self.counts[arm] += 1
            rate = 1 / self.counts[arm] if self.takes_sample_averages else self.step_size
            self.values[arm] += rate * (step.reward[run] - self.values[arm])
