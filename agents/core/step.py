"""What the loop hands to every kernel."""

from typing import NamedTuple, Self

import numpy as np

from gym_bandits.checks import Array


class Step(NamedTuple):
    """The present step of each run. Every field is [run], or for a row of floats [run, feature].

    That is with one env for each run. `StepOfCopies` is for several.
    """

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    truncated: Array
    regret: Array
    age: Array  # Steps before this one in the episode.
    steps: Array  # Steps before this one in the agent's whole life.
    episodes: Array

    @classmethod
    def blank(cls, observations: Array, actions: Array, runs: int) -> Self:
        """With room like that given."""
        rows = len(actions)
        return cls(
            observation=observations,
            action=actions,
            reward=np.zeros(rows),
            next_observation=observations.copy(),
            terminated=np.zeros(rows, bool),
            truncated=np.zeros(rows, bool),
            regret=np.zeros(rows),
            age=np.zeros(rows, np.int64),
            steps=np.zeros(runs, np.int64),
            episodes=np.zeros(runs, np.int64),
        )

    @classmethod
    def of_indices(cls, runs: int) -> Self:
        return cls.blank(np.zeros(runs, np.uint32), np.zeros(runs, np.uint32), runs)

    def copies(self) -> int:
        """How many copies of its env each run has."""
        return 1

    def rows(self, run: int) -> range:
        """Those of a run's copies."""
        copies = np.uint64(self.copies())
        return range(np.uint64(run) * copies, np.uint64(run) * copies + copies)

    def rows_of_all(self, runs: range) -> range:
        copies = np.uint64(self.copies())
        return range(np.uint64(runs.start) * copies, np.uint64(runs.stop) * copies)


class StepOfCopies(Step):
    """It has a row for each copy of each run's env. Only `steps` and `episodes` are [run], and count all copies.

    It is a class of its own so that, for a plain `Step`, the compiler drops every loop over copies.
    """

    def copies(self) -> int:
        return len(self.age) // len(self.steps)
