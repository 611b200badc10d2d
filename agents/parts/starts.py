"""Giving the episodes of a group one start. The env draws it from the group's key, and all else from its own stream."""

from typing import NamedTuple

from agents.core.step import Step
from agents.parts.batch import Batch
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.envs.base import EnvKernel, Observation
from gym_bandits.streams import Role, Streams

_ELSEWHERE = (
    "the episodes of a group must share their start, but this one began elsewhere. An env must draw its start from "
    "self.np_random, np.random or random, and one that calls np.random.seed(None) in reset cannot repeat it. Its "
    "wrappers must show that start alike, as one that normalises does not. In a loop of your own, call "
    "agent.reset_env() in place of env.reset()"
)


class Starts(NamedTuple):
    keys: Streams

    @classmethod
    def fresh(cls, random: Streams) -> Starts:
        return cls(Streams.seeded(random.counters, Role.ENV))

    def reset(self, env: EnvKernel, step: Step, run: int) -> Observation:
        """As `stepping.reset_by_key` does from Python."""
        if step.steps[run] == 0:  # There, it takes one more reset to seed the env.
            env.reset(run)
        own = env.random.counters[run]
        env.random.counters[run] = self.keys.counters[run]
        observation = env.reset(run)
        env.random.counters[run] = own
        return observation

    def renew(self, run: int, random: Streams) -> None:
        self.keys.counters[run] = random.bits(run)

    def require_shared(self, batch: Batch, step: Step, run: int) -> None:
        if step.age[run] == 0 and batch.finished[run] and _differs(step.observation, run, batch.observation[run]):
            raise ValueError(_ELSEWHERE)


@inline
def _differs(observations: Array, run: int, stored: Array) -> bool:
    """Whether the run's observation is not the first of those stored."""
    if observations.ndim == 1:
        return bool(observations[run] != stored[0])
    is_other = False
    for feature in range(observations.shape[1]):
        is_other |= observations[run, feature] != stored[0, feature]
    return is_other
