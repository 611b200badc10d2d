"""The compiled loop, which fuses any env kernel with any agent kernel for a block of runs."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from agents.core.actions import Bounds, NoBounds, bounds_of
from agents.core.budget import Budget
from agents.core.hooks import exploit, has, look, reset_env, resume
from agents.core.step import Step
from gym_bandits.checks import LARGEST, Array
from gym_bandits.compiled import Repeated, entry, inline, optional
from gym_bandits.envs.base import EnvKernel, KernelEnv, put
from gym_bandits.inspection import Env

_BAD_OBSERVATION = "the env's kernel gave an observation outside the observation space"


class Recorder(Protocol):
    def record(self, step: Step, runs: range) -> None: ...


class NoRecorder(NamedTuple):
    def record(self, step: Step, runs: range) -> None:
        pass


class LoopSettings(NamedTuple):
    observations: int  # How many there are; 0 for rows.
    actions: int
    limit: int
    in_episodes: bool
    width: int  # Runs that step together. Runs whose clocks may differ must go one at a time.
    bounds: Bounds | NoBounds

    @classmethod
    def of(cls, source: KernelEnv, env: Env, budget: Budget, width: int) -> LoopSettings:
        width = 1 if budget.in_episodes and not source.is_bandit else width
        limit = budget.episode_limit(env)
        bounds = bounds_of(source.action_space)
        return cls(source.observation_count, source.action_count, limit, budget.in_episodes, width, bounds)


@optional
def calls_python(env: EnvKernel) -> bool:
    """Whether a step may take any time at all."""
    return False


@optional
def is_truncated(env: EnvKernel, row: int) -> bool:
    """Whether the env has cut the episode by itself. The loop keeps the time limit."""
    return False


@optional
def before_learning(env: EnvKernel, agent: Any, step: Step, runs: range) -> None:
    """Comes between the env's step and the agent's update."""


@optional
def after_learning(env: EnvKernel, agent: Any, step: Step, runs: range) -> None:
    """Comes between the agent's update and the recorder."""


@inline
def _any_outside(values: Array, count: int, rows: range) -> bool:
    """Kernels may be a user's, and compiled code would follow a bad index out of its array."""
    if values.ndim == 1:
        highest = np.uint32(0)
        for row in rows:
            highest = max(highest, values[row])
        return bool(highest >= count)
    is_finite = True
    for row in rows:
        for feature in range(values.shape[1]):
            is_finite &= abs(values[row, feature]) < np.inf
    return not is_finite


@inline
def _step_env(env: EnvKernel, step: Step, settings: LoopSettings, rows: range) -> None:
    if _any_outside(step.action, settings.actions, rows):
        raise ValueError("the agent's kernel chose an action outside the action space")
    for row in rows:
        action = settings.bounds.played(step.action, row)
        following, step.reward[row], step.terminated[row], step.regret[row] = env.step(row, action)
        put(step.next_observation, row, following)
    if _any_outside(step.next_observation, settings.observations, rows):
        raise ValueError(_BAD_OBSERVATION)
    is_finite = True
    for row in rows:
        step.truncated[row] = (step.age[row] + 1 >= settings.limit) | is_truncated(env, row)
        is_finite &= abs(step.reward[row]) <= 1e3 * LARGEST
    if not is_finite:
        raise ValueError("the env's kernel gave a reward that is not a finite number")


@inline
def _count(step: Step, runs: range) -> None:
    for run in runs:
        for row in step.rows(run):
            ended = step.terminated[row] | step.truncated[row]
            step.episodes[run] += ended
            step.age[row] = (step.age[row] + 1) * (1 - ended)
    for run in runs:
        step.steps[run] += step.copies()


@inline
def _move_on(env: EnvKernel, agent: Any, step: Step, settings: LoopSettings, rows: range) -> None:
    for row in rows:
        if step.age[row] == 0:
            put(step.observation, row, reset_env(agent, env, step, row))
        else:
            put(step.observation, row, step.next_observation[row])
    if _any_outside(step.observation, settings.observations, rows):
        raise ValueError(_BAD_OBSERVATION)


