"""ε-greedy action selection, §2.2 to §2.6."""

from typing import NamedTuple

from agents.core.bandit_agent import BanditAgent
from agents.core.budget import Budget
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.parts.action_values import ActionValues
from agents.policies.softmax import best_probabilities, choose_mostly_best, mostly_best_probabilities
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


class EpsilonGreedyKernel(NamedTuple):
    estimates: ActionValues
    epsilon: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            values = self.estimates.values[run, step.observation[run]]
            step.action[run] = choose_mostly_best(values, self.epsilon, self.random, run)

    def update(self, step: Step, runs: range) -> None:
        self.estimates.update(step, runs)

    def probabilities(self, observations: Array) -> Array:
        return mostly_best_probabilities(self.estimates.values[:, observations], self.epsilon)

    def greedy_probabilities(self, observations: Array) -> Array:
        return best_probabilities(self.estimates.values[:, observations])


class EpsilonGreedy(BanditAgent):
    """The best-looking arm, or with probability `epsilon` any arm. `step_size=None` keeps sample averages."""

    def __init__(
        self,
        env: Env | str,
        epsilon: float = 0.1,
        step_size: float | None = None,
        initial_value: float = 0.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        self.epsilon = checks.number("epsilon", epsilon, 0, 1)
        self.step_size = None if step_size is None else checks.positive("step_size", step_size, 1)
        self.initial_value = checks.number("initial_value", initial_value)

    def search_spaces(self, budget: Budget) -> list[Space]:
        return [Space([Axis("epsilon", 1e-3, 1, most=1)])]

    def make_kernel(self, random: Streams) -> EpsilonGreedyKernel:
        shape = random.runs, self.observation_count, self.action_count
        return EpsilonGreedyKernel(ActionValues.fresh(shape, self.initial_value, self.step_size), self.epsilon, random)
