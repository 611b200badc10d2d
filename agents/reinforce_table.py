"""REINFORCE with a table of preferences, §13.3 and §13.4."""

import math
from typing import NamedTuple

import numpy as np

from agents.adam import Adam
from agents.estimator import VALUE, Estimator
from agents.loop import Step
from agents.policies import choose, score, softmax
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.exact import answers
from gym_bandits.streams import Streams


class Batch(NamedTuple):
    """The steps since each run's last update, end to end."""

    observations: Array  # [run, step]
    actions: Array
    rewards: Array
    bounds: Array  # [run, episode + 1]: where each episode starts, and where the one under way has got to.
    finished: Array  # [run]
    is_open: Array  # [run]: whether an episode is under way.
    longest: int

    @classmethod
    def blank(cls, runs: int, episodes: int, longest: int) -> "Batch":
        observations, actions, rewards = (np.zeros((runs, episodes * longest), dtype) for dtype in ("u4", "u4", "f8"))
        bounds = np.zeros((runs, episodes + 1), "i8")
        return cls(observations, actions, rewards, bounds, np.zeros(runs, "i8"), np.zeros(runs, bool), longest)

    def restored(self, saved: "Batch", observations: int) -> "Batch":
        """A checked copy of one run's `saved` batch at this one's size, or an empty one if it does not fit."""
        batch = Batch.blank(1, self.bounds.shape[1] - 1, self.longest)
        finished = checks.integer("finished", saved.finished[0], 0, self.bounds.shape[1] - 2)
        bounds = saved.bounds[0, : finished + 1 + saved.is_open[0]]
        lengths = np.diff(bounds, append=bounds[-1] + 1) + (np.arange(len(bounds)) == finished) * saved.is_open[0]
        if bounds[0] == 0 and lengths.min() > 0 and lengths.max() <= self.longest:
            batch.bounds[0, : len(bounds)], batch.finished[0], batch.is_open[0] = bounds, finished, saved.is_open[0]
            checks.whole("observations", saved.observations, 0, observations - 1)
            for own, stored in zip(batch[:3], saved[:3], strict=True):
                own[0, : bounds[-1]] = stored[0, : bounds[-1]]
        return batch

    def add(self, step: Step, run: int) -> bool:
        """Store a step. True if that completes the batch, which then starts afresh."""
        episode = self.finished[run]
        first = self.bounds[run, episode]
        index = self.bounds[run, episode + 1] if step.age[run] and self.is_open[run] else first
        self.observations[run, index], self.actions[run, index] = step.observation[run], step.action[run]
        self.rewards[run, index], self.bounds[run, episode + 1] = step.reward[run], index + 1
        self.is_open[run] = not (step.terminated[run] or step.truncated[run] or index + 1 - first == self.longest)
        if self.is_open[run]:
            return False
        self.finished[run] = 0 if episode + 2 == self.bounds.shape[1] else episode + 1
        return bool(self.finished[run] == 0)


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
            softmax(self.preferences[run, step.observation[run]], self.policy[run, step.observation[run]])

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = choose(self.policy[run, step.observation[run]], self.random.uniform(run))

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            if self.batch.add(step, run):
                self.learn(run)

    def learn(self, run: int) -> None:
        """θ += α Σₜ γᵗ (Gₜ − bₜ) ∇ log π(aₜ|sₜ), averaged over the batch's episodes."""
        observations, bounds, values = self.batch.observations[run], self.batch.bounds[run], self.values[run]
        returns, weights, steps = self.scratch[0], self.scratch[1], bounds[-1]
        for t in range(steps if self.estimator.baseline == VALUE else 0):
            weights[t] = values[observations[t]]
        self.estimator.weigh(run, self.batch.rewards[run], bounds, returns, weights, self.scratch[2])
        for t in range(steps if self.estimator.baseline == VALUE else 0):
            values[observations[t]] += self.value_step_size * (returns[t] - values[observations[t]])
        if self.adam.first.size:
            self.add_gradient(run, weights, 1.0, self.scratch_gradient)
            self.adam.ascend(run, self.preferences[run].reshape(-1), self.scratch_gradient.reshape(-1), self.step_size)
        else:
            self.add_gradient(run, weights, self.step_size, self.preferences[run])

    def add_gradient(self, run: int, weights: Array, scale: float, table: Array) -> None:
        bounds = self.batch.bounds[run]
        for t in range(bounds[-1]):
            observation, chosen = self.batch.observations[run, t], self.batch.actions[run, t]
            policy = self.policy[run, observation]
            for action in range(len(policy) if weights[t] else 0):
                table[observation, action] += scale * weights[t] * score(action == chosen, policy[action])
            if self.entropy:
                add_entropy_gradient(policy, scale * self.entropy / (len(bounds) - 1), table[observation])

    def probabilities(self, observations: Array) -> Array:
        return answers.softmax(self.preferences[:, observations])
