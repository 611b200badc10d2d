"""Many copies of a `KernelEnv`, stepped in one compiled call."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.envs.base import EnvKernel, KernelEnv, pull_info, put
from gym_bandits.streams import Role, Streams

_MODES = {"NextStep": AutoresetMode.NEXT_STEP, "SameStep": AutoresetMode.SAME_STEP}


class KernelVectorEnv(VectorEnv[Any, Any, Any]):
    """Gives what `SyncVectorEnv` gives for the same seed and autoreset mode, `info` included."""

    def __init__(
        self, env: KernelEnv, num_envs: int, max_episode_steps: int | None = None, autoreset_mode: Any = None
    ) -> None:
        self.num_envs = checks.integer("num_envs", num_envs, 1, 10_000_000)
        if env.is_bandit:
            checks.fits("num_envs × contexts × k", num_envs, env.observation_count, env.action_count, most=10**8)
        limit = checks.MOST_STEPS if max_episode_steps in (None, -1) else max_episode_steps
        self._limit = checks.integer("max_episode_steps", limit, 1, checks.MOST_STEPS)
        if autoreset_mode is None:  # Under NEXT_STEP, every second step of a bandit is a filler that pays 0.
            autoreset_mode = "SameStep" if env.is_bandit else "NextStep"
        mode = checks.choice("autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), _MODES)
        self.autoreset_mode = _MODES[mode]
        self.metadata = env.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = env.render_mode
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.observation_space = batch_space(env.observation_space, self.num_envs)
        self.action_space = batch_space(env.action_space, self.num_envs)
        self.kernel: Any = None
        self._env = env
        self._observations = env.blank_observations(self.num_envs)
        self._ages = np.zeros(self.num_envs, np.int64)
        self._ended = np.zeros(self.num_envs, bool)

    @property
    def means(self) -> Array:
        """A bandit's true means: [copy, arm], or [copy, context, arm]."""
        kernel: Any = self.kernel or self._env.make_kernel(Streams.seeded(range(self.num_envs), Role.ENV))
        return np.array(kernel.means[:, 0] if kernel.means.shape[1] == 1 else kernel.means)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        if not mask.all() and (seed is not None or self.kernel is None):
            raise ValueError("reset_mask cannot be used with a seed, or in the first reset")
        if seed is not None or self.kernel is None:
            self.kernel = self._env.make_kernel(Streams.seeded(self._seeds(seed), Role.ENV))
        self._ended |= mask
        _restart(self.kernel, mask.copy(), self._ended, self._ages, self._observations)
        return self._shown(), {}

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        if self.kernel is None:
            raise gym.error.ResetNeeded("call reset before step")
        actions = self._checked(actions)
        rewards, regrets = np.zeros((2, self.num_envs))
        terminated = np.zeros(self.num_envs, bool)
        stepped = ~self._ended
        _step(self.kernel, stepped, actions, self._observations, rewards, terminated, regrets)
        self._ages += 1
        truncated = (self._ages >= self._limit) & stepped
        self._ended = terminated | truncated
        info = _masked(pull_info(regrets), stepped) if self._env.is_bandit else {}
        restarting = ~stepped
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            restarting = self._ended.copy()
            final = np.empty(self.num_envs, object)
            shown = self._shown()[restarting]
            final[restarting] = shown if shown.ndim == 1 else np.fromiter(shown, object)
            info = _masked({"final_obs": final, "final_info": info}, restarting)
        _restart(self.kernel, restarting, self._ended, self._ages, self._observations)
        return self._shown(), rewards, terminated, truncated, info

    def render(self) -> Any:
        if self.kernel is None:
            raise gym.error.ResetNeeded("call reset before render")
        mode = self.render_mode
        return mode and tuple(self._env.draw(self.kernel, run, mode) for run in range(self.num_envs))

    def _checked(self, actions: Any) -> Array:
        if not self._env.action_count:
            return self._env.action_rows("actions", actions, self.num_envs)
        indices = checks.whole("actions", actions, 0, self._env.action_count - 1)
        if indices.shape != (self.num_envs,):
            raise ValueError(f"actions must have shape ({self.num_envs},), not {indices.shape}")
        return indices

    def _shown(self) -> Array:
        space: Any = self.observation_space
        return self._observations.astype(space.dtype).reshape(space.shape)

    def _seeds(self, seed: Any) -> list[int]:
        if np.ndim(seed) == 0:
            first = None if seed is None else checks.integer("seed", seed, 0, 2**64 - 1)
            super().reset(seed=first)
            first = int(self.np_random.integers(2**63)) if first is None else first
            return [(first + copy) % 2**64 for copy in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"seed must be one number, or one for each of {self.num_envs} copies")
        return [checks.integer("seed", one, 0, 2**64 - 1) for one in seed]


def _masked(info: dict[str, Any], mask: Array) -> dict[str, Any]:
    """Gymnasium's layout: `_key` marks the copies that have `key`, and a key that none has is absent."""
    if not mask.any():
        return {}
    values = {key: value & mask if key == "is_success" else value for key, value in info.items()}
    return values | {f"_{key}": mask.copy() for key in info}


@entry
def _step(
    env: EnvKernel, live: Array, actions: Array, observations: Array, rewards: Array, terminated: Array, regrets: Array
) -> None:
    for run in range(len(live)):
        if live[run]:
            observation, rewards[run], terminated[run], regrets[run] = env.step(run, actions[run])
            put(observations, run, observation)


@entry
def _restart(env: EnvKernel, chosen: Array, ended: Array, ages: Array, observations: Array) -> None:
    for run in range(len(chosen)):
        if chosen[run]:
            put(observations, run, env.reset(run))
            ages[run], ended[run] = 0, False
