"""A multi-layer perceptron, forward and backward. Level 0 is the input, and layer i leads from level i to i + 1."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from agents.policies.products import add_dots, add_product, tanh
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import outlined
from gym_bandits.compiled.lanes import LANES
from gym_bandits.compiled.views import aligned_zeros, fill, flattened, matrix

_MOST_UNITS = 2 * 10**8


class Layers(NamedTuple):
    """The shape of a network, and room for the units of a batch. Its parameters are one flat array.

    Weights lie as [input, output]. Those of the last layer, which is narrow, lie as [output, input].
    """

    sizes: Array  # [level]
    starts: Array  # [level, 3]: where a layer's weights and biases are in the parameters, and the level in `units`.
    units: Array  # For each level, [slot, unit].
    slopes: Array  # ∂ objective / ∂ units.
    indices: Array  # [slot]: which input is 1, where the input is one-hot. Level 0 is then left out.
    panel: Array  # Room for `add_product`.
    is_one_hot: bool
    is_relu: bool  # Otherwise tanh.
    has_bias: bool  # Without one, the biases are offsets that are never learned.
    free: int  # The last outputs have only a bias, as a Gaussian's log deviations do.

    @classmethod
    def of(
        cls, sizes: Sequence[int], slots: int, dtype: Any, is_one_hot: bool, is_relu: bool, has_bias: bool, free: int
    ) -> Layers:
        connected = [*sizes[:-1], sizes[-1] - free]
        counts = [
            [inputs * outputs, biases] for (inputs, outputs), biases in zip(pairwise(connected), sizes[1:], strict=True)
        ]
        checks.fits("the network's number of weights", sum(map(sum, counts)))
        parameters = _starts([*np.ravel(counts), 0]).reshape(-1, 2)
        widths = [0 if is_one_hot else sizes[0], *sizes[1:]]
        checks.fits("the network's batch size × its units", slots, sum(widths), most=_MOST_UNITS)
        units = _starts([slots * width for width in widths])
        panel = aligned_zeros((max(slots, *widths), LANES), dtype)
        room = (aligned_zeros((units[-1],), dtype) for _ in range(2))
        starts = np.c_[parameters, units[:-1]]
        indices = np.zeros(slots, np.int64)
        return cls(np.array(sizes), starts, next(room), next(room), indices, panel, is_one_hot, is_relu, has_bias, free)

    @property
    def parameter_count(self) -> int:
        return int(self.starts[-1, 0])

    def split(self, flat: Array) -> list[tuple[Array, Array]]:
        """From Python: views of each layer's weights, as [..., input, output], and of its biases."""
        views = []
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            connected = self.connected(layer)
            (weights, biases) = self.starts[layer, :2]
            shape = (connected, inputs) if self.is_narrow(layer) else (inputs, connected)
            block = flat[..., weights : weights + inputs * connected].reshape(*flat.shape[:-1], *shape)
            views.append(
                (block.swapaxes(-1, -2) if self.is_narrow(layer) else block, flat[..., biases : biases + outputs])
            )
        return views

    @outlined
    def forward(self, parameters: Array, first: int, stop: int) -> None:
        """Compute every level of these slots from their inputs."""
        for layer in range(len(self.sizes) - 1):
            weights = self.weights(parameters, layer)
            biases = self.biases(parameters, layer)
            inputs = self.level(self.units, layer, first, stop)
            outputs = self.level(self.units, layer + 1, first, stop)
            for slot in range(len(outputs)):
                for unit in range(len(biases)):
                    outputs[slot, unit] = biases[unit]
            if layer == 0 and self.is_one_hot:
                for slot in range(len(outputs)):
                    row = weights[self.indices[first + slot]]
                    for unit in range(len(row)):
                        outputs[slot, unit] += row[unit]
            elif self.is_narrow(layer):
                add_dots(outputs, inputs, weights)
            else:
                add_product(outputs, inputs, weights, self.panel)
            if layer < len(self.sizes) - 2:
                self.activate(flattened(outputs))
        self.after_forward(parameters, first, stop)

    @outlined
    def backward(self, parameters: Array, gradient: Array, slots: int) -> None:
        """From the last level's slopes, add to the parameters' gradient. All slopes go back to 0."""
        self.before_backward(parameters, gradient, slots)
        for layer in range(len(self.sizes) - 2, -1, -1):
            weights = self.weights(parameters, layer)
            weight_gradient = self.weights(gradient, layer)
            inputs = self.level(self.units, layer, 0, slots)
            slopes = self.level(self.slopes, layer + 1, 0, slots)
            bias_gradient = self.biases(gradient, layer)
            for slot in range(slots):
                for unit in range(0 if self.has_bias else self.connected(layer), len(bias_gradient)):
                    bias_gradient[np.uint64(unit)] += slopes[slot, np.uint64(unit)]
            if layer == 0 and self.is_one_hot:
                for slot in range(slots):
                    row = weight_gradient[self.indices[slot]]
                    for unit in range(len(row)):
                        row[unit] += slopes[slot, unit]
            else:
                one, other = (slopes, inputs) if self.is_narrow(layer) else (inputs, slopes)
                add_product(weight_gradient, one.T, other, self.panel)
            if layer > 0:
                earlier = self.level(self.slopes, layer, 0, slots)
                if self.is_narrow(layer):
                    add_product(earlier, slopes, weights, self.panel)
                elif slots >= LANES:  # Enough to repay transposing the weights.
                    add_product(earlier, slopes, weights.T, self.panel)
                else:
                    add_dots(earlier, slopes, weights)
                self.chain(flattened(earlier), flattened(inputs))
            fill(slopes, 0.0)

    def after_forward(self, parameters: Array, first: int, stop: int) -> None:
        """This and the next two are for a subclass that computes the free outputs from parameters of its own."""

    def before_backward(self, parameters: Array, gradient: Array, slots: int) -> None:
        pass

    def other_parameters(self, flat: Array) -> dict[str, Array]:
        return {}

    def activate(self, units: Array) -> None:
        if self.is_relu:
            for unit in range(len(units)):
                units[unit] = units[unit] * (units[unit] > 0)
        else:
            for unit in range(len(units)):
                units[unit] = tanh(units[unit])

    def chain(self, slopes: Array, units: Array) -> None:
        """Multiply by the activation's derivative."""
        if self.is_relu:
            for unit in range(len(units)):
                slopes[unit] *= units[unit] > 0
        else:
            for unit in range(len(units)):
                slopes[unit] *= np.float32(1) - units[unit] * units[unit]

    def level(self, room: Array, level: int, first: int, stop: int) -> Array:
        size = 0 if level == 0 and self.is_one_hot else self.sizes[level]
        return matrix(room, self.starts[level, 2] + first * size, stop - first, size)

    def outputs(self, room: Array, slot: int) -> Array:
        return self.level(room, len(self.sizes) - 1, slot, slot + 1)[0]  # type: ignore[no-any-return]

    def weights(self, flat: Array, layer: int) -> Array:
        inputs = self.sizes[layer]
        outputs = self.connected(layer)
        rows, columns = (outputs, inputs) if self.is_narrow(layer) else (inputs, outputs)
        return matrix(flat, self.starts[layer, 0], rows, columns)

    def biases(self, flat: Array, layer: int) -> Array:
        return matrix(flat, self.starts[layer, 1], 1, self.sizes[layer + 1])[0]  # type: ignore[no-any-return]

    def connected(self, layer: int) -> int:
        return int(self.sizes[layer + 1] - (self.free if layer == len(self.sizes) - 2 else 0))

    def is_narrow(self, layer: int) -> bool:
        return layer == len(self.sizes) - 2 and not (layer == 0 and self.is_one_hot)


def _starts(counts: Sequence[int]) -> Array:
    """Of stretches that lie end to end, each on a cache line; and the end of the last."""
    return np.append(0, np.cumsum(-(-np.array(counts, np.int64) // LANES) * LANES))
