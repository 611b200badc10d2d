"""Adam (Kingma and Ba, 2015) as ascent, for tables and networks alike."""

import math
from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array

_FIRST_DECAY, _SECOND_DECAY, _EPSILON = 0.9, 0.999, 1e-8


class Adam(NamedTuple):
    first: Array  # Running mean of the gradient: [run, parameter]
    second: Array  # And of its square.
    warmth: Array  # 1 − decayᵗ for each of the two, which corrects their start from 0: [run, 2]

    @classmethod
    def fresh(cls, runs: int, size: int) -> "Adam":
        return cls(np.zeros((runs, size)), np.zeros((runs, size)), np.zeros((runs, 2)))

    def ascend(self, run: int, parameters: Array, gradient: Array, step_size: float) -> None:
        """Move the flat `parameters`, and clear `gradient` for the next batch."""
        self.warmth[run, 0] += (1 - _FIRST_DECAY) * (1 - self.warmth[run, 0])
        self.warmth[run, 1] += (1 - _SECOND_DECAY) * (1 - self.warmth[run, 1])
        rate, unbias = step_size / self.warmth[run, 0], 1 / self.warmth[run, 1]
        first, second = self.first[run], self.second[run]
        for index in range(len(gradient)):
            mean = _FIRST_DECAY * first[index] + (1 - _FIRST_DECAY) * gradient[index]
            first[index] = mean = mean if abs(mean) > 1e-200 or mean != mean else 0.0  # Subnormal numbers are slow.
            second[index] = square = _SECOND_DECAY * second[index] + (1 - _SECOND_DECAY) * gradient[index] ** 2
            parameters[index] += rate * mean / (math.sqrt(square * unbias) + _EPSILON)
            gradient[index] = 0.0
