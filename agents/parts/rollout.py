"""A fixed number of steps, across the ends of episodes, as PPO and A2C learn from."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.loop import Step
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs.base import put

_PER_STEP = ("observation", "action", "reward", "ended")


class Rollout(NamedTuple):
    observation: Array  # [run, step]
    action: Array
    reward: Array
    ended: Array
    length: Array  # [run]: steps stored.
    size: Array  # One number: how many make a rollout.

    @classmethod
    def blank(cls, step: Step, size: int) -> "Rollout":
        """For steps like `step`."""
        runs, columns = len(step.age), (step.observation, step.action, step.reward, step.terminated)
        observation, action, reward, ended = (np.zeros((runs, size, *one.shape[1:]), one.dtype) for one in columns)
        return cls(observation, action, reward, ended, np.zeros(runs, np.int64), np.array([size]))

    def add(self, step: Step, run: int, reward: float) -> bool:
        """Store a step. True if that completes the rollout."""
        index = self.length[run]
        put(self.observation[run], index, step.observation[run])
        put(self.action[run], index, step.action[run])
        self.reward[run, index], self.ended[run, index] = reward, step.terminated[run] | step.truncated[run]
        self.length[run] += 1
        return bool(self.length[run] >= self.size[0])

    def stored(self) -> dict[str, Array]:
        """The first run's."""
        return {name: getattr(self, name)[0, : self.length[0]] for name in _PER_STEP}

    def restore(self, saved: dict[str, Any], observations: int) -> dict[str, Array]:
        self.length[0] = checks.integer("the rollout's length", len(saved["reward"]), 0, self.reward.shape[1] - 1)
        if observations:
            checks.whole("observation", saved["observation"], 0, observations - 1)
        return {}
