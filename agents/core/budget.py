"""How long an agent trains."""

from typing import Any, NamedTuple

import numpy as np

from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env

LONGEST_EPISODE = 100_000  # Where an env has no time limit, yet something waits for an episode to end.


class Budget(NamedTuple):
    amount: int
    in_episodes: bool

    @classmethod
    def of(cls, steps: Any, episodes: Any) -> Budget:
        if (steps is None) == (episodes is None):
            raise ValueError("give a budget of either steps or episodes")
        name, amount = ("steps", steps) if episodes is None else ("episodes", episodes)
        return cls(checks.integer(name, amount, 1, checks.MOST_STEPS), episodes is not None)

    @property
    def unit(self) -> str:
        return "episodes" if self.in_episodes else "steps"

    @property
    def keywords(self) -> dict[str, Any]:
        """As `Agent.learn` takes it."""
        return {"episodes" if self.in_episodes else "total_timesteps": self.amount}

    def readings(self, points: int) -> Array:
        """Evenly spaced readings of the clock, the last of which is the budget."""
        points = min(points, self.amount)
        return -(-np.arange(1, points + 1) * self.amount // max(points, 1))

    def episode_limit(self, env: Env) -> int:
        """The step at which an episode is cut. A budget in episodes could not end without one."""
        return inspection.time_limit(env) or (LONGEST_EPISODE if self.in_episodes else 2**62)

    def scoring_limit(self, env: Env) -> int:
        """The step at which an episode is cut when a policy is scored, by playing it or exactly."""
        longest = LONGEST_EPISODE if self.in_episodes else min(max(self.amount, 10_000), LONGEST_EPISODE)
        return inspection.time_limit(env) or longest

    def most_steps(self, env: Env) -> int:
        return self.amount * (self.episode_limit(env) if self.in_episodes and not inspection.is_bare_bandit(env) else 1)
