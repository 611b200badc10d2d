"""An experiment's env: how to make it for each run, and what is known about it."""

import io
import pickle
import random
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import cloudpickle
import numpy as np
from gymnasium.envs.registration import EnvSpec

from agents.analysis.cut_values import value_within
from agents.core import generators, making, stepping
from agents.core.names import name_of
from agents.experiments.plan import digests
from gym_bandits import exact, inspection
from gym_bandits.envs import BanditEnv, KernelEnv
from gym_bandits.exact.answers import visits
from gym_bandits.inspection import Env
from gym_bandits.introspection import signature_of
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams, run_seeds

_PROBE_STEPS = 300
_DRAWS = 8  # Envs that a user's function makes, to see whether they differ.


@dataclass(frozen=True)
class Problem:
    source: EnvSpec | Callable[..., Any]
    arguments: dict[str, Any]
    seed: int

    def make(self, run: int) -> Env:
        """The env of a run. Whatever its maker draws from a global generator comes from that run's seed."""
        with nullcontext() if self.is_shipped else generators.installed(self._generators(run)):
            return self._make(run)

    def make_as_met(self, run: int) -> Env:
        """After the run's first reset too, which is when some envs draw their problem."""
        env = self.make(run)
        seed = self.run_seed(run)
        if not self.is_shipped and inspection.why_no_model(env):
            with generators.installed(generators.seeded(seed)):
                generators.seed_spaces(env, seed)
                stepping.reset(env, seed)
        return env

    def run_seed(self, run: int) -> int:
        return int(run_seeds(self.seed, range(run, run + 1))[0])

    @cached_property
    def is_shipped(self) -> bool:
        """Whether the maker is known to draw nothing."""
        maker = name_of(making.creator_of(self.source))
        return maker.startswith("gym_bandits.") or (maker.startswith("gymnasium.") and not self.arguments)

    @cached_property
    def numbered(self) -> bool:
        """Whether run i faces `problem=i`."""
        takes_problem = "problem" in signature_of(making.creator_of(self.source)).parameters
        return takes_problem and self.arguments.get("means") is None and "problem" not in self.arguments

    @cached_property
    def example(self) -> Instance:
        return Instance(self.make(0))

    def checked(self) -> Self:
        example = self.example  # Making it shows any mistake in its arguments.
        if isinstance(self.source, EnvSpec) and not self.repeats and (example.mdp or example.compiled):
            raise ValueError(f"{self.source.id} draws a new problem each time, so no result would repeat; give it one")
        return self

    @cached_property
    def repeats(self) -> bool:
        """Whether a run's env can be made again. It cannot if it comes from a generator that nobody can seed."""
        if self.is_shipped:
            return True
        first = Instance(self.make(0)).contents()
        others = (Instance(self.make(0)).contents() for _ in range(1, _DRAWS if self._is_small else 2))
        if first and all(other == first for other in others):
            return True
        # Without a model, what differs may be no part of the problem, as a monitor's starting time is not.
        if self.example.mdp:
            return False
        return self.is_one_env or Instance(self.make(0)).probe() == Instance(self.make(0)).probe()

    @cached_property
    def is_one_env(self) -> bool:
        """Whether a user's function gives the very same env at every call."""
        return not self.is_shipped and self.make(0).unwrapped is self.example.env.unwrapped

    @cached_property
    def example_serves_all(self) -> bool:
        """Whether one env describes every run. A function may draw a new map at each call, and so may FrozenLake."""
        if self.is_shipped:
            return True
        return not self.numbered and self.repeats and not self._drawn_in_making(0) - self._drawn_in_making(1)

    @property
    def varies(self) -> bool:
        """Whether runs face different problems, so that means over different runs cannot be compared."""
        return self.numbered or inspection.drifts(self.example.env) or not self.example_serves_all

    def __reduce__(self) -> Any:
        known = {"repeats": self.repeats, "example_serves_all": self.example_serves_all}
        return Problem, (making.with_its_maker(self.source), self.arguments, self.seed), known

    @property
    def _is_small(self) -> bool:
        return not self.example.mdp or len(self.example.mdp.state) < 2000

    def _make(self, run: int) -> Env:
        return making.make_env(self.source, self.arguments | ({"problem": run} if self.numbered else {}))

    def _generators(self, run: int) -> generators.State:
        return generators.seeded(self.run_seed(run), Role.PROBLEM)

    def _drawn_in_making(self, run: int) -> set[bytes]:
        """The state of each global generator that the maker drew from. If it seeds one, that never varies."""
        state = self._generators(run)
        before = set(map(pickle.dumps, state.values()))
        with generators.installed(state):
            self._make(run)
        return set(map(pickle.dumps, state.values())) - before


