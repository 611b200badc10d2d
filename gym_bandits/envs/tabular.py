"""Stepping through a `FiniteMDP`."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import entry, inline
from gym_bandits.envs import rendering
from gym_bandits.envs.base import KernelEnv
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Streams

# One record an outcome, so that a step reads one cache line.
_OUTCOME = np.dtype(
    [("below", "f8"), ("reward", "f8"), ("reward_std", "f8"), ("state", "u4"), ("observation", "u4"), ("ends", "?")],
    align=True,
)


class TabularKernel(NamedTuple):
    outcomes: Array  # `below` is the total probability of the pair's earlier outcomes.
    offsets: Array  # Where each (state, action) pair's outcomes begin. The starts follow as one more pair.
    actions: int
    state: Array  # [run]
    random: Streams

    def reset(self, run: int) -> int:
        return int(self.move(run, len(self.offsets) - 2)["observation"])

    def step(self, run: int, action: int) -> tuple[int, float, bool, float]:
        outcome = self.move(run, self.state[run] * self.actions + action)
        reward = outcome["reward"]
        if outcome["reward_std"] > 0:
            reward += outcome["reward_std"] * self.random.normal(run)
        return int(outcome["observation"]), reward, outcome["ends"], 0.0

    def move(self, run: int, pair: int) -> Any:
        first = int(self.offsets[np.uint32(pair)])
        last = int(self.offsets[np.uint32(pair + 1)])
        outcome = self.outcomes[np.uint32(_find(self.outcomes, first, last, self.random.uniform(run)))]
        self.state[run] = outcome["state"]
        return outcome


@inline
def _find(outcomes: Array, first: int, last: int, uniform: float) -> int:
    """The outcome in whose share `uniform` falls. Among a few, counting beats bisection's mispredicted branches."""
    while last - first > 8:
        middle = (first + last) // 2
        first, last = (middle, last) if outcomes[middle]["below"] <= uniform else (first, middle)
    passed = 0
    for index in range(np.uint64(first + 1), np.uint64(last)):
        passed += outcomes[index]["below"] <= uniform
    return first + passed


class TabularEnv(KernelEnv):
    """Plays a `FiniteMDP`."""

    def __init__(self, mdp: FiniteMDP) -> None:
        super().__init__(mdp.observation_count, mdp.action_count)
        self._mdp = mdp

    @property
    def mdp(self) -> FiniteMDP:
        return self._mdp

    def make_kernel(self, random: Streams) -> TabularKernel:
        return TabularKernel(*self._table, self.action_count, np.zeros(random.runs, np.int64), random)

    def draw(self, kernel: TabularKernel, run: int, mode: str) -> Any:
        picture = self.mdp.picture
        states = self.mdp.state_count
        is_past_the_states = kernel is self.kernel and self._has_ended and len("".join(picture or ())) > states
        return rendering.grid(picture, states, states if is_past_the_states else kernel.state[run], mode)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        mdp = self.mdp
        starts = np.flatnonzero(self.mdp.start)
        outcomes = np.zeros(len(mdp.state) + len(starts), _OUTCOME)
        steps = outcomes[: len(mdp.state)]
        steps["reward"], steps["reward_std"], steps["ends"] = mdp.reward, mdp.reward_std, mdp.terminated
        outcomes["state"] = np.r_[mdp.next_state, starts]
        outcomes["observation"] = mdp.observations[outcomes["state"]]
        offsets = np.append(mdp.offsets, len(outcomes))
        _accumulate(outcomes, offsets, np.r_[mdp.probability, mdp.start[starts]])
        return outcomes, offsets


@entry
def _accumulate(outcomes: Array, offsets: Array, probability: Array) -> None:
    for pair in range(len(offsets) - 1):
        for index in range(offsets[pair] + 1, offsets[pair + 1]):
            outcomes[index]["below"] = outcomes[index - 1]["below"] + probability[index - 1]
