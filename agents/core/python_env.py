"""Any Gymnasium env, or one run's copies of it, as an env kernel whose `reset` and `step` call back into Python."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from agents.core import spaces, stepping
from agents.core.actions import Actions
from agents.core.hooks import look, resume
from agents.core.observations import Reader
from agents.core.step import Step
from gym_bandits.checks import Array
from gym_bandits.compiled.callbacks import Callback
from gym_bandits.envs.base import Observation
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams

_REWARD, _SCORED_REWARD, _TERMINATED, _TRUNCATED, _REGRET = range(5)
_write_outcome = struct.Struct("5d").pack_into  # Several times as quick as assigning to the array.


type Scored = Callable[[float], float]  # From a step's reward as the agent got it, to the one that counts.


class PythonEnvKernel(NamedTuple):
    resetting: Callback  # With a function for each row.
    stepping: Callback
    watching: Callback
    is_watched: bool
    seen: Array  # [row] or [row, feature]: the latest observation.
    outcome: Array  # [row]: the rest of the latest step.
    random: Streams  # Every env kernel has one, but this env draws from its own.

    @classmethod
    def of(cls, envs: Sequence[PythonEnv], watch: Callable[[], None] | None = None) -> PythonEnvKernel:
        """It calls `watch` after each step has been learned from. The envs must have been given one `Exchange`."""
        return cls(
            resetting=Callback.of(*(env.reset for env in envs)),
            stepping=Callback.of(*(env.step for env in envs)),
            watching=Callback.of(watch or (lambda: None)),
            is_watched=watch is not None,
            seen=envs[0].exchange.seen,
            outcome=envs[0].exchange.outcome,
            random=Streams.seeded(0, Role.ENV),
        )

    def reset(self, row: int) -> Observation:
        self.resetting.call(row)
        return self.seen[row]

    def step(self, row: int, action: Any) -> tuple[Observation, float, bool, float]:
        self.stepping.call(row)
        outcome = self.outcome[row]
        return self.seen[row], outcome[_REWARD], outcome[_TERMINATED] > 0, outcome[_REGRET]

    def calls_python(self) -> bool:
        return True

    def is_truncated(self, row: int) -> bool:
        return bool(self.outcome[row, _TRUNCATED] > 0)

    def before_learning(self, agent: Any, step: Step, runs: range) -> None:
        """The env may have used the agent, as in self-play."""
        resume(agent, runs)
        look(agent, step, runs)

    def after_learning(self, agent: Any, step: Step, runs: range) -> None:
        for row in step.rows_of_all(runs):
            step.reward[row] = self.outcome[row, _SCORED_REWARD]
        if self.is_watched:
            self.watching.call()
        resume(agent, runs)


class Exchange:
    """The arrays through which the kernel and the envs pass a step, and how they are read."""

    def __init__(self, step: Step, observations: Reader, actions: Actions, has_regret: bool = False) -> None:
        self.step = step
        self.observations = observations
        self.actions = actions
        self.has_regret = has_regret
        self.seen = np.zeros_like(step.observation)
        self.outcome = np.zeros((len(self.seen), 5))


class PythonEnv:
    """The kernel's other half, which steps one env and checks what it returns.

    A subclass may say how an episode starts, and take note of each step.
    """

    def __init__(self, env: Env, exchange: Exchange, row: int = 0, scored: Scored | None = None) -> None:
        self.env = env
        self.exchange = exchange
        self.observation: Any = None  # The latest, which the env may still write to.
        self._scored = scored
        # These spare each step a few lookups.
        self._encode = exchange.observations.encode
        self._play = exchange.actions.play
        self._has_regret = exchange.has_regret
        self._action = exchange.step.action[row : row + 1]
        self._seen = exchange.seen[row : row + 1]
        self._outcome = exchange.outcome[row]

    def show(self, observation: Any, method: str) -> None:
        """Take up what `method` returned."""
        try:
            self._seen[0] = self._encode(observation)
        except spaces.BadObservation as error:
            self.observation = None
            raise stepping.fault(self.env, method, error) from None
        self.observation = observation

    def start_episode(self) -> Any:
        return stepping.reset(self.env)

    def note(self, result: stepping.StepResult) -> None:
        pass

    def reset(self) -> None:
        self.show(self.start_episode(), "reset")

    def step(self) -> None:
        result = stepping.checked(self.env, self.env.step(self._play(self._action)))
        observation, reward, terminated, truncated, info = result
        try:
            self.show(observation, "step")
        except ValueError:
            if not terminated:  # Nothing follows an end, so envs get away with showing anything there.
                raise
        scored = self._scored(reward) if self._scored else reward
        regret = info["regret"] if self._has_regret else 0.0
        _write_outcome(self._outcome, 0, reward, scored, terminated, truncated, regret)
        self.note(result)
