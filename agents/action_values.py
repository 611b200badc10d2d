"""Estimates of each arm's mean, which ε-greedy, UCB and Thompson sampling all keep."""

from typing import NamedTuple

import numpy as np

from agents.loop import Step
from gym_bandits.checks import Array


class ActionValues(NamedTuple):
    values: Array  # Q: [run, context, arm]
    counts: Array  # N: [run, context, arm]
    step_size: float  # 0 for sample averages.

    @classmethod
    def fresh(cls, shape: tuple[int, ...], initial: float = 0.0, step_size: float | None = None) -> "ActionValues":
        return cls(np.full(shape, initial), np.zeros(shape), step_size or 0.0)

    def update(self, step: Step, runs: range) -> None:
        """Equations 2.3 and 2.5: Q += α (R − Q), with α = 1/N or a constant."""
        for run in runs:
            arm = run, step.observation[run], step.action[run]
            self.counts[arm] += 1
            rate = self.step_size if self.step_size > 0 else 1 / self.counts[arm]
            self.values[arm] += rate * (step.reward[run] - self.values[arm])
