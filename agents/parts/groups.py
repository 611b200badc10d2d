"""A trajectory that is full once it holds a group: so many episodes from one start.

The env draws that start from the group's key, and all else from its own stream.
"""

from typing import NamedTuple

import numpy as np

from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.parts.episodes import Episodes
from agents.parts.trajectory import Buffer
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.compiled.views import head
from gym_bandits.envs.base import EnvKernel, Observation
from gym_bandits.streams import Role, Streams

_ELSEWHERE = (
    "the episodes of a group must share their start, but this one began elsewhere. An env must draw its start from "
    "self.np_random, np.random or random, and one that calls np.random.seed(None) in reset cannot repeat it. Its "
    "wrappers must show that start alike, as one that normalises does not. In a loop of your own, call "
    "agent.reset_env() in place of env.reset()"
)


class Groups(NamedTuple):
    buffer: Buffer
    episodes: Episodes  # It fills that buffer.
    keys: Streams
    random: Streams  # The agent's, which draws each new key.
    scratch_full: Array  # [run]

    @classmethod
    def blank(cls, step: Step, size: int, longest_episode: int, random: Streams) -> Groups:
        """Of a longer episode, only so many steps are kept."""
        buffer = Buffer.blank(step, size * longest_episode)
        episodes = Episodes.of(buffer, size, longest_episode, longest_episode)
        keys = Streams.seeded(random.counters, Role.ENV)
        return cls(buffer, episodes, keys, random, np.zeros(random.runs, np.uint64))

    def add(self, step: Step, runs: range) -> Array:
        buffer = self.buffer
        full = 0
        for run in runs:
            if step.age[run] == 0 and buffer.episodes[run] and _differs(step.observation, run, buffer.observation[run]):
                raise ValueError(_ELSEWHERE)
            if step.age[run] < self.episodes.longest_episode:
                self.episodes.store(step, range(run, run + np.uint64(1)))
            if buffer.episodes[run] == self.episodes.size:
                self.keys.counters[run] = self.random.bits(run)
                self.scratch_full[full] = run
                full += 1
        return head(self.scratch_full, full)

    def reset_env(self, env: EnvKernel, step: Step, run: int) -> Observation:
        """As `stepping.reset_by_key` does from Python."""
        if step.steps[run] == 0:  # There, it takes one more reset to seed the env.
            env.reset(run)
        own = env.random.counters[run]
        env.random.counters[run] = self.keys.counters[run]
        observation = env.reset(run)
        env.random.counters[run] = own
        return observation

    def abandon_episode(self) -> None:
        """The whole group goes, since the env may now have other starts."""
        self.episodes.abandon_episode()
        self.buffer.keep(0)

    def stored(self) -> Stored:
        return {"": self.episodes, "keys": self.keys}


@inline
def _differs(observations: Array, run: int, stored: Array) -> bool:
    """Whether the run's observation is not the first of those stored."""
    if observations.ndim == 1:
        return bool(observations[run] != stored[0])
    is_other = False
    for feature in range(observations.shape[1]):
        is_other |= observations[run, feature] != stored[0, feature]
    return is_other
