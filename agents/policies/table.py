"""A row of parameters for each observation. They are its outputs."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import assume
from gym_bandits.compiled.views import flattened, head


class Table(NamedTuple):
    """A `Function`, in which an observation is its own slot."""

    parameters: Array  # [run, observation, output]
    scratch_gradient: Array  # [observation, output]
    scratch_is_visited: Array  # [observation]
    scratch_visited: Array  # Those that have been.
    scratch_count: Array  # [1]: how many.
    width: tuple[int, ...]  # As long as a short row, so that its length is known when compiling. Otherwise empty.

    @classmethod
    def fresh(cls, runs: int, first: Array) -> Table:
        is_visited = np.zeros(len(first), np.uint8)
        visited = np.zeros(len(first) + 1, np.uint32)
        width = (0,) * first.shape[1] if first.shape[1] <= 10 else ()
        parameters = np.broadcast_to(first, (runs, *first.shape)).copy()
        return cls(parameters, np.zeros(first.shape), is_visited, visited, np.zeros(1, np.uint32), width)

    def resume(self, run: int, rows: Array) -> None:
        """Loops over a row of known length are written out, which saves a third of a step's time."""
        if len(self.width):
            assume(self.parameters.shape[2] == len(self.width))
            assume(self.scratch_gradient.shape[1] == len(self.width))
            assume(rows.shape[-1] == len(self.width))

    def output(self, run: int, observation: int) -> Array:
        return self.parameters[run, observation]  # type: ignore[no-any-return]

    def visit(self, run: int, observation: int) -> int:
        count = self.scratch_count[0]
        self.scratch_visited[count] = observation
        self.scratch_count[0] = count + 1 - self.scratch_is_visited[observation]
        self.scratch_is_visited[observation] = 1
        return observation

    def visited(self) -> Array:
        return head(self.scratch_visited, self.scratch_count[0])

    def load(self, run: int, observation: int) -> int:
        return self.visit(run, observation)

    def forward(self, run: int) -> None:
        pass

    def output_at(self, run: int, slot: int) -> Array:
        return self.output(run, slot)

    def slope(self, slot: int) -> Array:
        return self.scratch_gradient[slot]  # type: ignore[no-any-return]

    def gradient(self, run: int) -> Array:
        return flattened(self.scratch_gradient)

    def move(self, run: int, step_size: float) -> None:
        for observation in self.visited():
            for output in range(self.parameters.shape[2]):
                self.parameters[run, observation, output] += step_size * self.scratch_gradient[observation, output]
                self.scratch_gradient[observation, output] = 0.0
        self.moved(run)

    def moved(self, run: int) -> None:
        self.release()

    def release(self) -> None:
        for observation in self.visited():
            self.scratch_is_visited[observation] = 0
        self.scratch_count[0] = 0

    def adapt(self, run: int, observation: int) -> None:
        pass

    def outputs_for(self, observations: Array) -> Array:
        return self.parameters[:, observations]