@dataclass(frozen=True)
class Instance:
    """One env, and what can be read from it."""

    env: Env
    _yardsticks: dict[int, dict[str, float]] = field(default_factory=dict)  # By where episodes are cut.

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

    @property
    def modelled(self) -> KernelEnv | None:
        """The env within the wrappers, if it is a kernel that the model describes."""
        core = self.env.unwrapped
        return core if isinstance(core, KernelEnv) and self.mdp else None

    @property
    def has_own_rewards(self) -> bool:
        return bool(self.modelled and self.modelled.has_own_rewards)

    def yardsticks(self, kernel: Any, cut: int) -> dict[str, Any]:
        """The `random_value` and, where it is constant, the `best_value` of each run in a block of this env's model."""
        if isinstance(self.env.unwrapped, BanditEnv):
            best = {} if inspection.drifts(self.env) else {"best_value": kernel.best.mean(1)}
            return best | {"random_value": kernel.means.mean((1, 2))}
        mdp: Any = self.mdp
        uniform = np.full((mdp.observation_count, mdp.action_count), 1 / mdp.action_count)
        if cut not in self._yardsticks:
            best = {}
            with suppress(ValueError):  # Too large to solve.
                best["best_value"] = exact.best_value(mdp if mdp.limit else mdp.replace(limit=cut))
            self._yardsticks[cut] = best | {"random_value": float(value_within(mdp, uniform, cut))}
        if self.has_own_rewards:
            taken = visits(mdp, uniform)[:, None] * uniform
            return self._yardsticks[cut] | {"random_value": (taken * kernel.mean_rewards).sum((1, 2))}
        return self._yardsticks[cut]

    @cached_property
    def model_digest(self) -> str:
        return digests.of_data(self.mdp)

    def contents(self) -> str | bytes | None:
        """Equal for two fresh envs only if they are alike. None for an env that cannot be pickled."""
        if self.mdp:
            return self.model_digest
        kernel = self.compiled and self.compiled.make_kernel(Streams.seeded(0, Role.ENV))
        buffer = io.BytesIO()
        with suppress(Exception):  # Pickling runs the env's own code, which may raise anything.
            # Gymnasium's `EzPickle` would give only the constructor's arguments, so the attributes go as well.
            _WithoutGenerators(buffer).dump((self.env, vars(self.env.unwrapped), kernel))
            return buffer.getvalue()
        return None

    def probe(self) -> bytes:
        """What a short, seeded play shows."""
        seen: list[Any] = []
        # An env that refuses a random action is known by what it did before.
        with generators.installed(generators.seeded(0)), suppress(Exception), self.env:
            generators.seed_spaces(self.env, 0)
            seen.append(stepping.reset(self.env, 0))
            for _ in range(_PROBE_STEPS):
                seen.append(step := stepping.step(self.env, self.env.action_space.sample())[:4])
                seen += [stepping.reset(self.env)] if any(step[2:]) else []
        return bytes(cloudpickle.dumps(seen))


class _WithoutGenerators(cloudpickle.Pickler):  # type: ignore[misc]
    """An env's generator is its noise, and not its problem."""

    def persistent_id(self, value: Any) -> str | None:
        return "generator" if isinstance(value, np.random.Generator | np.random.RandomState | random.Random) else None
