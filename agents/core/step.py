"""What the loop hands to every kernel."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array


class Step(NamedTuple):
    """The present step of each run. Every field is [run], except that a row of floats makes it [run, feature]."""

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
    def blank(cls, observations: Array, actions: Array) -> Step:
        """With room like that given."""
        rest = (np.zeros(len(actions), dtype) for dtype in ("?", "?", "f8", "i8", "i8", "i8"))
        return cls(observations, actions, np.zeros(len(actions)), observations.copy(), *rest)

    @classmethod
    def of_indices(cls, runs: int) -> Step:
        return cls.blank(np.zeros(runs, np.uint32), np.zeros(runs, np.uint32))