@entry
def _reset(env: EnvKernel, agent: Any, step: Step, settings: LoopSettings) -> None:
    """Every age is 0."""
    _move_on(env, agent, step, settings, range(np.uint64(0), np.uint64(len(step.age))))


@inline
def _play(
    env: EnvKernel,
    agent: Any,
    recorder: Recorder,
    step: Step,
    settings: LoopSettings,
    width: int,
    until: int,
    most: int,
) -> int:
    """Play until every run's clock has reached `until`, or for `most` steps. Returns what is left of `most`."""
    clock = step.episodes if settings.in_episodes else step.steps
    for first in range(0, len(clock), width):
        count = width if width == 1 else min(width, len(clock) - first)
        runs = range(np.uint64(first), np.uint64(first) + np.uint64(count))  # Unsigned indices vectorise.
        rows = step.rows_of_all(runs)
        resume(agent, runs)
        while clock[first] < until and most > 0:
            most -= count
            look(agent, step, runs)
            agent.act(step, runs)
            _step_env(env, step, settings, rows)
            before_learning(env, agent, step, runs)
            agent.update(step, runs)
            _count(step, runs)
            _move_on(env, agent, step, settings, rows)
            after_learning(env, agent, step, runs)
            recorder.record(step, runs)
    return most


@entry
def _together(
    env: EnvKernel, agent: Any, recorder: Recorder, step: Step, settings: LoopSettings, until: int, most: int
) -> int:
    return _play(env, agent, recorder, step, settings, settings.width, until, most)


@entry
def _singly(
    env: EnvKernel, agent: Any, recorder: Recorder, step: Step, settings: LoopSettings, until: int, most: int
) -> int:
    """With the width a constant, the compiler drops every loop over runs."""
    return _play(env, agent, recorder, step, settings, 1, until, most)


@entry
def act_once(agent: Any, step: Step) -> None:
    """For a block of one run that Python drives."""
    runs = range(np.uint64(0), np.uint64(1))
    resume(agent, runs)
    look(agent, step, runs)
    agent.act(step, runs)


@entry
def exploit_once(agent: Any, step: Step) -> None:
    runs = range(np.uint64(0), np.uint64(1))
    resume(agent, runs)
    exploit(agent, step, runs)


@inline
def _update(agent: Any, step: Step) -> None:
    runs = range(np.uint64(0), np.uint64(1))
    resume(agent, runs)
    look(agent, step, runs)
    agent.update(step, runs)
    _count(step, runs)


@entry
def update_once(agent: Any, step: Step, reward: float, terminated: bool, truncated: bool) -> None:
    """Python would take longer to write these three than the update takes."""
    step.reward[0] = reward
    step.terminated[0] = terminated
    step.truncated[0] = truncated
    _update(agent, step)


@entry
def update_copies(agent: Any, step: Step) -> None:
    _update(agent, step)


class Loop:
    """Plays in stretches of about a twentieth of a second, so that Python gets turns for progress and Ctrl-C."""

    def __init__(self, env: EnvKernel, agent: Any, recorder: Recorder, step: Step, settings: LoopSettings) -> None:
        self._parts = env, agent, recorder, step, settings
        self._play = Repeated(_singly if settings.width == 1 else _together)
        cells = max(256, settings.observations * settings.actions) * step.copies()
        self._stretch = 2 if calls_python(env) else 2_000_000 // cells + 1
        self._play(*self._parts, 0, 0)  # Compiles, outside anyone's stopwatch.

    def reset(self) -> None:
        env, agent, _, step, settings = self._parts
        step.age[:] = 0
        # Most agents have no say in it, and share one compiled function.
        _reset(env, agent if has(agent, reset_env) else NoRecorder(), step, settings)

    def play(self, until: int, between: Callable[[], None] = lambda: None) -> None:
        while True:
            began = time.perf_counter()
            if self._play(*self._parts, until, self._stretch) > 0:
                return
            self._stretch = 1 + int(self._stretch * min(16, 0.05 / (time.perf_counter() - began + 1e-9)))
            between()
