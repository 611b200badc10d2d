"""From a function's outputs to a distribution over actions, and the derivatives of log π and of the entropy.

A distribution is a row with one number for each output. Slopes are with respect to the outputs.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from agents.core.actions import bounds_of
from agents.policies.softmax import choose, first_best, score, softmax
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.streams import Streams

# One step moves every weight, and so a network's output many times further than a log deviation. A mean that moved as
# fast would overshoot past a bound, where every action is clipped alike and nothing pulls it back.
_MEAN_GAIN = 0.125
_MOST_LOG_DEVIATION = 80.0  # A larger deviation would overflow float32.


class Head(Protocol):
    @property
    def outputs(self) -> int: ...

    @property
    def free(self) -> int:
        """How many of the last outputs are parameters of their own, the same for every observation."""

    def distribution(self, outputs: Array, distribution: Array, /) -> None: ...
    def sample(self, distribution: Array, random: Streams, run: int, actions: Array, place: int, /) -> None: ...
    def log_probability(self, distribution: Array, action: Any, /) -> float: ...
    def add_score(self, distribution: Array, action: Any, weight: float, slope: Array, /) -> None: ...
    def add_entropy_slope(self, distribution: Array, weight: float, slope: Array, /) -> None: ...
    def take_likeliest(self, outputs: Array, actions: Array, place: int, /) -> None: ...


class Categorical(NamedTuple):
    """For Discrete actions. The outputs are preferences, and the distribution is their softmax."""

    outputs: int
    free: int = 0

    def distribution(self, outputs: Array, policy: Array) -> None:
        softmax(outputs, policy)

    def sample(self, policy: Array, random: Streams, run: int, actions: Array, place: int) -> None:
        actions[place] = choose(policy, random.uniform(run))

    def add_score(self, policy: Array, action: int, weight: float, slope: Array) -> None:
        for other in range(len(policy)):
            slope[other] += weight * score(other == action, policy[other])

    def add_entropy_slope(self, policy: Array, weight: float, slope: Array) -> None:
        """∂ entropy / ∂H(a) = −π(a) (log π(a) + entropy)."""
        entropy = self.entropy(policy)
        for action in range(len(policy)):
            slope[action] -= weight * policy[action] * (_log(policy[action]) + entropy)

    def log_probability(self, policy: Array, action: int) -> float:
        return _log(policy[action])

    def entropy(self, policy: Array) -> float:
        entropy = 0.0
        for action in range(len(policy)):
            entropy -= policy[action] * _log(policy[action])
        return entropy

    def take_likeliest(self, outputs: Array, actions: Array, place: int) -> None:
        actions[place] = first_best(outputs)


class MultiCategorical(NamedTuple):
    """For MultiDiscrete and MultiBinary actions: an independent `Categorical` for each part."""

    outputs: int
    starts: Array  # [part + 1]: where each part's outputs begin.
    each: Categorical
    free: int = 0

    def part(self, row: Array, part: int) -> Array:
        return row[self.starts[part] : self.starts[part + 1]]

    def distribution(self, outputs: Array, policy: Array) -> None:
        for part in range(len(self.starts) - 1):
            self.each.distribution(self.part(outputs, part), self.part(policy, part))

    def sample(self, policy: Array, random: Streams, run: int, actions: Array, place: int) -> None:
        for part in range(len(self.starts) - 1):
            self.each.sample(self.part(policy, part), random, run, actions[place], part)

    def add_score(self, policy: Array, action: Array, weight: float, slope: Array) -> None:
        for part in range(len(action)):
            self.each.add_score(self.part(policy, part), action[part], weight, self.part(slope, part))

    def add_entropy_slope(self, policy: Array, weight: float, slope: Array) -> None:
        for part in range(len(self.starts) - 1):
            self.each.add_entropy_slope(self.part(policy, part), weight, self.part(slope, part))

    def log_probability(self, policy: Array, action: Array) -> float:
        total = 0.0
        for part in range(len(action)):
            total += self.each.log_probability(self.part(policy, part), int(action[part]))
        return total

    def entropy(self, policy: Array) -> float:
        """The parts are independent, so it is the sum of theirs: −Σ π log π over the whole row."""
        return self.each.entropy(policy)

    def take_likeliest(self, outputs: Array, actions: Array, place: int) -> None:
        for part in range(len(self.starts) - 1):
            self.each.take_likeliest(self.part(outputs, part), actions[place], part)


class Bernoulli(NamedTuple):
    """SB3's head for MultiBinary actions. An output is the log odds of a 1, and the distribution holds its chance."""

    outputs: int
    free: int = 0

    def distribution(self, outputs: Array, chances: Array) -> None:
        for part in range(len(chances)):
            chances[part] = (1 + math.tanh(outputs[part] / 2)) / 2

    def sample(self, chances: Array, random: Streams, run: int, actions: Array, place: int) -> None:
        for part in range(len(chances)):
            actions[place, part] = random.uniform(run) < chances[part]

    def log_probability(self, chances: Array, action: Array) -> float:
        total = 0.0
        for part in range(len(chances)):
            total += _log(chances[part] if action[part] else 1 - chances[part])
        return total

    def add_score(self, chances: Array, action: Array, weight: float, slope: Array) -> None:
        for part in range(len(chances)):
            slope[part] += weight * score(action[part], chances[part])

    def entropy(self, chances: Array) -> float:
        total = 0.0
        for chance in chances:
            total -= chance * _log(chance) + (1 - chance) * _log(1 - chance)
        return total

    def add_entropy_slope(self, chances: Array, weight: float, slope: Array) -> None:
        for part, chance in enumerate(chances):
            slope[part] += weight * chance * (1 - chance) * (_log(1 - chance) - _log(chance))

    def take_likeliest(self, outputs: Array, actions: Array, place: int) -> None:
        for part in range(len(outputs)):
            actions[place, part] = outputs[part] > 0


