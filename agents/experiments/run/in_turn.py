"""Feeding the tally steps that did not come one for each run from the compiled loop."""

from typing import NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.step import Step
from agents.experiments.run.tally import Tally
from gym_bandits.checks import Array
from gym_bandits.compiled import entry, inline


class InTurn(NamedTuple):
    """A recorder that shows the tally a run's copies one after another, as the steps of that run.

    Copies step together, so they may pass the budget. Those steps are not recorded.
    """

    tally: Tally
    shown: Step  # It has a row for each run.
    budget: Budget
    earned: Array  # [row]: in the episode under way.
    played: Array

    @classmethod
    def of(cls, tally: Tally, step: Step, budget: Budget) -> InTurn:
        rows = len(step.age)
        return cls(tally, Step.of_indices(len(step.steps)), budget, np.zeros(rows), np.zeros(rows, np.int64))

    def record(self, step: Step, runs: range) -> None:
        clock = self.shown.episodes if self.budget.in_episodes else self.shown.steps
        for run in runs:
            for row in step.rows(run):
                if clock[run] < self.budget.amount:
                    self.follow_episode(step, run, row)
                    outcome = step.reward[row], step.terminated[row], step.truncated[row], step.regret[row]
                    _show(self.tally, self.shown, run, outcome)

    def follow_episode(self, step: Step, run: int, row: int) -> None:
        if step.terminated[row] or step.truncated[row]:
            self.tally.others_reward[run] -= self.earned[row]
            self.tally.others_steps[run] -= self.played[row]
            self.earned[row] = 0.0
            self.played[row] = 0
        else:
            self.tally.others_reward[run] += step.reward[row]
            self.tally.others_steps[run] += 1
            self.earned[row] += step.reward[row]
            self.played[row] += 1


@entry
def replay(tally: Tally, step: Step, tape: Array) -> None:
    """Record the steps of one run that was played in Python: rows of reward, terminated, truncated and regret."""
    for row in range(len(tape)):
        _show(tally, step, 0, (tape[row, 0], tape[row, 1] > 0, tape[row, 2] > 0, tape[row, 3]))


@inline
def _show(tally: Tally, step: Step, run: int, outcome: tuple[float, bool, bool, float]) -> None:
    step.reward[run], step.terminated[run], step.truncated[run], step.regret[run] = outcome
    step.steps[run] += 1
    step.episodes[run] += step.terminated[run] or step.truncated[run]
    tally.record(step, range(np.uint64(run), np.uint64(run) + np.uint64(1)))
