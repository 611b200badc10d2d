"""A Gymnasium env whose dynamics are a compiled kernel."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import Repeated, entry, inline
from gym_bandits.streams import Role, Streams

Action = Any  # In a kernel: an index, or for a Box a row of floats within its bounds.
Observation = Any  # In a kernel: an index, or for a Box a row of floats, as an array or a tuple.


class EnvKernel(Protocol):
    """A `NamedTuple` of arrays that holds a block of independent runs of one env."""

    @property
    def random(self) -> Streams: ...

    def reset(self, run: int) -> Observation:
        """Start an episode and return its first observation."""

    def step(self, run: int, action: Action) -> tuple[Observation, float, bool, float]:
        """Return the observation, the reward, whether the episode ended, and a bandit's regret (otherwise 0)."""


class KernelEnv(gym.Env[Any, Any], ABC):
    """Checks its input and hands it to a block of one run. A subclass writes `make_kernel`."""

    metadata: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012
    is_bandit = False  # Every step is a whole episode, and reports its regret.
    has_responses = False  # Episodes are compared as wholes, so their length and KL are logged.
    has_own_rewards = False  # For either of those: each run has its own, as `kernel.mean_rewards[run, state, action]`.

    def __init__(self, observations: int | gym.spaces.Box, actions: int | gym.spaces.Box) -> None:
        """Each is how many there are, or a Box."""
        self.observation_space, self.observation_count = _space_and_count(observations)
        self.action_space, self.action_count = _space_and_count(actions)
        if isinstance(actions, gym.spaces.Box) and actions.dtype not in (np.float32, np.float64):
            raise ValueError(f"a kernel's Box of actions must be of float32 or float64, not {actions.dtype}")
        self.kernel: Any = None
        self._seen = self.blank_observations(1)
        self._start_episode = Repeated(start_episode)
        self._step_once = Repeated(_step)
        self._last_action, self._has_ended = -1, False  # For `draw`. In the kernel they would slow every step.
        self._keyed_by: np.random.Generator | None = None

    @abstractmethod
    def make_kernel(self, random: Streams) -> EnvKernel:
        """A block with one run for each stream."""

    def usual_features(self) -> Array | None:
        """[observation, feature], for a linear policy that is given none."""
        return None

    def exact_figures(self, kernel: Any, taken: Array) -> dict[str, Array]:
        """More to log, from how often each action is taken in an episode, as [..., run, state, action]."""
        return {}

    def draw(self, kernel: Any, run: int, mode: str) -> Any:
        """A run of a block as text ("ansi") or as an image ("rgb_array")."""
        raise NotImplementedError(f"{type(self).__name__} has no draw method, so it cannot render")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if self._keyed_by is not self.np_random:
            self._keyed_by = self.np_random
            self._last_action = -1
            key = self.np_random.integers(2**63) if seed is None else seed % 2**64
            self.kernel = self.make_kernel(Streams.seeded(key, Role.ENV))
            if not hasattr(self.kernel, "random"):
                raise ValueError(f"{type(self.kernel).__name__} must keep the `random` that make_kernel is given")
        self._start_episode(self.kernel, self._seen)
        self._has_ended = False
        return self.shown(self._seen), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self.kernel is None:
            raise gym.error.ResetNeeded("call reset before step")
        if self.action_count:
            action = checks.integer("action", action, 0, self.action_count - 1)
        else:
            [action] = self.action_rows("action", action, 1)
        reward, terminated, regret = self._step_once(self.kernel, action, self._seen)
        self._last_action = action
        self._has_ended = terminated
        return self.shown(self._seen), reward, terminated, False, pull_info(regret) if self.is_bandit else {}

    def render(self) -> Any:
        if self.kernel is None:
            raise gym.error.ResetNeeded("call reset before render")
        return self.render_mode and self.draw(self.kernel, 0, self.render_mode)

    def blank_observations(self, runs: int) -> Array:
        """[run] indices, or [run, feature]."""
        space = self.observation_space
        return np.zeros((runs, space.low.size)) if isinstance(space, gym.spaces.Box) else np.zeros(runs, np.int64)

    def action_rows(self, name: str, actions: Any, runs: int) -> Array:
        """Box actions as the kernel takes them: [run, part], clipped to the bounds."""
        space: Any = self.action_space
        rows = checks.finite(name, actions)
        if rows.size != runs * space.low.size:
            raise ValueError(f"{name} must hold {runs * space.low.size} numbers for {space}, not {rows.size}")
        return np.asarray(rows.reshape(runs, -1).clip(space.low.ravel(), space.high.ravel()), space.dtype)

    def shown(self, seen: Array) -> Any:
        """The observation that a kernel of one run has written."""
        space: Any = self.observation_space
        return seen.item() if seen.ndim == 1 else seen.astype(space.dtype).reshape(space.shape)


def _space_and_count(given: int | gym.spaces.Box) -> tuple[Any, int]:
    """A Box's count is 0."""
    return (given, 0) if isinstance(given, gym.spaces.Box) else (gym.spaces.Discrete(given), given)


def pull_info(regret: Any) -> dict[str, Any]:
    return {"is_success": regret == 0, "regret": regret}


@inline
def put(array: Array, place: int, value: Any) -> None:
    """array[place] = value, for an index or a row alike."""
    if array.ndim == 1:
        array[place] = value
    else:
        if len(value) != array.shape[1]:
            raise ValueError("a kernel gave a row of another length than its space has")
        for column in range(array.shape[1]):
            array[place, column] = value[column]


@entry
def start_episode(env: EnvKernel, seen: Array) -> None:
    put(seen, 0, env.reset(0))


@entry
def _step(env: EnvKernel, action: Action, seen: Array) -> tuple[float, bool, float]:
    observation, reward, terminated, regret = env.step(0, action)
    put(seen, 0, observation)
    return reward, terminated, regret
