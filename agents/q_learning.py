"""Q-learning, §6.5."""

from typing import NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.kernel_agent import KernelAgent
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.estimators.returns import td_target
from agents.policies.softmax import best_probabilities, choose_best, choose_mostly_best, mostly_best_probabilities
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


class QLearningKernel(NamedTuple):
    def update(self, step: Step, runs: range) -> None:
        """Equation 6.8: Q(S, A) += α (R + γ max Q(S', ·) − Q(S, A))."""
        for run in runs:
            best = self.values[run, step.next_observation[run]].max()
            target = td_target(step.reward[run], self.gamma, best, step.terminated[run])
            self.correct(run, step.observation[run], step.action[run], target)

    def correct(self, run: int, observation: int, action: int, target: float) -> None:
        self.values[run, observation, action] += self.step_size * (target - self.values[run, observation, action])

    values: Array  # Q: [run, observation, action]
    waiting: Array  # [run, 4]: SARSA's last step, until it knows the next action. Whether there is one; S, A and R.
    step_size: float
    epsilon: float
    gamma: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = self.choose(run, step.observation[run])

    def choose(self, run: int, observation: int) -> int:
        return choose_mostly_best(self.values[run, observation], self.epsilon, self.random, run)

    def exploit(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = choose_best(self.values[run, step.observation[run]], self.random, run)

    def probabilities(self, observations: Array) -> Array:
        return mostly_best_probabilities(self.values[:, observations], self.epsilon)

    def greedy_probabilities(self, observations: Array) -> Array:
        return best_probabilities(self.values[:, observations])


class QLearning(KernelAgent):
    """Learns the values of the greedy policy, while it takes a random action with probability `epsilon`."""

    KERNEL = QLearningKernel

    def __init__(
        self, env: Env | str, step_size: float = 0.1, epsilon: float = 0.1, gamma: float = 0.99, seed: int | None = None
    ) -> None:
        super().__init__(env, seed)
        self.step_size = checks.positive("step_size", step_size, 1)
        self.epsilon = checks.number("epsilon", epsilon, 0, 1)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self._shape = self.observation_count, self.action_count

    @property
    def values(self) -> Array:
        """Q, as [observation, action]."""
        return np.asarray(self.kernel.values[0])

    def search_spaces(self, budget: Budget) -> list[Space]:
        return [Space([Axis("step_size", 0.01, 1, most=1), Axis("epsilon", 0.02, 0.8, most=1)])]

    def make_kernel(self, random: Streams) -> QLearningKernel:
        values = np.zeros((random.runs, *self._shape))
        waiting = np.zeros((random.runs, 4))
        return self.KERNEL(values, waiting, self.step_size, self.epsilon, self.gamma, random)
