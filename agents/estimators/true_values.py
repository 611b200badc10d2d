"""What a sampling agent only estimates, from the env's model: a policy's visits, and the action values at them."""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled.callbacks import Callback
from gym_bandits.compiled.views import copy, fill
from gym_bandits.exact.answers import visited_values
from gym_bandits.exact.limited import Flow, Transitions
from gym_bandits.mdp import FiniteMDP

_MOST_SWEPT = 10**6  # Outcomes × time limit. Beside more work than this, a call to Python costs nothing.


class Model(Protocol):
    def fill(self, run: int, policy: Array, flow: Flow) -> None:
        """The flow's visits and action values, for a policy that is [observation, action, 1]."""


class OneStep(NamedTuple):
    """A bandit's action values are its means."""

    rewards: Array  # [run, context, arm]

    def fill(self, run: int, policy: Array, flow: Flow) -> None:
        chance = 1 / len(flow.visits)
        for context in range(len(flow.visits)):
            flow.visits[context, 0] = chance
            for arm in range(self.rewards.shape[2]):
                flow.action_values[context, arm, 0] = chance * self.rewards[run, context, arm]


class Swept(NamedTuple):
    """By a sweep back from the time limit, and one forward."""

    transitions: Transitions
    rewards: Array  # [run, state, action], or one for all runs.
    start: Array
    layers: Array  # [steps to go, state, 1]

    @classmethod
    def of(cls, mdp: FiniteMDP, gamma: float) -> Swept:
        transitions = Transitions.of(mdp, gamma)._replace(reward=mdp.mean_reward.copy())
        return cls(transitions, mdp.mean_reward[None].copy(), mdp.start, np.zeros((mdp.limit or 0, mdp.state_count, 1)))

    def fill(self, run: int, policy: Array, flow: Flow) -> None:
        copy(self.rewards[np.minimum(np.int64(run), len(self.rewards) - 1)], self.transitions.reward)
        copy(self.start, flow.present)
        fill(flow.visits, 0.0)
        fill(flow.action_values, 0.0)
        self.transitions.sweep_back(policy, self.layers, len(self.layers) - 1, 0)
        self.transitions.sweep_forward(policy, len(self.layers), flow, self.layers, 0)


class Solved(NamedTuple):
    """By `exact`, in Python: for a model that is large or has no time limit."""

    solve: Callback
    message: Array  # [3, observation × action]: the policy, and then the action values and visits that come back.

    @classmethod
    def of(cls, mdp: FiniteMDP, gamma: float) -> Solved:
        message = np.zeros((3, mdp.observation_count * mdp.action_count))
        return cls(Callback.of(partial(_solve, mdp, gamma, message)), message)

    def fill(self, run: int, policy: Array, flow: Flow) -> None:
        copy(policy, self.message[0])
        self.solve.call()
        copy(self.message[1], flow.action_values)
        copy(self.message[2][: len(policy)], flow.visits)


def is_quick_to_sweep(mdp: FiniteMDP) -> bool:
    return mdp.limit is not None and len(mdp.state) * mdp.limit <= _MOST_SWEPT


def _solve(mdp: FiniteMDP, gamma: float, message: Array) -> None:
    """Answer a message of `Solved`."""
    policy, action_values, visits = message.reshape(3, mdp.observation_count, mdp.action_count)
    action_values[:], counts = visited_values(mdp, np.maximum(policy, 1e-300), gamma)
    visits.flat[: len(counts)] = counts
