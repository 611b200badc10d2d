"""The copies of its env that a lone agent with `n_envs` above 1 learns on."""

import copy
import hashlib
import inspect
import io
import pickle
import random
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core import normalisers
from gym_bandits import inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env


@dataclass
class Copies:
    """Where they have got to. They are either the rows of a compiled kernel, or envs in Python."""

    observation: Array  # [copy]
    age: Array
    kernel: Any = None
    others: list[Env] = field(default_factory=list)  # All but the agent's own env, which is the first copy.
    contents: bytes | None = None  # Those of the agent's own env.

    def close(self) -> None:
        for env in self.others:
            env.close()


def contents_of(env: Env) -> bytes | None:
    """They differ once anyone has changed the env. None if it cannot be pickled."""
    buffer = io.BytesIO()
    with suppress(Exception):  # Pickling runs the env's own code, which may raise anything.
        _WithoutCode(buffer).dump(env)
        return hashlib.sha256(buffer.getbuffer()).digest()
    return None


class _WithoutCode(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return id(value) if inspect.isfunction(value) or inspect.isclass(value) else None


def copy_of(env: Env, make: Callable[[], Env] | None, seed: int) -> Env:
    """`make` is the function that made `env`, if that is known. Normalising wrappers share their statistics."""
    other = make() if make else _deep_copy(env, seed)
    if other.unwrapped is env.unwrapped:
        raise ValueError("n_envs needs a function that makes a new env at each call, and this one gives the same")
    normalisers.share(env, other)
    return other


def _deep_copy(env: Env, seed: int) -> Env:
    problem = f"n_envs needs copies of {env}, which cannot be copied"
    remedy = "give a function that makes the env in its place"
    for layer in [*inspection.wrappers(env), env.unwrapped]:
        for name, value in vars(layer).items():
            if _refers_to_an_env(value):
                raise ValueError(f"{problem}: {type(layer).__name__}.{name} would go on reading the first; {remedy}")
    copied: dict[int, Any] = {}
    try:
        other = copy.deepcopy(env, copied)
    except TypeError as error:
        raise ValueError(f"{problem}: {error}; {remedy}") from error
    _reseed(copied.values(), seed)
    return other


def _reseed(parts: Iterable[Any], seed: int) -> None:
    """An env may have generators that `reset` does not seed. Copies of those would all draw the same noise."""
    seeds = random.Random(seed)
    for part in parts:
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = type(part.bit_generator)(seeds.getrandbits(64)).state
        elif isinstance(part, np.random.RandomState | random.Random):
            part.seed(seeds.getrandbits(32))


def _refers_to_an_env(value: Any) -> bool:
    """A function is shared by all copies, and so is whatever it refers to."""
    if not inspect.isfunction(value):
        return False
    variables = inspect.getclosurevars(value)
    return any(isinstance(one, gym.Env) for one in [*variables.nonlocals.values(), *variables.globals.values()])
