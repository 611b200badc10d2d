"""Envs, SB3 and users' agents draw from global generators. Each run keeps a state of those, and swaps it in."""

import functools
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gym_bandits import inspection
from gym_bandits.inspection import Env

State = dict[str, Any]  # Plain data, so that it can be saved.

_lock = threading.RLock()


def seeded(*seeds: int) -> State:
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    python = np.array(random.Random(seed).getstate()[1])
    numpy = np.random.RandomState(seed).get_state()
    state = {"seed": seed, "python": (python, None), "numpy": numpy}
    torch = sys.modules.get("torch")  # Nothing can draw from torch unless someone has imported it.
    return state | ({"torch": torch.Generator().manual_seed(seed).get_state().numpy()} if torch else {})


@contextmanager
def installed(state: State) -> Iterator[None]:
    """Within this, `random`, `np.random` and torch draw from `state`, which moves on. The user's come back after."""
    with _lock:
        outer = _present()
        _install(state)
        try:
            yield
        finally:
            state.update(_present())
            _install(outer)


@contextmanager
def keyed(rng: np.random.Generator, key: int) -> Iterator[None]:
    """Within this, `rng`, `random` and `np.random` draw from `key`. Each then goes back to where it was."""
    bits = rng.bit_generator
    own, python, numpy = bits.state, random.getstate(), np.random.get_state()  # noqa: NPY002
    bits.state = _first_state(type(bits), key)
    random.seed(key)
    np.random.seed(key >> 32)  # noqa: NPY002
    try:
        yield
    finally:
        bits.state = own
        random.setstate(python)
        _set_numpys(numpy)


def seed_spaces(env: Env, seed: int) -> None:
    """`reset(seed=)` leaves these out, though an env or a wrapper may sample from them."""
    layers = [*inspection.wrappers(env), env.unwrapped]
    spaces = {id(space): space for layer in layers for space in (layer.action_space, layer.observation_space)}
    for space, own in zip(spaces.values(), np.random.SeedSequence(seed).generate_state(len(spaces)), strict=True):
        space.seed(int(own))


def _present() -> State:
    _, words, spare = random.getstate()
    state = {"python": (np.array(words), spare), "numpy": np.random.get_state()}  # noqa: NPY002
    torch = sys.modules.get("torch")
    return state | ({"torch": torch.get_rng_state().numpy()} if torch else {})


def _install(state: State) -> None:
    words, spare = state["python"]
    random.setstate((random.Random.VERSION, tuple(words.tolist()), spare))
    _set_numpys(state["numpy"])
    if "torch" in state and (torch := sys.modules.get("torch")):
        torch.set_rng_state(torch.from_numpy(state["torch"]))


def _set_numpys(state: Any) -> None:
    """NumPy reads a list of words ten times as fast as an array."""
    if isinstance(state, tuple):  # As that of its usual generator is.
        name, words, *rest = state
        state = name, words.tolist(), *rest
    np.random.set_state(state)  # noqa: NPY002


@functools.lru_cache(maxsize=1)
def _first_state(kind: Any, key: int) -> Any:
    return kind(key).state
