"""Returns, baselines and discounting: how much each step's ∇ log π counts. Tables and networks share it."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array

BASELINES = ("none", "mean", "value", "leave_one_out")
NONE, MEAN, VALUE, LEAVE_ONE_OUT = range(4)


class Estimator(NamedTuple):
    """A batch is its episodes' rewards end to end. Episode e runs from `bounds[e]` up to `bounds[e + 1]`."""

    gamma: float
    total: bool  # Credit each step with the whole episode's return, in place of the return from that step on.
    discount_steps: bool
    baseline: int
    mean_return: Array  # [run]
    episodes: Array  # [run]

    @classmethod
    def fresh(cls, runs: int, gamma: float, returns: str, discount_steps: bool, baseline: str) -> "Estimator":
        return cls(gamma, returns == "total", discount_steps, BASELINES.index(baseline), np.zeros(runs), np.zeros(runs))

    def weigh(self, run: int, rewards: Array, bounds: Array, returns: Array, weights: Array, by_time: Array) -> None:
        """Fill `returns` with Gₜ, and `weights` with γᵗ (Gₜ − bₜ) / episodes.

        For the value baseline, `weights` comes in holding v(sₜ). `by_time` is working space.
        """
        episodes = len(bounds) - 1
        for episode in range(episodes):
            following = 0.0
            for index in range(bounds[episode + 1] - 1, bounds[episode] - 1, -1):
                returns[index] = following = rewards[index] + self.gamma * following
        if self.baseline == LEAVE_ONE_OUT:
            self.leave_one_out(bounds, returns, weights, by_time)

        constant = self.mean_return[run] if self.baseline == MEAN else 0.0
        decay = self.gamma if self.discount_steps and not self.total else 1.0
        share = 0.0 if self.baseline == MEAN and self.episodes[run] == 0 else 1 / episodes
        for episode in range(episodes):
            first, discount = bounds[episode], share
            for index in range(first, bounds[episode + 1]):
                baseline = weights[index] if self.baseline >= VALUE else constant
                weights[index] = discount * (self.credit(returns, first, index) - baseline)
                discount *= decay
            self.episodes[run] += 1
            self.mean_return[run] += (returns[first] - self.mean_return[run]) / self.episodes[run]

    def credit(self, returns: Array, first: int, index: int) -> float:
        return float(returns[first if self.total else index])

    def leave_one_out(self, bounds: Array, returns: Array, baselines: Array, by_time: Array) -> None:
        """bₜ: the mean credit of the batch's other episodes at the same t. Those that have ended count 0."""
        episodes = len(bounds) - 1
        for episode in range(episodes):
            for time in range(bounds[episode + 1] - bounds[episode]):
                by_time[time] = 0.0
        for episode in range(episodes):
            for index in range(bounds[episode], bounds[episode + 1]):
                by_time[index - bounds[episode]] += self.credit(returns, bounds[episode], index)
        for episode in range(episodes):
            for index in range(bounds[episode], bounds[episode + 1]):
                others = by_time[index - bounds[episode]] - self.credit(returns, bounds[episode], index)
                baselines[index] = others / (episodes - 1)
