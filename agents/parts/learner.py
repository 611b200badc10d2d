"""The kernel of REINFORCE, GRPO, A2C and PPO. It acts, stores the steps, and hands each full trajectory to a rule."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.parts.schedules import Horizon
from agents.parts.trajectory import Buffer, Trajectory
from agents.policies.policy import Policy
from gym_bandits.checks import Array
from gym_bandits.streams import Streams


class Rule(Protocol):
    """An algorithm's equation, with the parts that it has picked."""

    @property
    def policy(self) -> Policy: ...

    def learn(self, run: int, steps: Trajectory, /) -> None: ...


class Collector(Protocol):
    """It decides when a trajectory is full."""

    @property
    def buffer(self) -> Buffer: ...

    def add(self, step: Step, runs: range) -> Array:
        """Store a step of each run. Gives the runs whose trajectory is now full."""

    def abandon_episode(self) -> None: ...


class Learner(NamedTuple):
    rule: Rule
    collector: Collector
    horizon: Horizon
    updates: Array  # [run]
    idle_updates: int  # The first so many leave the policy as it is.
    random: Streams

    @classmethod
    def of(cls, rule: Rule, collector: Collector, random: Streams, idle_updates: int = 0) -> Self:
        return cls(rule, collector, Horizon.unknown(), np.zeros(random.runs, np.int64), idle_updates, random)

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.rule.policy.act(step, run, self.random)

    def act_likeliest(self, step: Step, runs: range) -> None:
        self.rule.policy.act_likeliest(step, runs)

    def update(self, step: Step, runs: range) -> None:
        for run in self.collector.add(step, runs):
            progress = self.horizon.share_done(step, run)
            steps = self.collector.buffer.take(run, step.copies(), progress, self.rule.policy)
            self.rule.learn(run, steps)
            self.rule.policy.adapt(run, steps)
            self.updates[run] += 1

    def resume(self, runs: range) -> None:
        self.rule.policy.resume(runs)

    @property
    def policy(self) -> Policy:
        return self.rule.policy

    def probabilities(self, observations: Array) -> Array:
        return self.policy.probabilities(observations)

    def has_updated(self) -> Array:
        return self.updates > self.idle_updates

    def update_counts(self) -> Array:
        return self.updates

    def abandon_episode(self) -> None:
        self.collector.abandon_episode()

    def stored(self) -> Stored:
        counts = {"horizon": self.horizon, "updates": self.updates, "random": self.random}
        return {"": self.rule, "trajectory": self.collector} | counts
