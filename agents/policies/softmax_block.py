"""Softmax policies with runs on the last axis, where one instruction serves several runs."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import exp_below, maximum
from gym_bandits.streams import Streams


class SoftmaxBlock(NamedTuple):
    """`offer` every preference, `normalise`, and then read probabilities or `choose`."""

    scratch_weights: Array  # exp(H − max H): [arm, run]
    scratch_top: Array  # max H: [run]
    scratch_scale: Array  # 1 / the sum of the weights: [run]
    scratch: Array  # [2, run]

    @classmethod
    def blank(cls, arms: int, runs: int) -> "SoftmaxBlock":
        return cls(np.zeros((arms, runs)), np.full(runs, -np.inf), np.zeros(runs), np.zeros((2, runs)))

    def offer(self, arm: int, run: int, preference: float) -> None:
        self.scratch_weights[arm, run], self.scratch_top[run] = preference, maximum(self.scratch_top[run], preference)

    def normalise(self, runs: range) -> None:
        weights, total = self.scratch_weights, self.scratch[0]
        for run in runs:
            total[run] = 0.0
        for arm in range(len(weights)):
            exp_below(weights[arm], self.scratch_top, total, runs)
        for run in runs:
            self.scratch_scale[run], self.scratch_top[run] = 1 / total[run], -np.inf

    def probability(self, arm: int, run: int) -> float:
        return float(self.scratch_weights[arm, run] * self.scratch_scale[run])

    def choose(self, random: Streams, actions: Array, runs: range) -> None:
        left, chosen = self.scratch[0], self.scratch[1]
        for run in runs:
            left[run], chosen[run] = random.uniform(run) / self.scratch_scale[run], 0.0
        weights = self.scratch_weights
        for arm in range(0, len(weights) - 1, 2):  # Two arms a pass, which halves the loads and stores.
            for run in runs:
                first = left[run] - weights[arm, run]
                left[run] = second = first - weights[arm + 1, run]
                chosen[run] += (1.0 if first >= 0 else 0.0) + (1.0 if second >= 0 else 0.0)
        for run in runs:
            actions[run] = min(np.int32(chosen[run]), np.int32(len(weights) - 1))  # Rounding may pass the last arm.
