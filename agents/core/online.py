"""Agents that act and update one step at a time, and the Python loop that drives them on any env."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from agents.core import generators, spaces, stepping
from agents.core.base import Agent, OnStep
from agents.core.budget import Budget
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.streams import Role


class OnlineAgent(Agent):
    """Write `act` and `update`, and draw random numbers from `self.rng`.

    Add `action_probabilities` to get exact values in the logs, and a faster `predict`.
    """

    _observation: Any = None  # Where `learn` left off, and how far into the episode.
    _age = 0

    @abstractmethod
    def act(self, observation: Any) -> Any:
        """The action to try."""

    @abstractmethod
    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        """Learn from one step, whether or not `act` chose its action."""

    def abandon_episode(self) -> None:
        """Called when the episode under way will not go on, because someone else has moved the env."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        if self.gives_probabilities:
            return super().predict(observation, state, episode_start, deterministic)
        double = self._exploiting(self._predict_rng) if deterministic else self._double(self._predict_rng)
        batch = spaces.unbatch(self.observation_space, observation)
        return np.asarray(double.act(observation) if batch is None else [double.act(one) for one in batch]), None

    def player(self, env: Env, rng: np.random.Generator, deterministic: bool = False) -> Callable[[Any], Any]:
        only_acts = not self.gives_probabilities and type(self).predict is OnlineAgent.predict
        return self._exploiting(rng).act if only_acts else super().player(env, rng, deterministic)

    @property
    def diverged(self) -> bool:
        if self._observation is None or not self.gives_probabilities:
            return False
        with suppress(ValueError):  # The env has shown what is no observation, which is its fault and not the policy's.
            return not np.isfinite(self.action_probabilities(self._observation)).all()
        return False

    def _double(self, rng: np.random.Generator) -> OnlineAgent:
        """A copy that draws from `rng`, since `act` may change the agent."""
        shared: dict[int, Any] = {id(part): part for part in (self.env, self.observation_space, self._predict_rng)}
        double = copy.copy(self)
        shared |= {id(self): double, id(self.rng): rng}
        for name, value in vars(self).items():
            with suppress(TypeError):  # An open file or a lock cannot be copied, and is shared.
                vars(double)[name] = copy.deepcopy(value, shared)
        double.action_space.seed(int(rng.integers(2**32)))
        return double

    def _exploiting(self, rng: np.random.Generator) -> OnlineAgent:
        """A `_double` that does not explore, if the agent can tell that apart."""
        return self._double(rng)

    def _join_env(self) -> bool:
        """Carry on where `learn` left off if the env is as it was left, and otherwise reset it. True after a reset."""
        if self._observation is not None and self._env_is_as_left():
            return False
        self._observation = self._reset_env(self._seed_env())
        self._age = 0
        if self.env.unwrapped._np_random is None:  # An env that ignores its seed gets one, to tell it from a new env.
            self.env.np_random = np.random.default_rng([self.seed, Role.ENV])
        self.abandon_episode()
        return True

    def _reset_env(self, seed: int | None = None) -> Any:
        return stepping.reset(self.env, seed)

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        with generators.installed(self._generators):
            self._join_env()
            limit = budget.episode_limit(self.env)
            spent = 0
            while spent < budget.amount:
                spent += self._count(budget, on_step, *self._take_step(limit))

    def _take_step(self, limit: int) -> tuple[float, bool, bool, dict[str, Any]]:
        own = vars(self)  # As in `_count`, this spares a subclass's `__setattr__`.
        observation = self._observation
        source = "step" if self._age else "reset"
        try:
            action = self.act(observation)
            source = "step"
            own["_observation"], reward, terminated, truncated, info = stepping.step(self.env, action)
            own["_age"] += 1
            truncated = truncated or self._age >= limit
            self.update(observation, action, reward, self._observation, terminated, truncated)
        except spaces.BadObservation as error:
            self._observation = None
            raise stepping.fault(self.env, source, error) from None
        if terminated or truncated:
            own["_observation"], own["_age"] = self._reset_env(), 0
        return reward, terminated, truncated, info
