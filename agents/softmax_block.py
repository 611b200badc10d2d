"""Softmax policies with runs on the last axis, where one instruction serves several runs."""

from typing import NamedTuple

import numpy as np

from gym_bandits.arithmetic import exp
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.streams import Streams


@inline
def context_of(table: Array, contexts: Array, run: int) -> int:
    """With one context this is a constant, which lets the compiler read neighbouring runs together."""
    return int(contexts[run]) if len(table) > 1 else 0


class SoftmaxBlock(NamedTuple):
    scratch_probabilities: Array  # [arm, run]
    scratch_top: Array  # [run]
    scratch_total: Array  # [run]

    @classmethod
    def blank(cls, arms: int, runs: int) -> "SoftmaxBlock":
        return cls(np.zeros((arms, runs)), np.zeros(runs), np.zeros(runs))

    def probability(self, arm: int, run: int) -> float:
        return float(self.scratch_probabilities[arm, run])

    def compute(self, preferences: Array, contexts: Array, runs: range) -> None:
        """π = softmax(preferences[context, :, run]) for each run."""
        policy, top, total = self
        for run in runs:
            top[run], total[run] = -np.inf, 0.0
        for arm in range(len(policy)):
            for run in runs:
                top[run] = max(top[run], preferences[context_of(preferences, contexts, run), arm, run])
        for arm in range(len(policy)):
            for run in runs:
                policy[arm, run] = weight = exp(
                    preferences[context_of(preferences, contexts, run), arm, run] - top[run]
                )
                total[run] += weight
        for run in runs:
            total[run] = 1 / total[run]
        for arm in range(len(policy)):
            for run in runs:
                policy[arm, run] *= total[run]

    def choose(self, random: Streams, actions: Array, runs: range) -> None:
        policy, left, chosen = self
        for run in runs:
            left[run], chosen[run] = random.uniform(run), 0.0
        for arm in range(len(policy) - 1):
            for run in runs:
                left[run] -= policy[arm, run]
                chosen[run] += 1.0 if left[run] >= 0 else 0.0
        for run in runs:
            actions[run] = np.int32(chosen[run])
