"""What the bandit agents share: one learner for each context, and no notion of what comes next."""

from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.kernel_agent import KernelAgent
from agents.core.observations import Flattened, Indexed, Reader
from gym_bandits import checks, inspection
from gym_bandits.checks import Array

MOST_BOX_CONTEXTS = 256


class BoxContexts:
    """Other people's bandits often show a Box. Each distinct value of it is a context, in order of appearance."""

    count = MOST_BOX_CONTEXTS + 1  # The last row is never trained, and answers for contexts not yet met.

    def __init__(self, rows: Flattened) -> None:
        self._rows = rows
        self.met: dict[tuple[float, ...], int] = {}

    def encode(self, observation: Any) -> int:
        key = tuple(self._rows.encode(observation).tolist())
        if key not in self.met and len(self.met) == MOST_BOX_CONTEXTS:
            raise ValueError(f"over {MOST_BOX_CONTEXTS} distinct observations are too many contexts; use reinforce")
        return self.met.setdefault(key, len(self.met))

    def encode_all(self, observation: Any) -> tuple[Array, bool]:
        rows, is_batch = self._rows.encode_all(observation)
        return np.array([self.met.get(tuple(row), MOST_BOX_CONTEXTS) for row in rows.tolist()], int), is_batch

    def blank(self, runs: int) -> Array:
        return np.zeros(runs, np.uint32)


class BanditAgent(KernelAgent):
    def get_state(self) -> dict[str, Any]:
        reader = self._observations
        return super().get_state() | ({"box_contexts": list(reader.met)} if isinstance(reader, BoxContexts) else {})

    def set_state(self, state: dict[str, Any]) -> None:
        if isinstance(self._observations, BoxContexts):
            met = state.get("box_contexts", [])[:MOST_BOX_CONTEXTS]
            self._observations.met = {key: row for row, key in enumerate(met)}
        super().set_state({name: value for name, value in state.items() if name != "box_contexts"})

    def _reader(self) -> Reader:
        space = self.observation_space
        name = type(self).__name__
        if inspection.is_multi_step(self.env):
            raise ValueError(f"{name} is for bandits, but this env has several steps; use reinforce")
        is_small_box = isinstance(space, gym.spaces.Box) and (space.is_bounded() or space.low.size == 1)
        reader = BoxContexts(Flattened(space, name)) if is_small_box else Indexed(space, name)
        checks.fits("the table's size, observations × actions,", reader.count, self.action_count)
        return reader
