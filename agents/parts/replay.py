"""The most recent steps, for DQN to draw from."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.step import Step
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs.base import put

_PER_STEP = ("observation", "action", "reward", "next_observation", "terminated")


class Replay(NamedTuple):
    observation: Array  # [run, step]
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    added: Array  # [run]: steps in all. Once there is no room, each takes the place of the oldest.

    @classmethod
    def blank(cls, step: Step, room: int) -> Replay:
        """For steps like `step`."""
        columns = {name: getattr(step, name) for name in _PER_STEP}
        runs = len(step.steps)
        arrays = {name: np.zeros((runs, room, *one.shape[1:]), one.dtype) for name, one in columns.items()}
        return cls(**arrays, added=np.zeros(runs, np.int64))

    def with_room(self, room: int) -> Replay:
        """A larger one with the same steps. It must not have begun to drop any."""
        arrays = {}
        for name in _PER_STEP:
            old = getattr(self, name)
            arrays[name] = np.zeros((len(old), room, *old.shape[2:]), old.dtype)
            arrays[name][:, : old.shape[1]] = old
        return self._replace(**arrays)

    def add(self, step: Step, run: int, row: int) -> None:
        index = self.added[run] % self.reward.shape[1]
        put(self.observation[run], index, step.observation[row])
        put(self.next_observation[run], index, step.next_observation[row])
        self.action[run, index] = step.action[row]
        self.reward[run, index] = step.reward[row]
        self.terminated[run, index] = step.terminated[row]
        self.added[run] += 1

    def held(self, run: int) -> int:
        return int(min(self.added[run], self.reward.shape[1]))

    def stored(self) -> dict[str, Array]:
        """The first run's."""
        return {name: getattr(self, name)[0, : self.held(0)] for name in _PER_STEP} | {"added": self.added[:1]}

    def restore(self, saved: dict[str, Any], observations: int) -> dict[str, Array]:
        self.added[0] = checks.integer("the replay's length", saved["added"][0], 0, 2**62)
        for name in ("observation", "next_observation") if observations else ():
            checks.whole(name, saved[name], 0, observations - 1)
        return {}
