"""What moves a function's parameters up the gradient that its visits have gathered."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.policies.function import Function
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.compiled.lanes import aligned_zeros, flattened

NAMES = {"sgd": "plain ascent", "adam": "Adam"}
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.999


class Ascent(NamedTuple):
    """θ += α ∇, as in the book."""

    def ascend(self, run: int, function: Function, step_size: float) -> None:
        function.move(run, step_size)


class Adam(NamedTuple):
    """Kingma and Ba, 2015: each parameter moves by its gradient's mean, over the root of its mean square."""

    mean: Array  # Laid out as the parameters are.
    square: Array
    bias_correction: Array  # [run, 2]: 1 − decayᵗ for each of the two, which start from 0.
    epsilon: float
    tiny: float  # Less than this counts as 0, since subnormal numbers are slow.

    @classmethod
    def fresh(cls, function: Function, epsilon: float = 1e-8) -> "Adam":
        mean, square = (aligned_zeros(function.parameters.shape, function.parameters.dtype) for _ in range(2))
        return cls(mean, square, np.zeros((len(mean), 2)), epsilon, float(np.finfo(mean.dtype).tiny) * 1e4)

    def ascend(self, run: int, function: Function, step_size: float) -> None:
        correction = self.bias_correction[run]
        correction[0] += (1 - _FIRST_DECAY) * (1 - correction[0])
        correction[1] += (1 - _SECOND_DECAY) * (1 - correction[1])
        parameters, gradient = flattened(function.parameters[run]), function.gradient(run)
        means, squares, number = flattened(self.mean[run]), flattened(self.square[run]), gradient.dtype.type
        root = math.sqrt(correction[1])
        rate, epsilon, tiny = number(step_size * root / correction[0]), number(self.epsilon * root), number(self.tiny)
        for index in range(len(gradient)):
            slope, gradient[index] = gradient[index], 0
            means[index] = mean = _flushed(_towards(means[index], slope, number(1 - _FIRST_DECAY)), tiny)
            squares[index] = square = _flushed(_towards(squares[index], slope * slope, number(1 - _SECOND_DECAY)), tiny)
            parameters[index] += rate * mean / (np.sqrt(square) + epsilon)
        function.moved(run)


def make_optimizer(name: str, function: Function) -> Any:
    return Adam.fresh(function) if name == "adam" else Ascent()


def stored_with(optimizer: Any, function: Any) -> dict[str, Any]:
    """An optimiser's state, with the names that the parameters have."""
    fields = {name: value for name, value in optimizer._asdict().items() if isinstance(value, np.ndarray)}
    if not hasattr(function, "by_layer"):
        return fields
    return {name: value if name == "bias_correction" else function.by_layer(value) for name, value in fields.items()}


@inline
def _towards(value: Any, target: Any, share: Any) -> Any:
    return value + share * (target - value)


@inline
def _flushed(value: Any, tiny: Any) -> Any:
    return value - value if abs(value) < tiny else value
