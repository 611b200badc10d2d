"""What is saved of a kernel: arrays with names such as `policy.weights0`, and nothing of how they lie in memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from agents.core import hooks
from gym_bandits.checks import Array

Stored = dict[str, Any]  # What a `stored` method gives. A part under the name "" adds no prefix.


def stored(kernel: Any, prefix: str = "") -> dict[str, Array]:
    """Views, not copies."""
    if isinstance(kernel, np.ndarray):
        return {prefix: kernel}
    return {name: view for key, part in _members(kernel) for name, view in stored(part, _joined(prefix, key)).items()}


def restore(kernel: Any, saved: dict[str, Array], observations: int, from_a_block: bool = False) -> None:
    """Into a kernel of one run, from one like it or from the first run of a block."""
    saved = dict(saved)
    _make_room(kernel, "", saved, observations)
    for name, view in stored(kernel).items():
        if name not in saved:
            raise ValueError(f"it lacks {name}, which this agent keeps")
        array = saved[name][tuple(map(slice, view.shape))] if from_a_block else saved[name]
        if array.shape != view.shape:
            raise ValueError(f"{name} has shape {array.shape}, not {view.shape}")
        view[...] = array


@contextmanager
def kept(kernel: Any) -> Iterator[None]:
    """Within this the kernel may act. Afterwards it is as it was, its random stream included."""
    copies = [(view, view.copy()) for view in stored(kernel).values() if view.flags.writeable]
    try:
        yield
    finally:
        for view, before in copies:
            view[...] = before


def parts(kernel: Any) -> Iterator[Any]:
    """The kernel, and every kernel and field within it."""
    yield kernel
    for field in kernel if isinstance(kernel, tuple) else ():
        yield from parts(field)


def bytes_for_a_run(make_block: Callable[[int], Any]) -> int:
    """What one more run adds to a block. Its runs share the rest."""
    one, two = (sum(getattr(part, "nbytes", 0) for part in parts(make_block(runs))) for runs in (1, 2))
    return max(1, two - one)


def _members(kernel: Any) -> list[tuple[str, Any]]:
    return list((kernel if isinstance(kernel, dict) else hooks.stored(kernel)).items())


def _make_room(kernel: Any, prefix: str, saved: dict[str, Array], observations: int) -> None:
    if hooks.has(kernel, hooks.restore):
        own = {name.removeprefix(f"{prefix}."): array for name, array in saved.items() if name.startswith(f"{prefix}.")}
        saved |= {f"{prefix}.{name}": array for name, array in kernel.restore(own, observations).items()}
    for key, part in _members(kernel):
        _make_room(part, _joined(prefix, key), saved, observations)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}".strip(".")
