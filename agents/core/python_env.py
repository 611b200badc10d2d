"""Any Gymnasium env as an env kernel of one run, whose `reset` and `step` call back into Python."""

import struct
from collections.abc import Callable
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


class PythonEnvKernel(NamedTuple):
    resetting: Callback
    stepping: Callback
    watching: Callback
    is_watched: bool
    seen: Array  # [1] or [1, feature]: the latest observation.
    outcome: Array  # The rest of the latest step.
    random: Streams  # Every env kernel has one, but this env draws from its own.

    def reset(self, run: int) -> Observation:
        self.resetting.call()
        return self.seen[0]

    def step(self, run: int, action: Any) -> tuple[Observation, float, bool, float]:
        self.stepping.call()
        return self.seen[0], self.outcome[_REWARD], self.outcome[_TERMINATED] > 0, self.outcome[_REGRET]

    def calls_python(self) -> bool:
        return True

    def is_truncated(self, run: int) -> bool:
        return bool(self.outcome[_TRUNCATED] > 0)

    def before_learning(self, agent: Any, step: Step, runs: range) -> None:
        """The env may have used the agent, as in self-play."""
        resume(agent, runs)
        look(agent, step, runs)

    def after_learning(self, agent: Any, step: Step, runs: range) -> None:
        step.reward[0] = self.outcome[_SCORED_REWARD]
        if self.is_watched:
            self.watching.call()
        resume(agent, runs)


class PythonEnv:
    """The kernel's other half, which steps the env and checks what it returns.

    A subclass may say how an episode starts, and take note of each step.
    """

    def __init__(
        self,
        env: Env,
        observations: Reader,
        actions: Actions,
        step: Step,
        scored: Callable[[float], float] | None = None,
        has_regret: bool = False,
    ) -> None:
        self.env = env
        self.observation: Any = None  # The latest, which the env may still write to.
        self._encode = observations.encode
        self._play = actions.play
        self._step = step
        self._scored = scored
        self._has_regret = has_regret
        self.seen = observations.blank(1)
        self._outcome = np.zeros(5)

    def make_kernel(self, watch: Callable[[], None] | None = None) -> PythonEnvKernel:
        """It calls `watch` after each step has been learned from."""
        return PythonEnvKernel(
            resetting=Callback.of(self._reset),
            stepping=Callback.of(self._take_step),
            watching=Callback.of(watch or (lambda: None)),
            is_watched=watch is not None,
            seen=self.seen,
            outcome=self._outcome,
            random=Streams.seeded(0, Role.ENV),
        )

    def show(self, observation: Any, method: str) -> None:
        """Take up what `method` returned."""
        try:
            self.seen[0] = self._encode(observation)
        except spaces.BadObservation as error:
            self.observation = None
            raise stepping.fault(self.env, method, error) from None
        self.observation = observation

    def start_episode(self) -> Any:
        return stepping.reset(self.env)

    def note(self, result: stepping.StepResult) -> None:
        pass

    def _reset(self) -> None:
        self.show(self.start_episode(), "reset")

    def _take_step(self) -> None:
        result = stepping.checked(self.env, self.env.step(self._play(self._step.action)))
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
