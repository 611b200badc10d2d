"""From a network's output to a distribution over actions. With no generator, `choose` gives the likeliest."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from agents import spaces
from gym_bandits import checks
from gym_bandits.checks import Array

# One step moves every weight, and so the output many times further than a log deviation. A mean that moved as fast
# would overshoot past a bound, where every action is clipped alike and nothing pulls it back.
_MEAN_GAIN = 0.125


class Categorical:
    extra = 0

    def __init__(self, space: Any) -> None:
        self.space, self.outputs = space, int(space.n)

    def choose(self, logits: Array, _: Array, rng: np.random.Generator | None) -> Array:
        """The highest of the logits plus Gumbel noise is a draw from their softmax."""
        scores = logits if rng is None else logits + rng.gumbel(size=logits.shape)
        return np.asarray(scores.argmax(-1) + self.space.start)

    def checked(self, action: Any) -> Any:
        return spaces.index(self.space, action, "action") + self.space.start

    def log_probability_and_entropy(self, logits: Any, _: Any, actions: Array) -> tuple[Any, Any]:
        logs = torch.log_softmax(logits, -1)
        return logs.gather(1, torch.tensor(actions - self.space.start)[:, None])[:, 0], -(logs.exp() * logs).sum(-1)


class Gaussian:
    """Independent normals, clipped to the bounds. The extra parameters are their log deviations."""

    def __init__(self, space: gym.spaces.Box) -> None:
        self.space = space
        self.outputs = self.extra = space.low.size
        self._low, self._high = space.low.ravel(), space.high.ravel()
        bounded = (self._low > -1e6) & (self._high < 1e6) & (self._low < self._high)
        low, high = np.where(bounded, self._low, -1), np.where(bounded, self._high, 1)
        self._centre, self._scale = (low + high) / 2, (high - low) / 2

    def choose(self, outputs: Array, log_deviations: Array, rng: np.random.Generator | None) -> Array:
        means = _MEAN_GAIN * outputs
        draws = means if rng is None else means + np.exp(log_deviations) * rng.standard_normal(means.shape)
        actions = np.clip(self._centre + self._scale * draws, self._low, self._high)
        return np.asarray(actions, self.space.dtype).reshape(means.shape[:-1] + self.space.shape)

    def checked(self, action: Any) -> Any:
        array = checks.finite("action", action).astype(self.space.dtype)
        if not self.space.contains(array):
            raise ValueError(f"action {action!r} is not in {self.space}")
        return array

    def log_probability_and_entropy(self, outputs: Any, log_deviations: Any, actions: Array) -> tuple[Any, Any]:
        """Up to constants. An action at a bound has the probability of the whole tail that was clipped to it."""
        actions = actions.reshape(len(actions), -1)
        z = (torch.tensor((actions - self._centre) / self._scale) - _MEAN_GAIN * outputs) / log_deviations.exp()
        side = torch.tensor(1.0 * (actions <= self._low) - (actions >= self._high))
        logs = torch.where(side == 0, -(z**2) / 2 - log_deviations, torch.special.log_ndtr(side * z))
        return logs.sum(-1), log_deviations.sum().expand(len(actions))


def head_for(space: Any) -> Categorical | Gaussian:
    if isinstance(space, gym.spaces.Discrete):
        return Categorical(space)
    if isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return Gaussian(space)
    raise ValueError(f"Reinforce needs Discrete actions or a Box of floats, not {space}")
