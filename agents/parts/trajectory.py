"""The steps that an on-policy agent has taken since its last update."""

from typing import NamedTuple

import numpy as np

from agents.core.step import Step
from agents.policies.policy import Policy
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled.views import head
from gym_bandits.envs.base import put

_COLUMNS = ("observation", "action", "reward", "next_observation", "terminated", "truncated", "time")


class Trajectory(NamedTuple):
    """One run's steps, in the order in which they were taken. Every array is [step]."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    truncated: Array
    time: Array  # The step's t, which is 0 where an episode starts.

    # Whoever learns from the steps fills these in.
    returns: Array  # Gₜ, or under GAE the λ-return.
    credit: Array  # What REINFORCE credits the action with: Gₜ, or with returns="total" G₀.
    weights: Array  # The estimator's weight on ∇ log π(Aₜ|Sₜ), before any clipping or normalising.
    log_probability: Array  # log π(Aₜ|Sₜ), as it was when the action was taken.
    slots: Array  # Where a function holds the step's outputs, once `load_all` has computed them.

    episodes: int  # How many end in it.
    copies: int  # Copies of the env take turns, so a step's successor is this many places on.
    progress: float  # The share of the training that is done.
    policy: Policy
    run: int

    def has_ended(self, t: int) -> bool:
        return bool(self.terminated[t] | self.truncated[t])

    def probabilities(self, t: int) -> Array:
        """π(·|Sₜ) until the optimiser moves it, or for Box actions the means and then the deviations.

        The row holds until the next call.
        """
        return self.policy.distribution_at(self.run, self.observation, t)


class Buffer(NamedTuple):
    """The trajectory of each run of a block, while it grows."""

    observation: Array  # [run, step]
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    truncated: Array
    time: Array
    length: Array  # [run]
    episodes: Array  # [run]
    scratch_returns: Array  # [step]: runs learn in turn, so they share this room.
    scratch_credit: Array  # The same array, unless the credit is not Gₜ.
    scratch_weights: Array
    scratch_log_probability: Array
    scratch_slots: Array

    @classmethod
    def blank(cls, step: Step, size: int) -> Buffer:
        """For so many steps like `step`."""
        runs = len(step.steps)
        examples = step._asdict() | {"time": np.zeros(1, np.uint32)}
        columns = {name: np.zeros((runs, size, *examples[name].shape[1:]), examples[name].dtype) for name in _COLUMNS}
        returns = np.zeros(size)
        return cls(
            **columns,
            length=np.zeros(runs, np.uint32),
            episodes=np.zeros(runs, np.uint32),
            scratch_returns=returns,
            scratch_credit=returns,
            scratch_weights=np.zeros(size),
            scratch_log_probability=np.zeros(size),
            scratch_slots=np.zeros(size, np.uint32),
        )

    def write(self, step: Step, run: int, row: int, time: int, truncated: bool) -> None:
        """After the last step. `advance` then makes it part of the trajectory."""
        index = self.length[run]
        put(self.observation[run], index, step.observation[row])
        put(self.action[run], index, step.action[row])
        put(self.next_observation[run], index, step.next_observation[row])
        self.reward[run, index] = step.reward[row]
        self.terminated[run, index] = step.terminated[row]
        self.truncated[run, index] = truncated
        self.time[run, index] = time

    def advance(self, run: int, has_ended: bool) -> None:
        self.length[run] += 1
        self.episodes[run] += has_ended

    def take(self, run: int, copies: int, progress: float, policy: Policy) -> Trajectory:
        """Empty the run's buffer. The trajectory holds until the next step is added."""
        length = self.length[run]
        episodes = self.episodes[run]
        self.length[run] = 0
        self.episodes[run] = 0
        return Trajectory(
            head(self.observation[run], length),
            head(self.action[run], length),
            head(self.reward[run], length),
            head(self.next_observation[run], length),
            head(self.terminated[run], length),
            head(self.truncated[run], length),
            head(self.time[run], length),
            head(self.scratch_returns, length),
            head(self.scratch_credit, length),
            head(self.scratch_weights, length),
            head(self.scratch_log_probability, length),
            head(self.scratch_slots, length),
            episodes,
            copies,
            progress,
            policy,
            run,
        )

    def stored(self) -> dict[str, Array]:
        """The first run's."""
        return {name: getattr(self, name)[0, : self.length[0]] for name in _COLUMNS}

    def take_up(self, saved: dict[str, Array], observations: int) -> None:
        """As the first run's. Compiled code trusts an observation's index, so that is checked."""
        if observations:
            checks.whole("observation", saved["observation"], 0, observations - 1)
            checks.whole("next_observation", saved["next_observation"], 0, observations - 1)
        length = checks.integer("the trajectory's length", len(saved["reward"]), 0, self.reward.shape[1] - 1)
        for name in _COLUMNS:
            column = getattr(self, name)[0, :length]
            column[:] = saved[name].reshape(column.shape)
        self.keep(length)

    def keep(self, length: int) -> None:
        """From Python, for a lone run: its trajectory is the first so many steps."""
        self.length[0] = length
        self.episodes[0] = np.count_nonzero(self.terminated[0, :length] | self.truncated[0, :length])
