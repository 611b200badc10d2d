"""Advantages from a critic's values, for steps that run on across the ends of episodes."""

import math
from typing import NamedTuple

from agents.estimators.objectives import clipped_squared_error
from agents.estimators.returns import discounted_sums, td_target
from agents.parts.trajectory import Trajectory
from agents.policies.function import Function, load_all
from gym_bandits.checks import Array
from gym_bandits.compiled import inline


class GAE(NamedTuple):
    """Generalised advantage estimation (Schulman et al., 2016)."""

    critic: Function
    gamma: float
    gae_lambda: float
    normalises: bool
    batch_size: int  # The critic takes so many observations at once.
    scratch_values: Array  # [step]: v(Sₜ), as it was during the rollout.

    def weigh(self, run: int, steps: Trajectory) -> Array:
        """Aₜ = δₜ + γ λ Aₜ₊₁, with δₜ = Rₜ₊₁ + γ v(Sₜ₊₁) − v(Sₜ)."""
        values = self.find_values(run, steps)
        errors = advantages = steps.weights  # The sums take the place of their terms.
        for t in range(len(errors)):
            target = td_target(steps.reward[t], self.gamma, self.next_value(run, steps, t), steps.terminated[t])
            errors[t] = target - values[t]
        discounted_sums(steps, errors, self.gamma * self.gae_lambda, advantages)
        for t in range(len(advantages)):
            steps.returns[t] = values[t] + advantages[t]  # The λ-return, which the critic learns.
        return advantages

    def normalisation(self, advantages: Array, minibatch: Array | range) -> tuple[float, float]:
        """What to take from a minibatch's advantages, and then to divide them by."""
        if not self.normalises or len(minibatch) == 1:
            return 0.0, 1.0
        mean, deviation = mean_and_deviation(advantages, minibatch)
        return mean, deviation + 1e-8

    def add_value_gradient(
        self, run: int, steps: Trajectory, minibatch: Array | range, weight: float, clip: float
    ) -> float:
        """Add −weight × ∇ of the critic's mean squared error, and give that error."""
        load_all(self.critic, run, steps.observation, minibatch, steps.slots)
        share = 1 / len(minibatch)
        loss = 0.0
        for t in minibatch:
            change = self.critic.output_at(run, steps.slots[t])[0] - self.scratch_values[t]
            square, slope = clipped_squared_error(change, steps.weights[t], clip)
            self.critic.slope(steps.slots[t])[0] -= share * (weight * slope)
            loss += share * square
        return loss

    def find_values(self, run: int, steps: Trajectory) -> Array:
        self.critic.moved(run)  # Anyone may have written to its parameters since the last update.
        count = len(steps.reward)
        for first in range(0, count, self.batch_size):
            batch = range(first, min(first + self.batch_size, count))
            load_all(self.critic, run, steps.observation, batch, steps.slots)
            for t in batch:
                self.scratch_values[t] = self.critic.output_at(run, steps.slots[t])[0]
            self.critic.release()
        return self.scratch_values

    def next_value(self, run: int, steps: Trajectory, t: int) -> float:
        """v(Sₜ₊₁). Within an episode it is known already."""
        if steps.terminated[t]:
            return 0.0
        if steps.truncated[t] or t + steps.copies >= len(steps.reward):
            return float(self.critic.output(run, steps.next_observation[t])[0])
        return float(self.scratch_values[t + steps.copies])


@inline
def mean_and_deviation(values: Array, chosen: Array | range) -> tuple[float, float]:
    """Of the chosen values, of which there are two or more. The variance is over n − 1."""
    mean = squares = 0.0
    for t in chosen:
        mean += values[t]
    mean /= len(chosen)
    for t in chosen:
        squares += (values[t] - mean) ** 2
    return mean, math.sqrt(squares / (len(chosen) - 1))
