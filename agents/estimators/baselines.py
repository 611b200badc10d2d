"""Baselines for REINFORCE. Each is a kernel, and none knows what kind of policy it serves."""

from typing import NamedTuple, Protocol

import numpy as np

from agents.estimators.critics import Critic
from agents.parts.trajectory import Trajectory
from gym_bandits.checks import Array
from gym_bandits.compiled import optional


class Baseline(Protocol):
    """It may also have `prepare(run, steps)`, before the calls of `value`, and `learn(run, steps)` after them."""

    def value(self, run: int, steps: Trajectory, t: int) -> float:
        """bₜ, for the step at place t of the batch."""


@optional
def prepare(baseline: Baseline, run: int, steps: Trajectory) -> None:
    pass


@optional
def learn(baseline: Baseline, run: int, steps: Trajectory) -> None:
    pass


class NoBaseline(NamedTuple):
    def value(self, run: int, steps: Trajectory, t: int) -> float:
        return 0.0


class MeanReturn(NamedTuple):
    """The mean return of earlier episodes. Before there is one, bₜ = Gₜ, so the first update is 0."""

    mean: Array  # [run]
    episodes: Array

    @classmethod
    def fresh(cls, runs: int) -> MeanReturn:
        return cls(np.zeros(runs), np.zeros(runs))

    def value(self, run: int, steps: Trajectory, t: int) -> float:
        return float(self.mean[run] if self.episodes[run] else steps.credit[t])

    def learn(self, run: int, steps: Trajectory) -> None:
        for t in range(len(steps.time)):
            if steps.time[t] == 0:
                self.episodes[run] += 1
                self.mean[run] += (steps.returns[t] - self.mean[run]) / self.episodes[run]


class LeaveOneOut(NamedTuple):
    """The mean credit of the batch's other episodes at the same time. Those that have ended count 0."""

    scratch_totals: Array  # [time]

    def prepare(self, run: int, steps: Trajectory) -> None:
        for t in range(len(steps.time)):
            self.scratch_totals[steps.time[t]] = 0.0
        for t in range(len(steps.time)):
            self.scratch_totals[steps.time[t]] += steps.credit[t]

    def value(self, run: int, steps: Trajectory, t: int) -> float:
        return float((self.scratch_totals[steps.time[t]] - steps.credit[t]) / (steps.episodes - 1))


class StateValue(NamedTuple):
    """§13.4: v(Sₜ), from before this batch."""

    critic: Critic

    def value(self, run: int, steps: Trajectory, t: int) -> float:
        return self.critic.value(run, steps.observation[t])

    def learn(self, run: int, steps: Trajectory) -> None:
        """One step at a time: summing these changes, as θ's are summed, is unstable."""
        for t in range(len(steps.time)):
            self.critic.correct(run, steps.observation[t], steps.returns[t] - self.value(run, steps, t))

    def stored(self) -> dict[str, Critic]:
        return {"": self.critic}
