"""A multi-layer perceptron whose weights NumPy and torch share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from agents.adam import Adam
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import entry


class Network:
    """tanh layers in one flat vector, followed by `extra` free parameters. The output starts at 0."""

    def __init__(self, sizes: list[int], extra: int, rng: np.random.Generator) -> None:
        self._shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]  # The last row is the bias.
        size = sum(rows * columns for rows, columns in self._shapes) + extra
        checks.fits("the network's number of weights", size)
        self.parameters = np.zeros(size, np.float32)
        self.adam = Adam.fresh(1, size)
        for layer in self.split(self.parameters)[:-2]:
            layer[:-1] = rng.normal(0, (len(layer) - 1) ** -0.5, layer[:-1].shape)

    def split(self, flat: Any) -> list[Any]:
        """Views of each layer, and then of the extra parameters."""
        parts = []
        for rows, columns in self._shapes:
            parts.append(flat[: rows * columns].reshape(rows, columns))
            flat = flat[rows * columns :]
        return [*parts, flat]

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The output, and the extra parameters."""
        return self.bound()(features)

    def bound(self) -> Callable[[Array], tuple[Array, Array]]:
        """The same as calling the network, but quicker over many calls."""
        return partial(_forward, self.split(self.parameters), tanh=np.tanh)

    def ascend(self, features: Array, objective: Callable[[Any, Any], Any], step_size: float, adam: bool) -> None:
        """One step up the gradient of `objective(output, extra)`."""
        flat = torch.from_numpy(self.parameters).requires_grad_()
        with one_thread(), torch.enable_grad():
            objective(*_forward(self.split(flat), torch.from_numpy(features), torch.tanh)).backward()
        assert flat.grad is not None
        gradient = flat.grad.numpy().astype(float)
        if adam:
            _ascend(self.adam, self.parameters, gradient, step_size)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                self.parameters += step_size * gradient


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks run fastest on one thread, and their results then do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _forward(parts: list[Any], features: Any, tanh: Callable[[Any], Any]) -> tuple[Any, Any]:
    *hidden, last, extra = parts
    for layer in hidden:
        features = tanh(features @ layer[:-1] + layer[-1])
    return features @ last[:-1] + last[-1], extra


@entry
def _ascend(adam: Adam, parameters: Array, gradient: Array, step_size: float) -> None:
    adam.ascend(0, parameters, gradient, step_size)
