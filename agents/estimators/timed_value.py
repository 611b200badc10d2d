"""The value baseline that goes with a network policy."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.core.kernel_state import Stored
from agents.estimators.critics import NetworkCritic
from agents.parts.trajectory import Trajectory
from agents.policies.function import load_all
from gym_bandits.checks import Array

_FITS = 5  # Steps of Adam on each batch.
_RATE = 0.5  # At which the running means follow a batch.


class TimedValue(NamedTuple):
    """The recent mean return at time t, plus a network's estimate of how far the state departs from it.

    Where every episode pays the same, as before a first success, advantages are then exactly 0. A network alone would
    leave noise, which Adam would scale up into steps.
    """

    critic: NetworkCritic
    by_time: Array  # [run, time]
    known_times: Array  # [run]: how many of those are known.
    spread: Array  # [run]: of returns about `by_time`. The network's output is in these units.
    scratch_sums: Array  # [time, 2]: a batch's count and total of returns.

    @classmethod
    def fresh(cls, critic: NetworkCritic, longest: int) -> TimedValue:
        runs = len(critic.function.parameters)
        return cls(critic, np.zeros((runs, longest)), np.zeros(runs, np.int64), np.zeros(runs), np.zeros((longest, 2)))

    def value(self, run: int, steps: Trajectory, t: int) -> float:
        if not self.known_times[
            run
        ]:  # With no baseline, the first gradient is so large that it would stall Adam for long.
            return float(steps.credit[t])
        return float(self.by_time[run, steps.time[t]] + self.spread[run] * self.critic.value(run, steps.observation[t]))

    def learn(self, run: int, steps: Trajectory) -> None:
        self.follow_means(run, steps)
        squares = 0.0
        for t in range(len(steps.time)):
            squares += self.departure(run, steps, t) ** 2
            self.critic.function.adapt(run, steps.observation[t])
        self.spread[run] += _RATE * (math.sqrt(squares / len(steps.time)) - self.spread[run])
        if self.spread[run] > 1e-30:
            for _ in range(_FITS):
                self.fit(run, steps)

    def follow_means(self, run: int, steps: Trajectory) -> None:
        sums = self.scratch_sums
        by_time = self.by_time[run]
        times = 0
        for t in range(len(steps.time)):
            sums[steps.time[t], 0] += 1
            sums[steps.time[t], 1] += steps.returns[t]
            times = max(times, int(steps.time[t]) + 1)
        for time in range(times):
            by_time[time] += (_RATE if time < self.known_times[run] else 1.0) * (
                sums[time, 1] / sums[time, 0] - by_time[time]
            )
            sums[time, 0] = sums[time, 1] = 0.0
        self.known_times[run] = max(self.known_times[run], times)

    def fit(self, run: int, steps: Trajectory) -> None:
        """One step down the mean squared error."""
        network = self.critic.function
        count = len(steps.time)
        for first in range(0, count, network.capacity):
            batch = range(first, min(first + network.capacity, count))
            load_all(network, run, steps.observation, batch, steps.slots)
            for t in batch:
                error = self.departure(run, steps, t) / self.spread[run] - network.output_at(run, steps.slots[t])[0]
                network.slope(steps.slots[t])[0] += 2 * error / count
            network.gradient(run)
        self.critic.optimizer.ascend(run, network, self.critic.step_size)

    def departure(self, run: int, steps: Trajectory, t: int) -> float:
        return float(steps.returns[t] - self.by_time[run, steps.time[t]])

    def stored(self) -> Stored:
        return {"": self.critic, "by_time": self.by_time[0, : self.known_times[0]], "spread": self.spread}

    def restore(self, saved: dict[str, Any], observations: int) -> dict[str, Array]:
        known = saved["by_time"][: self.by_time.shape[1]]  # The time limit may differ.
        self.by_time[0, : len(known)], self.known_times[0] = known, len(known)
        return {"by_time": known}
