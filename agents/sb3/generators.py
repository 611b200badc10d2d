"""SB3 draws from the global generators. Each agent keeps its own state of them, and swaps it in for a call."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from agents.neural.network import one_thread

_lock = threading.RLock()


class Generators:
    def __init__(self, seed: int) -> None:
        torch_state = torch.Generator().manual_seed(seed).get_state()
        self._state = random.Random(seed).getstate(), np.random.RandomState(seed).get_state(), torch_state

    @contextmanager
    def installed(self) -> Iterator[None]:
        with _lock, one_thread():
            outer = _swap(self._state)
            try:
                yield
            finally:
                self._state = _swap(outer)


def _swap(state: Any) -> Any:
    previous = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    random.setstate(state[0])
    np.random.set_state(state[1])  # noqa: NPY002
    torch.set_rng_state(state[2])
    return previous