class ClippedGaussian(NamedTuple):
    """For Box actions: independent normals, clipped to the bounds. The outputs are means, and then log deviations.

    They are in units of half the Box's width, from its centre. The distribution holds means and then deviations.
    """

    outputs: int
    free: int
    low: Array  # In the precision that the env takes, to which actions are rounded.
    high: Array
    centre: Array
    scale: Array

    def distribution(self, outputs: Array, normals: Array) -> None:
        for part in range(self.free):
            normals[part] = self.centre[part] + self.scale[part] * _MEAN_GAIN * outputs[part]
            normals[self.free + part] = self.scale[part] * math.exp(min(outputs[self.free + part], _MOST_LOG_DEVIATION))

    def sample(self, normals: Array, random: Streams, run: int, actions: Array, place: int) -> None:
        for part in range(self.free):
            draw = _normal_draw(normals[part], normals[self.free + part], random.normal(run))
            actions[place, part] = self.low.dtype.type(min(max(draw, self.low[part]), self.high[part]))

    def add_score(self, normals: Array, action: Array, weight: float, slope: Array) -> None:
        """An action at a bound has the probability of the whole tail that was clipped to it."""
        for part in range(self.free):
            deviation = normals[self.free + part]
            z = (action[part] - normals[part]) / deviation
            side = 1.0 * (action[part] <= self.low[part]) - (action[part] >= self.high[part])
            is_inside = self.low[part] < action[part] < self.high[part]
            pull = z if is_inside else -side * _density_over_tail(side * z)  # −∂ log π / ∂z
            slope[part] += weight * pull * self.scale[part] * _MEAN_GAIN / deviation
            slope[self.free + part] += weight * (pull * z - is_inside)

    def log_probability(self, normals: Array, action: Array) -> float:
        total = 0.0
        for part in range(self.free):
            deviation = normals[self.free + part]
            z = (action[part] - normals[part]) / deviation
            side = 1.0 * (action[part] <= self.low[part]) - (action[part] >= self.high[part])
            if self.low[part] < action[part] < self.high[part]:
                total += _log_density(z, deviation)
            else:
                total += _log(math.erfc(-side * z / math.sqrt(2)) / 2)
        return total

    def add_entropy_slope(self, normals: Array, weight: float, slope: Array) -> None:
        """Of the normal before it is clipped."""
        for part in range(self.free):
            slope[self.free + part] += weight

    def take_likeliest(self, outputs: Array, actions: Array, place: int) -> None:
        for part in range(self.free):
            mean = self.centre[part] + self.scale[part] * _MEAN_GAIN * outputs[part]
            actions[place, part] = min(max(_finite(mean), self.low[part]), self.high[part])


