"""An experiment's env: how to make it for each run, and what is known about it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium.envs.registration import EnvSpec

from agents import registry
from gym_bandits import exact, inspection
from gym_bandits.envs import BanditEnv, KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams


@dataclass(frozen=True)
class Problem:
    source: EnvSpec | Callable[..., Any]
    arguments: dict[str, Any]

    def make(self, run: int) -> Env:
        return registry.make_env(self.source, self.arguments | ({"problem": run} if self.numbered else {}))

    @cached_property
    def numbered(self) -> bool:
        """Whether run i faces `problem=i`."""
        takes_problem = "problem" in inspect.signature(registry.creator_of(self.source)).parameters
        return takes_problem and self.arguments.get("means") is None and "problem" not in self.arguments

    @cached_property
    def example(self) -> "Instance":
        return Instance(self.make(0))

    def checked(self) -> Self:
        if not self.example_serves_all and not self.numbered and isinstance(self.source, EnvSpec):
            raise ValueError(f"{self.source.id} draws a new problem each time, so no result would repeat; give it one")
        return self

    @cached_property
    def example_serves_all(self) -> bool:
        """Whether one env describes every run. A function may draw a new map at each call, and so may FrozenLake."""
        maker, example = registry.name_of(registry.creator_of(self.source)), self.example
        if maker.startswith("gym_bandits.") or (maker.startswith("gymnasium.") and not self.arguments):
            return True
        return not self.numbered and Instance(self.make(0)).fingerprint() == example.fingerprint()

    @property
    def varies(self) -> bool:
        """Whether runs face different problems, so that means over different runs cannot be compared."""
        return self.numbered or bool(getattr(self.example.env.unwrapped, "drift", 0)) or not self.example_serves_all

    def __reduce__(self) -> Any:
        return Problem, (self.source, self.arguments)


@dataclass(frozen=True)
class Instance:
    """One env, and what can be read from it."""

    env: Env

    @cached_property
    def compiled(self) -> KernelEnv | None:
        return inspection.kernel_env(self.env)

    @cached_property
    def mdp(self) -> FiniteMDP | None:
        return None if inspection.why_no_model(self.env) else exact.model(self.env)

    @property
    def is_bandit(self) -> bool:
        """Whether steps report a true regret, which a wrapper that changes them would spoil."""
        core = self.env.unwrapped
        return isinstance(core, KernelEnv) and core.is_bandit and bool(self.compiled or self.mdp)

    def best_value(self, kernel: Any) -> Any:
        """The best return of each run in a block of this env, where that is known and constant."""
        if isinstance(core := self.env.unwrapped, BanditEnv):
            return None if core.drift or not self.mdp else kernel.best.mean(1)
        return self._best_value

    def fingerprint(self) -> Any:
        if self.compiled:
            return inspection.time_limit(self.env), _contents(self.compiled.make_kernel(Streams.seeded(0, Role.ENV)))
        return self.mdp and _contents(tuple(vars(self.mdp)[name] for name in self.mdp.__dataclass_fields__))

    @cached_property
    def _best_value(self) -> float | None:
        with suppress(ValueError):  # Unbounded, or too large to solve.
            return exact.best_value(self.mdp) if self.mdp else None
        return None


def _contents(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_contents(part) for part in value]
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)
