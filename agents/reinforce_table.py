"""REINFORCE with a table of preferences, §13.3 and §13.4."""

import math
from typing import NamedTuple

from agents.adam import Adam
from agents.batch import Batch
from agents.estimator import VALUE, Estimator
from agents.loop import Step
from agents.policies import choose, score, softmax
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.exact import answers
from gym_bandits.streams import Streams


@inline
def add_entropy_gradient(policy: Array, scale: float, gradient: Array) -> None:
    """∂ entropy / ∂H(a) = −π(a) (log π(a) + entropy)."""
    entropy = 0.0
    for action in range(len(policy)):
        entropy -= policy[action] * math.log(max(policy[action], 1e-300))
    for action in range(len(policy)):
        gradient[action] -= scale * policy[action] * (math.log(max(policy[action], 1e-300)) + entropy)


class ReinforceKernel(NamedTuple):
    preferences: Array  # [run, observation, action]
    policy: Array  # The same shape: π where the batch has been, at the preferences that played it.
    computed_at: Array  # [run, observation]: the version of the preferences that `policy` is for.
    version: Array  # [run]
    values: Array  # [run, observation]
    batch: Batch
    estimator: Estimator
    adam: Adam  # Empty under plain gradient ascent.
    scratch_gradient: Array  # [observation, action]
    scratch: Array  # [3, step]
    step_size: float
    value_step_size: float
    entropy: float
    random: Streams

    def look(self, step: Step, runs: range) -> None:
        for run in runs:
            row = run, step.observation[run]
            if self.computed_at[row] != self.version[run]:
                self.computed_at[row] = self.version[run]
                softmax(self.preferences[row], self.policy[row])

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = choose(self.policy[run, step.observation[run]], self.random.uniform(run))

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            if self.batch.add(step, run):
                self.learn(run)
                self.batch.clear(run)

    def learn(self, run: int) -> None:
        """θ += α Σₜ γᵗ (Gₜ − bₜ) ∇ log π(aₜ|sₜ), averaged over the batch's episodes."""
        returns, weights, has_values = self.scratch[0], self.scratch[1], self.estimator.baseline == VALUE
        if has_values:
            self.find_baseline(run, weights)
        self.estimator.weigh(run, self.batch.rewards[run], self.batch.bounds[run], returns, weights, self.scratch[2])
        if has_values:
            self.learn_baseline(run, returns)
        if self.adam.first.size:
            self.version[run] += 1
            self.add_gradient(run, weights, 1.0, self.scratch_gradient)
            self.adam.ascend(run, self.preferences[run].reshape(-1), self.scratch_gradient.reshape(-1), self.step_size)
        else:
            self.add_gradient(run, weights, self.step_size, self.preferences[run])

    def find_baseline(self, run: int, baseline: Array) -> None:
        """bₜ = v(sₜ), from before this batch."""
        for t in range(self.batch.length[run]):
            baseline[t] = self.values[run, self.batch.observations[run, t]]

    def learn_baseline(self, run: int, returns: Array) -> None:
        """One step at a time: summing these changes, as θ's are summed, is unstable."""
        for t in range(self.batch.length[run]):
            here = run, self.batch.observations[run, t]
            self.values[here] += self.value_step_size * (returns[t] - self.values[here])

    def add_gradient(self, run: int, weights: Array, scale: float, table: Array) -> None:
        bounds = self.batch.bounds[run]
        for t in range(bounds[-1]):
            if weights[t] == 0 and self.entropy == 0:
                continue
            self.version[run] += 1
            observation, chosen = self.batch.observations[run, t], self.batch.actions[run, t]
            policy = self.policy[run, observation]
            for action in range(len(policy)):
                table[observation, action] += scale * weights[t] * score(action == chosen, policy[action])
            if self.entropy:
                add_entropy_gradient(policy, scale * self.entropy / (len(bounds) - 1), table[observation])

    def has_updated(self) -> Array:
        return self.estimator.episodes > 0

    def probabilities(self, observations: Array) -> Array:
        return answers.softmax(self.preferences[:, observations])