class Gaussian(NamedTuple):
    """SB3's head for Box actions, which knows nothing of the bounds. It is laid out as `ClippedGaussian` is."""

    outputs: int
    free: int

    def distribution(self, outputs: Array, normals: Array) -> None:
        for part in range(self.free):
            normals[part], normals[self.free + part] = (
                outputs[part],
                math.exp(min(outputs[self.free + part], _MOST_LOG_DEVIATION)),
            )

    def sample(self, normals: Array, random: Streams, run: int, actions: Array, place: int) -> None:
        for part in range(self.free):
            actions[place, part] = _normal_draw(normals[part], normals[self.free + part], random.normal(run))

    def log_probability(self, normals: Array, action: Array) -> float:
        total = 0.0
        for part in range(self.free):
            deviation = normals[self.free + part]
            total += _log_density((action[part] - normals[part]) / deviation, deviation)
        return total

    def add_score(self, normals: Array, action: Array, weight: float, slope: Array) -> None:
        for part in range(self.free):
            z = (action[part] - normals[part]) / normals[self.free + part]
            slope[part] += weight * z / normals[self.free + part]
            slope[self.free + part] += weight * (z * z - 1)

    def entropy(self, normals: Array) -> float:
        total = 0.0
        for part in range(self.free):
            total += math.log(normals[self.free + part] * math.sqrt(2 * math.pi * math.e))
        return total

    def add_entropy_slope(self, normals: Array, weight: float, slope: Array) -> None:
        for part in range(self.free):
            slope[self.free + part] += weight

    def take_likeliest(self, outputs: Array, actions: Array, place: int) -> None:
        for part in range(self.free):
            actions[place, part] = _finite(outputs[part])


def head_for(space: Any) -> Head:
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n))
    if isinstance(space, spaces.Box):
        low = space.low.ravel().astype(float)
        high = space.high.ravel().astype(float)
        is_bounded = (low > -1e6) & (high < 1e6) & (low < high)
        left = np.where(is_bounded, low, -1)
        right = np.where(is_bounded, high, 1)
        bounds = bounds_of(space)
        return ClippedGaussian(2 * len(low), len(low), bounds.low, bounds.high, (left + right) / 2, (right - left) / 2)
    counts = space.nvec.ravel() if isinstance(space, spaces.MultiDiscrete) else np.full(math.prod(space.shape), 2)
    return MultiCategorical(int(counts.sum()), np.append(0, np.cumsum(counts)), Categorical(0))


@inline
def _normal_draw(mean: float, deviation: float, noise: float) -> float:
    """A policy that has diverged plays at random, so that its run can go on and be scored."""
    draw = mean + deviation * noise
    return draw if abs(draw) < np.inf else noise


@inline
def _finite(mean: float) -> float:
    """Likewise, one that has diverged has a likeliest action."""
    return float(mean) if abs(mean) < np.inf else 0.0


@inline
def _log(probability: float) -> float:
    return math.log(max(probability, 1e-300))


@inline
def _log_density(z: float, deviation: float) -> float:
    return -z * z / 2 - math.log(deviation * math.sqrt(2 * math.pi))


@inline
def _density_over_tail(z: float) -> float:
    """φ(z) / Φ(z). Far below 0 both vanish, and the ratio tends to −z − 1/z."""
    if z < -30:
        return -z - 1 / z
    return math.exp(-z * z / 2) * math.sqrt(2 / math.pi) / math.erfc(-z / math.sqrt(2))
