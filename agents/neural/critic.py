"""The value baseline of neural REINFORCE."""

import numpy as np
import torch

from agents.neural.network import Network
from gym_bandits.checks import Array

_STEPS = 5  # Of Adam, on each batch.
_RATE = 0.5  # At which the running means follow a batch.


class Critic:
    """v(s, t) is the recent mean return at time t, plus a network's estimate of how far s departs from it.

    Where every episode pays the same, as before a first success, advantages are then exactly 0. A network alone would
    leave noise, which Adam would scale up into steps.
    """

    def __init__(self, inputs: int, hidden: list[int], longest: int, rng: np.random.Generator) -> None:
        self.network = Network([inputs + 1, *hidden, 1], 0, rng)
        self.by_time = np.full(longest, np.nan)
        self.spread = np.zeros(1)  # Of returns about `by_time`. The network's output is in these units.

    def advance(self, features: Array, times: Array, returns: Array, step_size: float) -> None:
        counts = np.bincount(times)
        means, known = np.bincount(times, returns) / counts, self.by_time[: len(counts)]
        known[:] = np.where(np.isnan(known), means, known + _RATE * (means - known))
        departures = returns - known[times]
        self.spread += _RATE * (np.sqrt((departures**2).mean()) - self.spread)
        if self.spread[0] > 1e-30:
            inputs, targets = self._inputs(features, times), torch.from_numpy(departures / self.spread).float()
            for _ in range(_STEPS):
                self.network.ascend(inputs, lambda output, _: -((output[:, 0] - targets) ** 2).mean(), step_size, True)

    def values(self, features: Array, times: Array) -> Array:
        departures = self.spread * self.network(self._inputs(features, times))[0][:, 0]
        return np.asarray(np.nan_to_num(self.by_time[times]) + departures)

    @property
    def is_new(self) -> bool:
        return bool(np.isnan(self.by_time[0]))

    def _inputs(self, features: Array, times: Array) -> Array:
        return np.asarray(np.c_[features, 2 * times / len(self.by_time) - 1], np.float32)
