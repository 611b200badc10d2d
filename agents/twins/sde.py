"""Generalised state-dependent exploration (Raffin et al., 2021), as SB3's PPO and A2C have it.

The noise on an action is z · ε. Here z is the last hidden layer, and εᵢ ~ N(0, σᵢ²) is held for several steps.
So in one state the action is normal, with the variance Σᵢ zᵢ² σᵢ².
"""

import math
from typing import NamedTuple

import numpy as np

from agents.policies.layers import Layers
from agents.policies.network import Network
from gym_bandits.checks import Array
from gym_bandits.compiled.lanes import LANES
from gym_bandits.compiled.views import flattened, matrix
from gym_bandits.streams import Streams

_LEAST_VARIANCE = 1e-6


class SdeLayers(Layers):
    """The free outputs are the logs of that deviation, so a plain Gaussian head reads them."""

    @property
    def parameter_count(self) -> int:
        return super().parameter_count + LANES * math.ceil(int(self.sizes[-2]) * self.free / LANES)

    def log_std(self, flat: Array) -> Array:
        """log σ, as [hidden unit, action]. It lies after the layers' parameters."""
        return matrix(flat, self.starts[-1, 0], self.sizes[-2], self.free)

    def features(self, first: int, stop: int) -> Array:
        """z, as [slot, hidden unit]."""
        return self.level(self.units, len(self.sizes) - 2, first, stop)

    def after_forward(self, parameters: Array, first: int, stop: int) -> None:
        features = self.features(first, stop)
        outputs = self.level(self.units, len(self.sizes) - 1, first, stop)
        for part in range(self.free):
            variances = self.variances(parameters, part)
            for slot in range(len(outputs)):
                variance = _LEAST_VARIANCE
                for unit in range(len(variances)):
                    variance += features[slot, unit] ** 2 * variances[unit]
                outputs[slot, self.free + part] = math.log(variance) / 2

    def before_backward(self, parameters: Array, gradient: Array, slots: int) -> None:
        """∂ log deviation / ∂ log σᵢ = zᵢ² σᵢ² / variance. As in SB3, none of it goes on into z."""
        features = self.features(0, slots)
        outputs = self.level(self.units, len(self.sizes) - 1, 0, slots)
        slopes = self.level(self.slopes, len(self.sizes) - 1, 0, slots)
        log_std_gradient = self.log_std(gradient)
        for part in range(self.free):
            variances = self.variances(parameters, part)
            for slot in range(slots):
                weight = slopes[slot, self.free + part] * np.exp(-2 * outputs[slot, self.free + part])
                slopes[slot, self.free + part] = 0
                for unit in range(len(variances)):
                    log_std_gradient[unit, part] += weight * features[slot, unit] ** 2 * variances[unit]

    def variances(self, parameters: Array, part: int) -> Array:
        """σ² for one part of the action. The row holds until the next product."""
        log_std = self.log_std(parameters)
        variances: Array = matrix(flattened(self.panel), 0, 1, len(log_std))[0]
        for unit in range(len(log_std)):
            variances[unit] = math.exp(2 * log_std[unit, part])
        return variances

    def other_parameters(self, flat: Array) -> dict[str, Array]:
        start = self.starts[-1, 0]
        log_std = flat[..., start : start + self.sizes[-2] * self.free]
        return {"log_std": log_std.reshape(*flat.shape[:-1], self.sizes[-2], self.free)}


class HeldNoise(NamedTuple):
    noise: Array  # ε: [run, copy, hidden unit, action]
    steps: int  # It is drawn anew for each rollout, and within one after so many steps.

    def redraw(self, run: int, network: Network, random: Streams) -> None:
        log_std = network.layers.log_std(network.parameters[run])  # type: ignore[attr-defined]
        for unit in range(log_std.shape[0]):
            for part in range(log_std.shape[1]):
                deviation = math.exp(log_std[unit, part])
                for copy in range(self.noise.shape[1]):
                    self.noise[run, copy, unit, part] = deviation * random.normal(run)

    def act(self, run: int, network: Network, observations: Array, actions: Array) -> None:
        """For the rows of one run's copies."""
        for copy in range(len(observations)):
            network.load(run, observations[copy])
        network.forward(run)
        network.release()
        features = network.layers.features(0, len(observations))  # type: ignore[attr-defined]
        for copy in range(len(observations)):
            for part in range(actions.shape[1]):
                action = float(network.output_at(run, copy)[part])
                for unit in range(features.shape[1]):
                    action += features[copy, unit] * self.noise[run, copy, unit, part]
                actions[copy, part] = action if abs(action) < np.inf else 0.0  # A diverged run goes on to be scored.
