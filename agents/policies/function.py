"""What a table, a linear function and a network have in common."""

from typing import Protocol

from agents.core.step import Step
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.envs.base import Observation


class Function(Protocol):
    """From an observation to a row of outputs, with parameters for each run.

    To learn, `visit` each observation and add to its `slope`. Then an optimiser moves the parameters, which ends the
    visits. Runs take turns at that, so they share the room for it.
    """

    @property
    def parameters(self) -> Array: ...

    def resume(self, run: int, rows: Array) -> None:
        """Start work after Python has had a turn. The caller's own `rows` are as long as the outputs."""

    def output(self, run: int, observation: Observation) -> Array:
        """For acting. The row holds until the next call."""

    def visit(self, run: int, observation: Observation) -> int:
        """A slot for the observation, good until the next visit. Equal observations may share one."""

    def load(self, run: int, observation: Observation) -> int:
        """As `visit`, for up to `capacity` observations whose outputs one `forward` then computes together."""

    def forward(self, run: int) -> None: ...

    def output_at(self, run: int, slot: int) -> Array: ...

    def slope(self, slot: int) -> Array:
        """∂ objective / ∂ outputs, to add to."""

    def gradient(self, run: int) -> Array:
        """∂ objective / ∂ parameters, flat. Whoever uses it sets it back to 0, and then calls `moved`."""

    def release(self) -> None:
        """End visits that have added no slope."""

    def move(self, run: int, step_size: float) -> None:
        """θ += α ∇, at a cost that follows the visits."""

    def moved(self, run: int) -> None:
        """Drop whatever was computed from the parameters as they were."""

    def adapt(self, run: int, observation: Observation) -> None:
        """Take note of an observation's size, if inputs are scaled."""

    def outputs_for(self, observations: Array) -> Array:
        """From Python: [run, observation, output]."""


@inline
def load_all(function: Function, run: int, observations: Array, chosen: Array | range, slots: Array) -> None:
    """Compute the outputs for the chosen observations together. Each one's slot goes into its place in `slots`."""
    for place in chosen:
        slots[place] = function.load(run, observations[place])
    function.forward(run)


@inline
def look_at_copies(function: Function, step: Step, run: int) -> None:
    """Comes before `output_for`. A network then acts for all of a run's copies in one product."""
    if _acts_in_one_product(step):
        for row in step.rows(run):
            function.load(run, step.observation[row])
        function.forward(run)
        function.release()


@inline
def output_for(function: Function, step: Step, run: int, row: int) -> Array:
    if _acts_in_one_product(step):
        return function.output_at(run, int(row) - int(step.rows(run).start))
    return function.output(run, step.observation[row])


@inline
def _acts_in_one_product(step: Step) -> bool:
    """The outputs for an index are kept from one step to the next, which is quicker still."""
    return step.copies() > 1 and step.observation.ndim > 1
