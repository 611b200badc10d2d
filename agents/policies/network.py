"""A network. With no hidden layer it is a linear function."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.core.kernel_state import Stored
from agents.policies.inputs import Indices, Rows
from agents.policies.layers import Layers
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.compiled.views import aligned_zeros
from gym_bandits.envs.base import Observation


class Network(NamedTuple):
    """A `Function`. Visits gather in slots, and go backward together."""

    parameters: Array  # [run, parameter]
    layers: Layers
    inputs: Indices | Rows
    scratch_gradient: Array  # [parameter]
    scratch_slots: Array  # How many are loaded, and how many of those are computed.
    capacity: int  # The slot after these is for acting.

    @classmethod
    def fresh(
        cls,
        runs: int,
        inputs: Indices | Rows,
        sizes: Sequence[int],
        dtype: Any = np.float32,
        capacity: int = 64,
        is_relu: bool = False,
        has_bias: bool = True,
        free: int = 0,
        kind: type[Layers] = Layers,
    ) -> Network:
        """With every parameter 0. `sizes` runs from the inputs to the outputs."""
        is_one_hot = isinstance(inputs, Indices) and not inputs.features.size
        layers = kind.of(sizes, capacity + 1, dtype, is_one_hot, is_relu, has_bias, free)
        parameters, gradient = (aligned_zeros((*shape, layers.parameter_count), dtype) for shape in ([runs], []))
        return cls(parameters, layers, inputs, gradient, np.zeros(2, np.int64), capacity)

    def output(self, run: int, observation: Observation) -> Array:
        return self.inputs.output(run, observation, self.layers, self.parameters[run], self.capacity)

    def resume(self, run: int, rows: Array) -> None:
        self.moved(run)

    def visit(self, run: int, observation: Observation) -> int:
        if self.scratch_slots[0] == self.capacity:
            self.gradient(run)
        slot = self.load(run, observation)
        self.forward(run)
        return slot

    def load(self, run: int, observation: Observation) -> int:
        free = int(self.scratch_slots[0])
        slot = self.inputs.slot_for(observation, free)
        if slot == free:
            self.inputs.write(run, observation, self.layers, slot)
            self.scratch_slots[0] += 1
        return slot

    def forward(self, run: int) -> None:
        loaded = self.scratch_slots[0]
        computed = self.scratch_slots[1]
        if computed < loaded:
            self.layers.forward(self.parameters[run], computed, loaded)
            self.scratch_slots[1] = loaded

    def output_at(self, run: int, slot: int) -> Array:
        return self.layers.outputs(self.layers.units, slot)

    def slope(self, slot: int) -> Array:
        return self.layers.outputs(self.layers.slopes, slot)

    def gradient(self, run: int) -> Array:
        if self.scratch_slots[0]:
            self.layers.backward(self.parameters[run], self.scratch_gradient, self.scratch_slots[0])
            self.release()
        return self.scratch_gradient

    def release(self) -> None:
        """Free the slots."""
        self.inputs.release(self.layers, self.scratch_slots[0])
        self.scratch_slots[0] = self.scratch_slots[1] = 0

    def move(self, run: int, step_size: float) -> None:
        parameters = self.parameters[run]
        gradient = self.gradient(run)
        for index in range(len(gradient)):
            parameters[index] += step_size * gradient[index]
            gradient[index] = 0
        self.moved(run)

    def moved(self, run: int) -> None:
        self.inputs.moved(run)

    def adapt(self, run: int, observation: Observation) -> None:
        self.inputs.adapt(run, observation)

    def outputs_for(self, observations: Array) -> Array:
        outputs = np.empty((len(self.parameters), len(observations), self.layers.sizes[-1]))
        _fill_outputs(self, observations.astype(np.uint32 if observations.ndim == 1 else np.float32), outputs)
        return outputs

    def stored(self) -> Stored:
        return self.by_layer(self.parameters) | {"inputs": self.inputs}

    def by_layer(self, flat: Array) -> dict[str, Array]:
        """Views, by name, of an array that is laid out as the parameters are."""
        layers = enumerate(self.layers.split(flat))
        named = {f"{name}{layer}": view for layer, views in layers for name, view in zip(_NAMES, views, strict=True)}
        return named | self.layers.other_parameters(flat)


_NAMES = "weights", "biases"


@entry
def _fill_outputs(network: Network, observations: Array, outputs: Array) -> None:
    for run in range(len(outputs)):
        network.moved(run)
        for place in range(len(observations)):
            row = network.output(run, observations[place])
            for output in range(len(row)):
                outputs[run, place, output] = row[output]
