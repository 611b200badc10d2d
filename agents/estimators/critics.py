"""Estimates of what a state is worth, each of which can be corrected by one error at a time."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from agents.core.kernel_state import Stored
from agents.parts.optimizers import Adam, stored_with
from agents.policies.agent import PolicyAgent
from agents.policies.network import Network
from gym_bandits.checks import Array
from gym_bandits.envs.base import Observation
from gym_bandits.streams import Streams


class Critic(Protocol):
    def value(self, run: int, observation: Observation) -> float: ...

    def correct(self, run: int, observation: Observation, error: float) -> None:
        """w += αʷ δ ∇v(S)."""


class TableCritic(NamedTuple):
    values: Array  # [run, observation]
    step_size: float

    def value(self, run: int, observation: int) -> float:
        return float(self.values[run, observation])

    def correct(self, run: int, observation: int, error: float) -> None:
        self.values[run, observation] += self.step_size * error


class LinearCritic(NamedTuple):
    """Where the features' squared length is over 1, the step is divided by it. So v never overshoots its target."""

    function: Network
    step_size: float

    def value(self, run: int, observation: Observation) -> float:
        return float(self.function.output(run, observation)[0])

    def correct(self, run: int, observation: Observation, error: float) -> None:
        layers = self.function.layers
        slot = self.function.visit(run, observation)
        squared_length = 1.0 * layers.has_bias
        for feature in layers.level(layers.units, 0, slot, slot + 1)[0]:
            squared_length += feature * feature
        self.function.slope(slot)[0] += error / max(1.0, squared_length)
        self.function.move(run, self.step_size)

    def stored(self) -> Stored:
        return {"": self.function}


class NetworkCritic(NamedTuple):
    function: Network
    optimizer: Adam
    step_size: float

    def value(self, run: int, observation: Observation) -> float:
        return float(self.function.output(run, observation)[0])

    def correct(self, run: int, observation: Observation, error: float) -> None:
        self.function.slope(self.function.visit(run, observation))[0] += error
        self.optimizer.ascend(run, self.function, self.step_size)
        self.function.adapt(run, observation)

    def stored(self) -> Stored:
        return {"": self.function, "optimizer": stored_with(self.optimizer, self.function)}


def values_of(agent: PolicyAgent, critic: Any) -> Array:
    """A lone agent's v, as [observation]. Only a table's can be written to."""
    if isinstance(critic, TableCritic):
        return np.asarray(critic.values[0])
    if not agent._observations.count:
        raise AttributeError(f"values has a row for each observation, and {agent.observation_space} is not Discrete")
    values: Array = critic.function.outputs_for(np.arange(agent.observation_count))[0, :, 0]
    values.flags.writeable = False
    return values


def make_critic(agent: PolicyAgent, random: Streams, step_size: float) -> Any:
    """One of the same kind as the agent's policy."""
    if agent.policy == "table":
        return TableCritic(np.zeros((random.runs, agent.observation_count)), step_size)
    function = agent.make_function(random, np.zeros((1, 1)))
    if agent.policy == "linear":
        return LinearCritic(function, step_size)
    return NetworkCritic(function, Adam.fresh(function), step_size)
