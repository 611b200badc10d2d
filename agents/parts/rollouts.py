"""A trajectory that is full after so many steps, wherever episodes end, as those of PPO and A2C are."""

from typing import NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.short_budgets import ends_early
from agents.core.step import Step
from agents.parts.trajectory import Buffer
from gym_bandits.checks import Array
from gym_bandits.compiled.views import head

_STEPS, _EPISODES = range(2)


class Rollouts(NamedTuple):
    buffer: Buffer
    copies: int
    budget: Array  # [_STEPS or _EPISODES]: a short budget, which rollouts end early to fit. Otherwise 0.
    began: Array  # [run]: that budget's clock as the rollout began.
    scratch_full: Array  # [run]

    @classmethod
    def blank(cls, step: Step, n_steps: int) -> Rollouts:
        """For so many steps of each copy, like `step`."""
        runs = len(step.steps)
        return cls(
            buffer=Buffer.blank(step, n_steps * step.copies()),
            copies=step.copies(),
            budget=np.zeros(2, np.int64),
            began=np.zeros(runs, np.int64),
            scratch_full=np.zeros(runs, np.uint64),
        )

    def shorten_for(self, budget: Budget | None) -> None:
        self.budget[:] = 0
        if budget:
            self.budget[_EPISODES if budget.in_episodes else _STEPS] = budget.amount

    def add(self, step: Step, runs: range) -> Array:
        full = 0
        for run in runs:
            endings = 0
            for row in step.rows(run):
                has_ended = step.terminated[row] | step.truncated[row]
                self.buffer.write(step, run, row, step.age[row], step.truncated[row])
                self.buffer.advance(run, has_ended)
                endings += has_ended
            if self.budget[_EPISODES]:
                is_full = self.is_full(run, step.episodes[run], step.episodes[run] + endings)
            else:
                is_full = self.is_full(run, step.steps[run], step.steps[run] + step.copies())
            if is_full:
                self.scratch_full[full] = run
                full += 1
        return head(self.scratch_full, full)

    def is_full(self, run: int, clock_before: int, clock: int) -> bool:
        length = self.buffer.length[run]
        budget = self.budget[_STEPS] + self.budget[_EPISODES]
        is_cut = clock_before < budget and ends_early(length, self.began[run], clock, budget)
        if length < self.buffer.reward.shape[1] and not is_cut:
            return False
        self.began[run] = clock
        return True

    def abandon_episode(self) -> None:
        """The rollout is kept, as if a time limit had come before its last step.

        That step goes, because a file of format 2 does not say what followed it.
        """
        buffer = self.buffer
        length = int(buffer.length[0])
        last = slice(max(0, length - self.copies), length)
        if not (buffer.terminated[0, last] | buffer.truncated[0, last]).all():
            buffer.truncated[0, max(0, last.start - self.copies) : last.start] = True
            buffer.keep(last.start)

    def stored(self) -> dict[str, Array]:
        return self.buffer.stored()

    def restore(self, saved: dict[str, Array], observations: int) -> dict[str, Array]:
        if len(saved["reward"]) % self.copies:
            raise ValueError(f"its stored steps are not those of {self.copies} envs")
        self.buffer.take_up(saved, observations)
        return {}
