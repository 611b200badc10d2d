"""The interface that every agent has, Stable-Baselines3's included."""

import copy
import functools
import secrets
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import numpy as np

from agents.core import attributes, constructors, generators, making, normalisers, saving, spaces
from agents.core.budget import Budget
from agents.core.files import write_atomically
from agents.core.names import name_of
from agents.core.ranges import Space
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.notices import say_once
from gym_bandits.streams import Role
lazy from agents.core.progress_bar import ProgressBar

OnStep = Callable[[float, bool, bool, dict[str, Any]], object]  # reward, terminated, truncated, info


class Agent(metaclass=constructors.Recording):
    """A learner tied to one env. `hyperparameters` holds the constructor's other arguments."""

    hyperparameters: dict[str, Any]
    CODE_ARGUMENTS: tuple[str, ...] = ()  # Those that may name a user's code, which a saved file must never import.
    has_responses = False  # Whether its episodes are compared as wholes, so that their length and KL are logged.
    _fixed: frozenset[str] = frozenset()  # The constructor's arguments, once it has finished.
    _REBUILT: tuple[str, ...] = ("hyperparameters", "_fixed", "_statistics")  # Attributes that are never saved.
    _statistics: normalisers.Statistics | None = None  # Its own, while another agent has its env.

    @classmethod
    def accepted_arguments(cls) -> list[str]:
        """The constructor's arguments, with those that it hands on to a base class. Empty if it checks them itself."""
        return constructors.accepted_arguments(cls)

    @classmethod
    def with_code(cls, arguments: dict[str, Any], may_import: bool) -> dict[str, Any]:
        """The constructor's arguments, from a file's. Classes and functions take the place of their names."""
        named = [name for name in cls.CODE_ARGUMENTS if name in arguments]
        return arguments | {name: making.user_code(arguments[name], may_import) for name in named}

    def __init__(self, env: Env | str, seed: int | None = None) -> None:
        self.env = making.as_env(env)
        self.observation_space: Any = self.env.observation_space
        self.action_space: Any = self.env.action_space
        self.seed = secrets.randbits(63) if seed is None else checks.integer("seed", seed, 0, checks.MOST_SEED)
        self.rng = np.random.default_rng([self.seed, Role.AGENT])
        self.num_timesteps = self.num_episodes = 0
        self._predict_rng = np.random.default_rng([self.seed, Role.PREDICT])
        self._env_position: str | None = None

    def learn(
        self,
        total_timesteps: int | None = None,
        *,
        episodes: int | None = None,
        on_step: OnStep | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Train for exactly this many more steps, or episodes.

        `on_step(reward, terminated, truncated, info)` is called for each step, once the agent has learned from it.
        """
        budget = Budget.of(total_timesteps, episodes)
        if not (on_step is None or callable(on_step)):
            raise ValueError(f"on_step must be a function, not {on_step!r}")
        bar = self._progress_bar(budget) if checks.flag("progress_bar", progress_bar) else nullcontext()
        with self.learning(), bar:
            self._learn(budget, on_step)
        return self

    @contextmanager
    def learning(self) -> Iterator[None]:
        """What comes before and after any stretch of training."""
        normalisers.take_over(self)
        try:
            yield
            self._env_position = inspection.position(self.env)
        except Exception:
            self._raise_if_diverged()
            raise
        self._raise_if_diverged()
        if not self.num_episodes and self.num_timesteps >= 1000 and not self.has_updated:
            say_once(f"{type(self).__name__} has not learned, since no episode has ended. Give the env a time limit.")

    def fitted_to(self, budget: Budget) -> dict[str, Any]:
        """Defaults that give way, for one `learn`, because they would leave too little time to update in."""
        return {}

    def search_spaces(self, budget: Budget) -> list[Space]:
        """What `tuned=True` searches: a space for each optimiser, with the agent's own first."""
        return []

    def require_update_within(self, budget: Budget) -> None:
        """Refuse an experiment in which the agent's settings would never let it learn."""

    @property
    def defaults(self) -> dict[str, Any]:
        return constructors.defaults(type(self))

    @property
    def optimizer_name(self) -> str:
        """For tables."""
        return ""

    @abstractmethod
    def _learn(self, budget: Budget, on_step: OnStep | None) -> None: ...

    def action_probabilities(self, observation: Any) -> Array:
        """[action] for one observation, or [batch, action] for several."""
        raise NotImplementedError(f"{type(self).__name__} does not give action probabilities")

    def learned_probabilities(self, observation: Any) -> Array:
        """The policy that is scored. For an agent that learns values it is the greedy one, which does not explore."""
        return self.action_probabilities(observation)

    def policy_table(self, learned: bool = False) -> Array:
        """[observation, action], for Discrete observations: the form that `gym_bandits.exact` takes."""
        space = self.observation_space
        if not isinstance(space, gym.spaces.Discrete):
            raise ValueError(f"a policy table needs Discrete observations, not {space}")
        return (self.learned_probabilities if learned else self.action_probabilities)(np.arange(space.n) + space.start)

    @property
    def gives_probabilities(self) -> bool:
        is_written = type(self).action_probabilities is not Agent.action_probabilities
        return is_written and isinstance(self.action_space, gym.spaces.Discrete)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        """As in Stable-Baselines3: a sampled action, or the likeliest. It never changes what training does next."""
        if checks.flag("deterministic", deterministic):
            index = self.learned_probabilities(observation).argmax(-1)
        else:
            index = sample(self.action_probabilities(observation), self._predict_rng)
        return np.asarray(index + self.action_space.start), None

    def player(self, env: Env, rng: np.random.Generator, deterministic: bool = False) -> Callable[[Any], Any]:
        """The learned policy, as a function from an observation of `env` to an action. It leaves the agent as it is."""
        if not self.gives_probabilities:
            double = copy.copy(self)
            double._predict_rng = rng
            return lambda observation: double.predict(observation, deterministic=deterministic)[0][()]
        is_discrete = isinstance(self.observation_space, gym.spaces.Discrete)
        remembered = functools.cache(self.learned_probabilities)

        def play(observation: Any) -> Any:
            policy = (
                remembered(checks.unwrapped(observation)) if is_discrete else self.learned_probabilities(observation)
            )
            return int(policy.argmax() if deterministic else sample(policy, rng)) + int(self.action_space.start)

        return play

    @property
    def has_updated(self) -> bool:
        """False while the agent is still waiting for its first update."""
        return True

    @property
    def update_count(self) -> int | None:
        """How many batches or rollouts it has learned from. None for an agent that does not say."""
        return None

    @property
    def diverged(self) -> bool:
        """Whether the policy is no longer made of finite numbers."""
        return False

    def losses(self) -> dict[str, float]:
        """The latest figures of the agent's own optimiser, by TensorBoard tag."""
        return {}

    def save(self, path: str | PathLike[str]) -> None:
        """Write a zip of JSON and arrays, which `agents.load` reads."""
        content = self.to_bytes()
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(path), content)

    def get_state(self) -> dict[str, Any]:
        """What `save` stores: arrays, numbers, text, generators, and lists, tuples and dicts of them."""
        return attributes.as_state(vars(self), self._REBUILT)

    def set_state(self, state: dict[str, Any]) -> None:
        """Take back what `get_state` gave, into an agent built with the same arguments."""
        attributes.restore(vars(self), state, self._REBUILT)

    def to_bytes(self) -> bytes:
        return saving.pack(self._as_saved())

    def take_up(self, state: dict[str, Any], file: bytes) -> None:
        """Become the agent that was saved in `file`."""
        self.set_state(state)

    def _as_saved(self) -> saving.Saved:
        described = [spaces.describe(self.observation_space), spaces.describe(self.action_space)]
        names = {key: making.importable_name(self.hyperparameters.get(key)) for key in self.CODE_ARGUMENTS}
        arguments = self.hyperparameters | {key: name for key, name in names.items() if name}
        return saving.Saved(name_of(type(self)), described, arguments, self.get_state(), normalisers.of_agent(self))

    def _clock(self, budget: Budget) -> int:
        return self.num_episodes if budget.in_episodes else self.num_timesteps

    def _progress_bar(self, budget: Budget) -> Any:
        return ProgressBar(budget.amount, budget.unit, functools.partial(self._clock, budget))

    def _count(
        self, budget: Budget, on_step: OnStep | None, reward: float, terminated: bool, truncated: bool, info: Any
    ) -> int:
        """Note a step that has been learned from. Returns what it takes from the budget."""
        counters = self.__dict__  # A subclass's `__setattr__` would cost more than the rest of this.
        counters["num_timesteps"] += 1
        counters["num_episodes"] += terminated or truncated
        if on_step:
            on_step(reward, terminated, truncated, info)
        return terminated or truncated or not budget.in_episodes

    def _settle(self, **resolved: Any) -> None:
        """Record what arguments that were left open came to."""
        self.hyperparameters |= {name: value for name, value in resolved.items() if name in self.hyperparameters}

    def _env_is_as_left(self) -> bool:
        return self._env_position == inspection.position(self.env)

    @functools.cached_property
    def _generators(self) -> generators.State:
        return generators.seeded(self.seed)

    def _seed_env(self) -> int | None:
        """Seed the env's spaces and give the seed for its reset: at first, and later only if nobody has seeded it."""
        if self._env_position is not None and self.env.unwrapped._np_random is not None:
            return None
        generators.seed_spaces(self.env, self.seed + self.num_timesteps)
        return self.seed + self.num_timesteps

    def _raise_if_diverged(self) -> None:
        if self.diverged:
            raise FloatingPointError(f"{type(self).__name__} diverged: its policy is not finite; try a smaller step")


def sample(probabilities: Array, rng: np.random.Generator) -> Any:
    """An index along the last axis for each row."""
    return (probabilities.cumsum(-1)[..., :-1] <= rng.random((*probabilities.shape[:-1], 1))).sum(-1)
