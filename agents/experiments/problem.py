"""An experiment's env: how to make it for each run, and what is known about it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from gymnasium.envs.registration import EnvSpec

from agents import generators, registry
from agents.experiments import digests
from gym_bandits import exact, inspection
from gym_bandits.envs import BanditEnv, KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams, run_seeds

MOST_DEFAULT_WORK = 10**8  # Outcomes × time limit, up to which every run gets an exact value unasked.
_DRAWS = 8  # Envs that a user's function makes, to see whether they differ.


@dataclass(frozen=True)
class Problem:
    source: EnvSpec | Callable[..., Any]
    arguments: dict[str, Any]
    seed: int

    def make(self, run: int) -> Env:
        """The env of a run. Whatever its maker draws from a global generator comes from that run's seed."""
        return self._make(run) if self.is_shipped else self._make_drawing(run)[0]

    @cached_property
    def is_shipped(self) -> bool:
        """Whether the maker is known to draw nothing."""
        maker = registry.name_of(registry.creator_of(self.source))
        return maker.startswith("gym_bandits.") or (maker.startswith("gymnasium.") and not self.arguments)

    @cached_property
    def numbered(self) -> bool:
        """Whether run i faces `problem=i`."""
        takes_problem = "problem" in inspect.signature(registry.creator_of(self.source)).parameters
        return takes_problem and self.arguments.get("means") is None and "problem" not in self.arguments

    @cached_property
    def example(self) -> "Instance":
        return Instance(self.make(0))

    def checked(self) -> Self:
        if isinstance(self.source, EnvSpec) and (self.example.mdp or self.example.compiled) and not self.repeats:
            raise ValueError(f"{self.source.id} draws a new problem each time, so no result would repeat; give it one")
        return self

    @cached_property
    def repeats(self) -> bool:
        """Whether a run's env can be made again. It cannot if it comes from a generator that nobody can seed."""
        if self.is_shipped:
            return True
        first = Instance(self.make(0)).digest()
        return all(Instance(self.make(0)).digest() == first for _ in range(1, _DRAWS if self._is_small else 2))

    @cached_property
    def example_serves_all(self) -> bool:
        """Whether one env describes every run. A function may draw a new map at each call, and so may FrozenLake."""
        if self.is_shipped:
            return True
        return not self.numbered and self.repeats and not self._make_drawing(0)[1] - self._make_drawing(1)[1]

    @property
    def varies(self) -> bool:
        """Whether runs face different problems, so that means over different runs cannot be compared."""
        return self.numbered or bool(getattr(self.example.env.unwrapped, "drift", 0)) or not self.example_serves_all

    def __reduce__(self) -> Any:
        known = {"repeats": self.repeats, "example_serves_all": self.example_serves_all}
        return Problem, (registry.with_its_maker(self.source), self.arguments, self.seed), known

    @property
    def _is_small(self) -> bool:
        return not self.example.mdp or len(self.example.mdp.state) < 2000

    def _make(self, run: int) -> Env:
        return registry.make_env(self.source, self.arguments | ({"problem": run} if self.numbered else {}))

    def _make_drawing(self, run: int) -> tuple[Env, set[str]]:
        """With the state of each global generator that was drawn from. If the maker seeds it, that never varies."""
        state = generators.seeded(int(run_seeds(self.seed, range(run, run + 1))[0]), Role.PROBLEM)
        before = set(map(digests.of_data, state.values()))
        with generators.installed(state):
            env = self._make(run)
        return env, set(map(digests.of_data, state.values())) - before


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

    @property
    def is_quick_to_value(self) -> bool:
        return bool(self.mdp and len(self.mdp.state) * (self.mdp.limit or 1000) <= MOST_DEFAULT_WORK)

    @cached_property
    def model_digest(self) -> str:
        return digests.of_data(self.mdp)

    def digest(self) -> str:
        """Of all that could set one fresh env apart from another."""
        if self.mdp:
            return self.model_digest
        kernel = self.compiled and self.compiled.make_kernel(Streams.seeded(0, Role.ENV))
        return digests.of_data((self.env, kernel))

    @cached_property
    def _best_value(self) -> float | None:
        with suppress(ValueError):  # Unbounded, or too large to solve.
            return exact.best_value(self.mdp) if self.mdp else None
        return None
