"""What SB3 logs of an update of PPO or A2C. It is kept for the first run of a block."""

import math
from typing import NamedTuple

import numpy as np

from agents.parts.trajectory import Trajectory
from agents.policies.policy import Choice
from gym_bandits.checks import Array
from gym_bandits.compiled.views import fill

_OBJECTIVE, _ENTROPY, _CLIPPED, _VALUE_LOSS, _DIVERGENCE, _MINIBATCHES = range(6)
UPDATE, EPOCH, MINIBATCH = range(3)


class Means(NamedTuple):
    """Over the minibatches of a span."""

    objective: float
    entropy: float
    clipped: float
    value_loss: float
    divergence: float


class Losses(NamedTuple):
    scratch_sums: Array  # [span, figure]: over the minibatches of the latest update, epoch and minibatch.
    scratch_rollout: Array  # The latest rollout's progress and explained variance.

    @classmethod
    def blank(cls) -> Losses:
        return cls(np.zeros((3, 6)), np.zeros(2))

    def begin(self, run: int, span: int) -> None:
        if run == 0:
            fill(self.scratch_sums[span], 0.0)

    def begin_update(self, run: int, rollout: Trajectory) -> None:
        """Once its advantages are known."""
        self.begin(run, UPDATE)
        if run == 0:
            variance = rollout.returns.var()
            self.scratch_rollout[0] = rollout.progress
            self.scratch_rollout[1] = 1 - rollout.weights.var() / variance if variance else math.nan

    def note_choice(self, run: int, choice: Choice, objective: float, is_clipped: bool, share: float) -> None:
        if run == 0:
            self.add(_OBJECTIVE, share * objective)
            self.add(_ENTROPY, share * choice.entropy())
            self.add(_CLIPPED, share * is_clipped)

    def note_minibatch(self, run: int, value_loss: float, divergence: float) -> None:
        if run == 0:
            self.add(_VALUE_LOSS, value_loss)
            self.add(_DIVERGENCE, divergence)
            self.add(_MINIBATCHES, 1.0)

    def add(self, figure: int, value: float) -> None:
        for span in range(len(self.scratch_sums)):
            self.scratch_sums[span, figure] += value

    # The rest is for Python.

    @property
    def are_known(self) -> bool:
        return bool(self.scratch_sums[UPDATE, _MINIBATCHES])

    @property
    def progress(self) -> float:
        return float(self.scratch_rollout[0])

    @property
    def explained_variance(self) -> float:
        """The share of the returns' variance that the critic had foreseen."""
        return float(self.scratch_rollout[1])

    def means(self, span: int) -> Means:
        *sums, minibatches = self.scratch_sums[span].tolist()
        return Means(*(total / minibatches for total in sums))
