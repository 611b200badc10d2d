"""`act` and `update` in a user's own loop over several envs."""

from typing import Any

import numpy as np

from agents.core.kernel_agent import KernelAgent
from agents.core.loop import update_copies
from agents.core.stepping import checked_reward
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import Repeated


class VectorLoop:
    def __init__(self, agent: KernelAgent) -> None:
        self._agent = agent
        self._readers = [agent._action_reader() for _ in range(agent.n_envs)]  # Each knows what its copy drew.
        self._update = Repeated(update_copies)

    def act(self, observations: Any) -> Array:
        agent = self._agent
        step = agent._step
        step.observation[:] = self._encoded("observation", observations)
        agent._act_once(agent.kernel, step)
        return np.array([reader.take(chosen) for reader, chosen in zip(self._readers, step.action, strict=True)])

    def update(
        self, observations: Any, actions: Any, rewards: Any, next_observations: Any, terminated: Any, truncated: Any
    ) -> None:
        agent = self._agent
        step = agent._step
        step.observation[:] = self._encoded("observation", observations)
        step.next_observation[:] = self._encoded("next_observation", next_observations)
        step.action[:] = [self._readers[row].encode(one) for row, one in enumerate(self._each("action", actions))]
        step.reward[:] = [checked_reward(one) for one in self._each("reward", rewards)]
        step.terminated[:] = [checks.flag("terminated", one) for one in self._each("terminated", terminated)]
        step.truncated[:] = [checks.flag("truncated", one) for one in self._each("truncated", truncated)]
        agent._before_update()
        self._update(agent.kernel, step)

    def _encoded(self, name: str, observations: Any) -> Array:
        seen, _ = self._agent._observations.encode_all(observations)
        return self._each(name, seen)

    def _each(self, name: str, batch: Any) -> Array:
        values = np.asarray(batch)
        if values.shape[:1] != (self._agent.n_envs,):
            raise ValueError(f"{name} must have an entry for each of {self._agent.n_envs} envs")
        return values
