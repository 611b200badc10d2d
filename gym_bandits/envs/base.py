"""A Gymnasium env whose dynamics are a compiled kernel."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from gym_bandits import checks
from gym_bandits.compiled import entry
from gym_bandits.streams import Role, Streams


class EnvKernel(Protocol):
    """A `NamedTuple` of arrays that holds a block of independent runs of one env."""

    @property
    def random(self) -> Streams: ...

    def reset(self, run: int) -> int:
        """Start an episode and return its first observation."""

    def step(self, run: int, action: int) -> tuple[int, float, bool, float]:
        """Return the observation, the reward, whether the episode ended, and a bandit's regret (otherwise 0)."""


class KernelEnv(gym.Env[Any, Any], ABC):
    """Checks its input and hands it to a block of one run. A subclass writes `make_kernel`."""

    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    is_bandit = False  # Every step is a whole episode, and reports its regret.

    def __init__(self, observations: int, actions: int) -> None:
        self.observation_count, self.action_count = observations, actions
        self.observation_space = gym.spaces.Discrete(observations)
        self.action_space = gym.spaces.Discrete(actions)
        self.kernel: Any = None
        self._keyed_by: np.random.Generator | None = None

    @abstractmethod
    def make_kernel(self, random: Streams) -> EnvKernel:
        """A block with one run for each stream."""

    def draw(self, kernel: Any, run: int, mode: str) -> Any:
        """A run of a block as text ("ansi") or as an image ("rgb_array")."""
        raise NotImplementedError(f"{type(self).__name__} has no draw method, so it cannot render")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        if self._keyed_by is not self.np_random:
            self._keyed_by = self.np_random
            key = self.np_random.integers(2**63) if seed is None else seed % 2**64
            self.kernel = self.make_kernel(Streams.seeded(key, Role.ENV))
        return start_episode(self.kernel), {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.kernel is None:
            raise gym.error.ResetNeeded("call reset before step")
        action = checks.integer("action", action, 0, self.action_count - 1)
        observation, reward, terminated, regret = _step(self.kernel, action)
        return observation, reward, terminated, False, pull_info(regret) if self.is_bandit else {}

    def render(self) -> Any:
        if self.kernel is None:
            raise gym.error.ResetNeeded("call reset before render")
        return self.render_mode and self.draw(self.kernel, 0, self.render_mode)


def pull_info(regret: Any) -> dict[str, Any]:
    return {"is_success": regret == 0, "regret": regret}


@entry
def start_episode(env: EnvKernel) -> int:
    return env.reset(0)


@entry
def _step(env: EnvKernel, action: int) -> tuple[int, float, bool, float]:
    return env.step(0, action)
