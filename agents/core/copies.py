"""The copies of its env that a lone agent with `n_envs` above 1 learns on."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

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

    def close(self) -> None:
        for env in self.others:
            env.close()


def copy_of(env: Env, make: Callable[[], Env] | None) -> Env:
    """`make` is the function that made `env`, if that is known. Normalising wrappers share their statistics."""
    other = make() if make else _deep_copy(env)
    if other.unwrapped is env.unwrapped:
        raise ValueError("n_envs needs a function that makes a new env at each call, and this one gives the same")
    normalisers.share(env, other)
    return other


def _deep_copy(env: Env) -> Env:
    problem = f"n_envs needs copies of {type(env.unwrapped).__name__}, which cannot be copied"
    remedy = "give a function that makes the env in its place"
    for layer in [*inspection.wrappers(env), env.unwrapped]:
        for name, value in vars(layer).items():
            if _refers_to_an_env(value):
                raise ValueError(f"{problem}: {type(layer).__name__}.{name} would go on reading the first; {remedy}")
    try:
        return copy.deepcopy(env)
    except TypeError as error:
        raise ValueError(f"{problem}: {error}; {remedy}") from error


def _refers_to_an_env(value: Any) -> bool:
    """A function is shared by all copies, and so is whatever it refers to."""
    if not inspect.isfunction(value):
        return False
    variables = inspect.getclosurevars(value)
    return any(isinstance(one, gym.Env) for one in [*variables.nonlocals.values(), *variables.globals.values()])
