"""Upper-confidence-bound action selection, §2.7."""

from typing import NamedTuple

import numpy as np

from agents.core.bandit_agent import BanditAgent
from agents.core.budget import Budget
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.parts.action_values import ActionValues
from agents.policies.softmax import best_probabilities, choose_best
from gym_bandits import checks
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


@inline
def upper_bound(value: Numbers, count: Numbers, log_time: Numbers, c: float) -> Numbers:
    """Equation 2.10: Q + c √(ln t / N). An untried arm beats all others."""
    return value + c * np.sqrt(log_time / np.maximum(count, 1.0)) + 1e300 * (count == 0)


class UCBKernel(NamedTuple):
    estimates: ActionValues
    scratch_bounds: Array  # [arm]
    c: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        bounds = self.scratch_bounds
        for run in runs:
            context = run, step.observation[run]
            values = self.estimates.values[context]
            counts = self.estimates.counts[context]
            time = 1.0
            for arm in range(len(bounds)):
                time += counts[arm]
            log_time = np.log(time)
            for arm in range(len(bounds)):
                bounds[arm] = upper_bound(values[arm], counts[arm], log_time, self.c)
            step.action[run] = choose_best(bounds, self.random, run)

    def update(self, step: Step, runs: range) -> None:
        self.estimates.update(step, runs)

    def probabilities(self, observations: Array) -> Array:
        values = self.estimates.values[:, observations]
        counts = self.estimates.counts[:, observations]
        return best_probabilities(upper_bound(values, counts, np.log(1 + counts.sum(-1, keepdims=True)), self.c))

    def greedy_probabilities(self, observations: Array) -> Array:
        return best_probabilities(self.estimates.values[:, observations])


class UCB(BanditAgent):
    """The arm that could plausibly be best. `c` sets how much doubt counts."""

    def __init__(self, env: Env | str, c: float = 2.0, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self.c = checks.number("c", c, 0)

    def search_spaces(self, budget: Budget) -> list[Space]:
        return [Space([Axis("c", 0.03, 100)])]

    def make_kernel(self, random: Streams) -> UCBKernel:
        estimates = ActionValues.fresh((random.runs, self.observation_count, self.action_count))
        return UCBKernel(estimates, np.zeros(self.action_count), self.c, random)
