"""Values that change as a budget is spent."""

from typing import NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.step import Step
from gym_bandits.checks import Array


class Horizon(NamedTuple):
    """Where the training will end, counted from the agent's first step. All runs of a block share it."""

    end: Array  # The count of steps, and of episodes. The one that the budget is not in is 0.

    @classmethod
    def unknown(cls) -> Horizon:
        return cls(np.zeros(2, np.int64))

    def expect(self, budget: Budget, step: Step) -> None:
        self.end[:] = (
            (0, step.episodes[0] + budget.amount) if budget.in_episodes else (step.steps[0] + budget.amount, 0)
        )

    def share_done(self, step: Step, run: int) -> float:
        """With this step counted. NaN until `expect` is called."""
        if self.end[1]:
            return float(step.episodes[run] / self.end[1])
        return float((step.steps[run] + step.copies()) / self.end[0]) if self.end[0] else np.nan


class Schedule(NamedTuple):
    """In a straight line from `start` to `end`, over the first `share` of the training."""

    start: float
    end: float
    share: float = 1.0

    def at(self, done: float) -> float:
        self.require_known(done)
        if self.start == self.end or done > self.share:
            return self.end
        return self.start + done * (self.end - self.start) / self.share

    def require_known(self, done: float) -> None:
        if np.isnan(done) and self.start != self.end:
            raise ValueError("a schedule needs to know how long your loop is: call agent.expect(total_timesteps) first")
