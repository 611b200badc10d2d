"""What moves a function's parameters up the gradient that its visits have gathered."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from agents.core import hooks
from agents.core.kernel_state import Stored
from agents.policies.function import Function
from agents.policies.network import Network
from agents.policies.table import Table
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline
from gym_bandits.compiled.arithmetic import exp, reorderable_add
from gym_bandits.compiled.lanes import multiply_add
from gym_bandits.compiled.views import aligned_zeros, fill, flattened

NAMES = {"sgd": "plain ascent", "adam": "Adam", "lazy_adam": "lazy Adam", "rms_prop": "RMSprop"}
_FIRST_DECAY = 0.9
_SECOND_DECAY = 0.999
_RMS_DECAY = 0.99
_EPSILON = 1e-8


class Optimizer(Protocol):
    def ascend(self, run: int, function: Any, step_size: float) -> None:
        """Take one step, and end the function's visits."""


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
    def fresh(cls, function: Function, epsilon: float = _EPSILON) -> Adam:
        mean, square = (aligned_zeros(function.parameters.shape, function.parameters.dtype) for _ in range(2))
        return cls(mean, square, np.zeros((len(mean), 2)), epsilon, _tiny(mean))

    def ascend(self, run: int, function: Function, step_size: float) -> None:
        correction = self.bias_correction[run]
        correction[0] += (1 - _FIRST_DECAY) * (1 - correction[0])
        correction[1] += (1 - _SECOND_DECAY) * (1 - correction[1])
        parameters = flattened(function.parameters[run])
        gradient = function.gradient(run)
        means = flattened(self.mean[run])
        squares = flattened(self.square[run])
        number = gradient.dtype.type
        root = math.sqrt(correction[1])
        rate = number(step_size * root / correction[0])
        epsilon = number(self.epsilon * root)
        tiny = number(self.tiny)
        for index in range(len(gradient)):
            slope = gradient[index]
            gradient[index] = 0
            means[index] = mean = _flushed(_towards(means[index], slope, number(1 - _FIRST_DECAY)), tiny)
            squares[index] = square = _flushed(_towards(squares[index], slope * slope, number(1 - _SECOND_DECAY)), tiny)
            parameters[index] += rate * mean / (np.sqrt(square) + epsilon)
        function.moved(run)

    def steps(self) -> int:
        """Of the first run, as far as they still matter."""
        return round(math.log(max(1 - self.bias_correction[0, 1], 1e-16)) / math.log(_SECOND_DECAY))

    def set_steps(self, steps: int) -> None:
        self.bias_correction[0] = 1 - _FIRST_DECAY**steps, 1 - _SECOND_DECAY**steps


class LazyAdam(NamedTuple):
    """Adam with β₁ = 0, for a table. A row that was not visited then stays where it is, and so costs nothing.

    Such a row takes at once about the step that momentum would have spread over the next few dozen updates.
    """

    square: Array  # [run, observation, output]: as of the row's last visit.
    visited_at: Array  # [run, observation]: the update at which that was.
    updates: Array  # [run]

    @classmethod
    def fresh(cls, table: Function) -> LazyAdam:
        shape = table.parameters.shape
        return cls(np.zeros(shape), np.zeros(shape[:2]), np.zeros(shape[0]))

    def ascend(self, run: int, table: Table, step_size: float) -> None:
        self.updates[run] = now = self.updates[run] + 1
        root = math.sqrt(1 - _second_decay_over(now))
        for observation in table.visited():
            squares = self.square[run, observation]
            slopes = table.slope(observation)
            decay, self.visited_at[run, observation] = _second_decay_over(now - self.visited_at[run, observation]), now
            for output in range(len(slopes)):
                slope, slopes[output] = slopes[output], 0.0
                squares[output] = square = decay * squares[output] + (1 - _SECOND_DECAY) * slope * slope
                change = step_size * root * slope / (math.sqrt(square) + _EPSILON * root)
                table.parameters[run, observation, output] += change
        table.moved(run)


class RMSprop(NamedTuple):
    """As torch has it: each parameter moves by its gradient, over the root of a mean square that starts from 0."""

    square: Array
    epsilon: float
    tiny: float

    @classmethod
    def fresh(cls, function: Function, epsilon: float) -> RMSprop:
        square = aligned_zeros(function.parameters.shape, function.parameters.dtype)
        return cls(square, epsilon, _tiny(square))

    def ascend(self, run: int, function: Function, step_size: float) -> None:
        parameters = flattened(function.parameters[run])
        gradient = function.gradient(run)
        squares = flattened(self.square[run])
        number = gradient.dtype.type
        rate = number(step_size)
        epsilon = number(self.epsilon)
        tiny = number(self.tiny)
        for index in range(len(gradient)):
            slope = gradient[index]
            gradient[index] = 0
            squares[index] = square = _flushed(_towards(squares[index], slope * slope, number(1 - _RMS_DECAY)), tiny)
            parameters[index] += rate * slope / (np.sqrt(square) + epsilon)
        function.moved(run)

    def steps(self) -> int:
        return 0

    def set_steps(self, steps: int) -> None:
        """It does not depend on them."""


@inline
def squared_norm(gradient: Array) -> float:
    squares = gradient.dtype.type(0)
    for index in range(len(gradient)):
        squares = reorderable_add(squares, gradient[index] * gradient[index])
    return float(squares)


@inline
def clip(gradient: Array, squared_norm: float, most: float) -> None:
    """Shorten a gradient, or a part of one, so that the whole has a norm of at most `most`."""
    scale = gradient.dtype.type(most / (math.sqrt(squared_norm) + 1e-6))
    if scale < 1:
        for index in range(len(gradient)):
            gradient[index] *= scale


@inline
def discard(run: int, function: Function) -> None:
    """End its visits without a step."""
    fill(function.gradient(run), 0.0)
    function.release()


def make_optimizer(name: str, function: Function) -> Optimizer:
    if name == "sgd":
        return Ascent()
    return Adam.fresh(function) if name == "adam" else LazyAdam.fresh(function)


def stored_with(optimizer: Any, function: Function) -> Stored:
    """An optimiser's state. An array that is laid out as a network's parameters are gets their names."""
    fields = hooks.stored(optimizer)
    if not isinstance(function, Network):
        return fields
    shape = function.parameters.shape
    like_parameters = {name for name, value in fields.items() if getattr(value, "shape", ()) == shape}
    return fields | {name: function.by_layer(fields[name]) for name in like_parameters}


def _tiny(like: Array) -> float:
    return float(np.finfo(like.dtype).tiny) * 1e4


@inline
def _second_decay_over(updates: float) -> float:
    return float(exp(updates * math.log(_SECOND_DECAY)))


@inline
def _towards(value: Numbers, target: Numbers, share: Numbers) -> Numbers:
    return multiply_add(share, target - value, value)


@inline
def _flushed(value: Numbers, tiny: Numbers) -> Numbers:
    return value - value if abs(value) < tiny else value
