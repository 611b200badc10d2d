"""The reward that is scored and logged. Behind a wrapper, it may not be the one that the agent learns from."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import NormalizeReward

from agents.core import stepping
from agents.core.python_env import Scored
from gym_bandits import inspection
from gym_bandits.inspection import Env


@contextmanager
def scored_rewards(env: Env) -> Iterator[Scored]:
    """Gives a function to call once after each step.

    A normalised reward is on each run's own scale, so only what lies beneath every `NormalizeReward` can count. Of
    that, it is the reward that the outermost monitor sees, or with no monitor the one that is normalised.
    """
    layers = list(inspection.wrappers(env))
    normalising = [place for place, layer in enumerate(layers) if isinstance(layer, NormalizeReward)]
    deepest = max(normalising, default=-1)
    monitoring = [place for place, layer in enumerate(layers) if place > deepest and inspection.is_monitor(layer)]
    place = min(monitoring, default=deepest)
    if all(map(inspection.changes_nothing, layers[: place + 1])):
        yield lambda reward: reward
        return
    tap = layers[place].env = _Tap(layers[place].env)
    try:
        yield tap.take
    finally:
        layers[place].env = tap.env


class _Tap(gym.Wrapper[Any, Any, Any, Any]):
    """It adds rewards up, since a wrapper above it may take several steps for one of the agent's."""

    _earned = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._earned += stepping.checked_reward(result[1])
        return result

    def take(self, _: float) -> float:
        earned = self._earned
        self._earned = 0.0
        return earned
