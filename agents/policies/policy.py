"""A function and a head together."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.policies.function import Function, look_at_copies, output_for
from agents.policies.heads import Head
from gym_bandits.checks import Array
from gym_bandits.compiled import entry, inline
from gym_bandits.envs.base import Observation
from gym_bandits.exact.answers import softmax
from gym_bandits.streams import Streams

_MOST_KNOWN = 512  # A power of two. More observations share rows, which then stay in the processor's cache.


class Played(Protocol):
    """A `Step` or a `Trajectory`."""

    @property
    def observation(self) -> Array: ...

    @property
    def action(self) -> Array: ...


class Choice(NamedTuple):
    """An action A that was taken, and π(·|S) as it is now. What is added here goes into the optimiser's next step."""

    head: Any
    distribution: Array
    action: Any
    slope: Array  # ∂ objective / ∂ outputs.

    def log_probability(self) -> float:
        return float(self.head.log_probability(self.distribution, self.action))

    def entropy(self) -> float:
        """For the heads that have it in closed form, as all of SB3's do."""
        return float(self.head.entropy(self.distribution))

    def add_score(self, weight: float) -> None:
        """Add weight × ∇ log π(A|S)."""
        self.head.add_score(self.distribution, self.action, weight, self.slope)

    def add_entropy_slope(self, weight: float) -> None:
        """Add weight × ∇ entropy(π(·|S))."""
        if weight != 0:
            self.head.add_entropy_slope(self.distribution, weight, self.slope)


class Policy(NamedTuple):
    function: Function
    head: Head
    # [run, row, 2, output]: outputs, and their distribution. That is used again only for the very same outputs, so
    # it is right whoever has moved the parameters.
    scratch_known: Array

    @classmethod
    def of(cls, function: Function, head: Head, rows: int) -> Self:
        """`rows` is the number of observations, or 1 where they are not indices."""
        return cls(function, head, np.full((len(function.parameters), min(rows, _MOST_KNOWN), 2, head.outputs), np.nan))

    def resume(self, runs: range) -> None:
        self.function.resume(runs.start, self.scratch_known)
        for run in runs:
            self.function.moved(run)

    def act(self, step: Step, run: int, random: Streams) -> None:
        """Draw A ~ π(·|S) into `step.action`, for each of the run's copies."""
        look_at_copies(self.function, step, run)
        for row in step.rows(run):
            outputs = output_for(self.function, step, run, row)
            distribution = self.distribution(run, row_of(step.observation, row), outputs)
            self.head.sample(distribution, random, run, step.action, row)

    def act_likeliest(self, step: Step, runs: range) -> None:
        for run in runs:
            self.head.take_likeliest(self.function.output(run, step.observation[run]), step.action, run)

    def add_score(self, run: int, steps: Played, t: int, weight: float, entropy_weight: float = 0.0) -> None:
        """Add weight × ∇ log π(Aₜ|Sₜ) + entropy_weight × ∇ entropy(π(·|Sₜ)), for the optimiser's next step."""
        if weight != 0 or entropy_weight != 0:
            choice = self.choice(run, steps, t, self.function.visit(run, steps.observation[t]))
            choice.add_score(weight)
            choice.add_entropy_slope(entropy_weight)

    def choice(self, run: int, steps: Played, t: int, slot: int) -> Choice:
        """For a step whose outputs the function holds in this slot."""
        distribution = self.distribution(run, row_of(steps.observation, t), self.function.output_at(run, slot))
        return Choice(self.head, distribution, steps.action[t], self.function.slope(slot))

    def log_probability(self, run: int, steps: Played, t: int) -> float:
        return float(self.head.log_probability(self.distribution_at(run, steps.observation, t), steps.action[t]))

    def distribution_at(self, run: int, observations: Array, t: int) -> Array:
        return self.distribution(run, row_of(observations, t), self.function.output(run, observations[t]))

    def adapt(self, run: int, steps: Played) -> None:
        """After an update: let a network rescale its inputs by these observations."""
        for t in range(len(steps.observation)):
            self.function.adapt(run, steps.observation[t])
        self.function.moved(run)

    def distribution(self, run: int, row: int, outputs: Array) -> Array:
        row &= _MOST_KNOWN - 1
        known = self.scratch_known[run, row, 0]
        distribution = self.scratch_known[run, row, 1]
        has_changed = False
        for output in range(len(outputs)):
            has_changed |= known[output] != outputs[output]
        if has_changed:
            for output in range(len(outputs)):
                known[output] = outputs[output]
            self.head.distribution(known, distribution)
        return distribution  # type: ignore[no-any-return]

    def probabilities(self, observations: Array) -> Array:
        """From Python, for Discrete actions: [run, observation, action]."""
        return softmax(self.function.outputs_for(observations))

    def stored(self) -> Stored:
        return {"": self.function}


class StepPolicy(Policy):
    """For a rule that moves the policy at every step. Its kernel's `look` calls this one's, which serves that step."""

    def look(self, step: Step, run: int) -> None:
        self.head.distribution(self.function.output(run, step.observation[run]), self.scratch_known[run, 0, 1])

    def act(self, step: Step, run: int, random: Streams) -> None:
        self.head.sample(self.scratch_known[run, 0, 1], random, run, step.action, run)

    def distribution(self, run: int, row: int, outputs: Array) -> Array:
        return self.scratch_known[run, 0, 1]  # type: ignore[no-any-return]


class FirstPolicy(NamedTuple):
    """The policy that every run starts from."""

    head: Head
    distributions: Array  # [observation, output], or one row for all.

    @classmethod
    def of(cls, head: Head, outputs: Array) -> Self:
        distributions = np.empty(outputs.shape)
        _fill_distributions(head, outputs, distributions)
        return cls(head, distributions)

    def log_probability(self, steps: Played, t: int) -> float:
        row = min(row_of(steps.observation, t), len(self.distributions) - 1)
        return float(self.head.log_probability(self.distributions[row], steps.action[t]))


@inline
def row_of(observations: Array, place: int) -> Observation:
    if observations.ndim == 1:
        return observations[place]
    return 0


@entry
def draw_actions(head: Head, outputs: Array, distribution: Array, random: Streams, actions: Array) -> None:
    for place in range(len(outputs)):
        head.distribution(outputs[place], distribution)
        head.sample(distribution, random, 0, actions, place)


@entry
def take_likeliest(head: Head, outputs: Array, actions: Array) -> None:
    for place in range(len(outputs)):
        head.take_likeliest(outputs[place], actions, place)


@entry
def _fill_distributions(head: Head, outputs: Array, distributions: Array) -> None:
    for row in range(len(outputs)):
        head.distribution(outputs[row], distributions[row])
