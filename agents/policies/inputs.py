"""How an observation becomes a network's input."""

import math
from typing import NamedTuple

import numpy as np

from agents.policies.layers import Layers
from gym_bandits.checks import Array
from gym_bandits.compiled.views import copy

_MOST_DEVIATIONS = 5.0


class Indices(NamedTuple):
    """An index stands for its row of `features`, or for a one-hot row. Each is computed once for all its visits."""

    features: Array  # [observation, feature]; empty for one-hot inputs.
    slots: Array  # [observation]: one more than its slot in the batch under way, or 0.
    outputs: Array  # [run, observation, output], kept while acting.
    computed_at: Array  # [run, observation]: the version of the parameters that those are from.
    version: Array  # [run]

    @classmethod
    def of(cls, runs: int, observations: int, features: Array, outputs: int) -> Indices:
        slots = np.zeros(observations, np.int64)
        kept = np.zeros((runs, observations, outputs), features.dtype)
        return cls(features, slots, kept, np.zeros((runs, observations), np.int64), np.ones(runs, np.int64))

    def write(self, run: int, observation: int, layers: Layers, slot: int) -> None:
        layers.indices[slot] = observation
        row = layers.level(layers.units, 0, slot, slot + 1)[0]
        for feature in range(len(row)):
            row[feature] = self.features[observation, feature]

    def output(self, run: int, observation: int, layers: Layers, parameters: Array, slot: int) -> Array:
        kept: Array = self.outputs[run, observation]
        if self.computed_at[run, observation] != self.version[run]:
            self.computed_at[run, observation] = self.version[run]
            self.write(run, observation, layers, slot)
            layers.forward(parameters, slot, slot + 1)
            copy(layers.outputs(layers.units, slot), kept)
        return kept

    def slot_for(self, observation: int, free: int) -> int:
        """The slot that the observation has, or else the `free` one."""
        if self.slots[observation] == 0:
            self.slots[observation] = free + 1
        return int(self.slots[observation] - 1)

    def release(self, layers: Layers, slots: int) -> None:
        for slot in range(slots):
            self.slots[layers.indices[slot]] = 0

    def moved(self, run: int) -> None:
        self.version[run] += 1

    def adapt(self, run: int, observation: int) -> None:
        pass

    def stored(self) -> dict[str, Array]:
        return {}


class Rows(NamedTuple):
    """A row of floats goes in as (x − mean) × scale. If that adapts, any units come to mean 0 and deviation 1."""

    mean: Array  # [run, feature]
    variance: Array
    scale: Array
    seen: Array  # [run]
    adapts: Array  # [run]

    @classmethod
    def of(cls, runs: int, features: int, adapts: bool) -> Rows:
        shape = runs, features
        return cls(np.zeros(shape), np.zeros(shape), np.ones(shape), np.zeros(runs), np.full(runs, adapts))

    def write(self, run: int, observation: Array, layers: Layers, slot: int) -> None:
        row = layers.level(layers.units, 0, slot, slot + 1)[0]
        bound = _MOST_DEVIATIONS if self.adapts[run] else np.inf
        for feature in range(len(row)):
            scaled = (observation[feature] - self.mean[run, feature]) * self.scale[run, feature]
            row[feature] = min(max(scaled, -bound), bound)

    def output(self, run: int, observation: Array, layers: Layers, parameters: Array, slot: int) -> Array:
        self.write(run, observation, layers, slot)
        layers.forward(parameters, slot, slot + 1)
        return layers.outputs(layers.units, slot)

    def slot_for(self, observation: Array, free: int) -> int:
        return free

    def release(self, layers: Layers, slots: int) -> None:
        pass

    def moved(self, run: int) -> None:
        pass

    def adapt(self, run: int, observation: Array) -> None:
        """Welford's running mean and variance."""
        if self.adapts[run]:
            self.seen[run] += 1
            share = 1 / self.seen[run]
            mean = self.mean[run]
            variance = self.variance[run]
            for feature in range(len(mean)):
                departure = observation[feature] - mean[feature]
                mean[feature] += share * departure
                variance[feature] = (1 - share) * (variance[feature] + share * departure**2)
                self.scale[run, feature] = 1 / math.sqrt(variance[feature] + 1e-30)

    def stored(self) -> dict[str, Array]:
        return self._asdict()
