"""Softmax policies with runs on the last axis, where one instruction serves sixteen runs."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.compiled.arithmetic import exp, maximum
from gym_bandits.compiled.lanes import LANES, Place, read, write
from gym_bandits.compiled.views import aligned_zeros
from gym_bandits.streams import Streams


class SoftmaxBlock(NamedTuple):
    """`normalise` the preferences, and then read probabilities or `choose`."""

    scratch_weights: Array  # exp(H − max H): [arm, run]
    scratch_scale: Array  # 1 / the sum of the weights: [run]
    scratch_draws: Array  # [run]: a uniform number, and then the arm that it chose.

    @classmethod
    def blank(cls, arms: int, runs: int) -> SoftmaxBlock:
        return cls(aligned_zeros((arms, runs)), aligned_zeros(runs), aligned_zeros(runs))

    def normalise(self, preferences: Array, runs: range) -> None:
        """`preferences` is [arm, run]."""
        for first in _in_lanes(runs):
            self.normalise_at(preferences, slice(first, first + LANES))
        for run in _left_over(runs):
            self.normalise_at(preferences, run)

    def normalise_at(self, preferences: Array, place: Place) -> None:
        top = read(preferences[0], place)
        total = 0.0
        for arm in range(1, len(preferences)):
            top = maximum(top, read(preferences[arm], place))
        for arm in range(len(preferences)):
            weight = exp(read(preferences[arm], place) - top)
            write(self.scratch_weights[arm], place, weight)
            total += weight
        write(self.scratch_scale, place, 1 / total)

    def probability(self, arm: int, run: int) -> float:
        return float(self.scratch_weights[arm, run] * self.scratch_scale[run])

    def choose(self, random: Streams, actions: Array, runs: range) -> None:
        for run in runs:
            self.scratch_draws[run] = random.uniform(run)
        for first in _in_lanes(runs):
            self.choose_at(slice(first, first + LANES))
        for run in _left_over(runs):
            self.choose_at(run)
        for run in runs:
            actions[run] = np.int32(self.scratch_draws[run])

    def choose_at(self, place: Place) -> None:
        left = read(self.scratch_draws, place) / read(self.scratch_scale, place)
        passed = 0.0
        for arm in range(len(self.scratch_weights) - 1):
            left -= read(self.scratch_weights[arm], place)
            passed += left >= 0
        write(self.scratch_draws, place, passed)


@inline
def _in_lanes(runs: range) -> range:
    return range(np.int64(runs.start), np.int64(_left_over(runs).start), LANES)


@inline
def _left_over(runs: range) -> range:
    return range(np.uint64(runs.stop) - np.uint64(len(runs) % LANES), np.uint64(runs.stop))
