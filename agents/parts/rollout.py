"""A fixed number of steps, across the ends of episodes, as PPO and A2C learn from."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.short_budgets import ends_early
from agents.core.step import Step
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
    began: Array  # [run]: the budget's clock as the rollout began.
    completed: Array  # [run]: rollouts, since this block was made.
    budget: Array  # The steps, and the episodes, of a budget that rollouts give way to. Otherwise 0.

    @classmethod
    def blank(cls, step: Step, size: int) -> Rollout:
        """For steps like `step`."""
        runs, columns = len(step.age), (step.observation, step.action, step.reward, step.terminated)
        observation, action, reward, ended = (np.zeros((runs, size, *one.shape[1:]), one.dtype) for one in columns)
        length, began, completed = np.zeros((3, runs), np.int64)
        return cls(observation, action, reward, ended, length, began, completed, np.zeros(2, np.int64))

    def give_way_to(self, budget: Budget | None) -> None:
        self.budget[:] = 0
        if budget:
            self.budget[int(budget.in_episodes)] = budget.amount

    def add(self, step: Step, run: int, reward: float) -> bool:
        """Store a step. True if that completes the rollout."""
        index, has_ended = self.length[run], step.terminated[run] | step.truncated[run]
        put(self.observation[run], index, step.observation[run])
        put(self.action[run], index, step.action[run])
        self.reward[run, index], self.ended[run, index] = reward, has_ended
        self.length[run] += 1
        budget = self.budget[0] + self.budget[1]
        clock = step.episodes[run] + has_ended if self.budget[1] else step.steps[run] + 1
        is_cut = clock <= budget and ends_early(self.length[run], self.began[run], clock, budget)
        if self.length[run] < self.reward.shape[1] and not is_cut:
            return False
        self.began[run] = clock
        self.completed[run] += 1
        return True

    def stored(self) -> dict[str, Array]:
        """The first run's."""
        return {name: getattr(self, name)[0, : self.length[0]] for name in _PER_STEP}

    def restore(self, saved: dict[str, Any], observations: int) -> dict[str, Array]:
        self.length[0] = checks.integer("the rollout's length", len(saved["reward"]), 0, self.reward.shape[1] - 1)
        if observations:
            checks.whole("observation", saved["observation"], 0, observations - 1)
        return {}
