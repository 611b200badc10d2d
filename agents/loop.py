"""The compiled loop, which fuses any env kernel with any agent kernel for a block of runs."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gym_bandits.checks import LARGEST, Array
from gym_bandits.compiled import entry, inline
from gym_bandits.envs.base import EnvKernel
from gym_bandits.inlining import optional_method

_BAD_OBSERVATION = "the env's kernel gave an observation outside the observation space"


class Step(NamedTuple):
    """The present step of each run. Every field is [run]."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    truncated: Array
    regret: Array
    age: Array  # Steps before this one in the episode.
    steps: Array  # Finished so far.
    episodes: Array

    @classmethod
    def blank(cls, runs: int) -> "Step":
        return cls(*(np.zeros(runs, dtype) for dtype in ("u4", "u4", "f8", "u4", "?", "?", "f8", "i8", "i8", "i8")))


class AgentKernel(Protocol):
    """A `NamedTuple` of arrays that holds a block of independent learners.

    An optional `look(step, runs)` comes before `act` and `update`, for work that both need.
    An optional `probabilities(observations)`, in plain NumPy, returns [run, observation, action]. A kernel that learns
    values adds `greedy_probabilities`, and one that waits for a batch adds `has_updated()`, which returns [run].
    """

    def act(self, step: Step, runs: range) -> None:
        """Write `step.action`."""

    def update(self, step: Step, runs: range) -> None:
        """Learn from the step."""


class Watcher(Protocol):
    def record(self, step: Step, runs: range) -> None: ...


class Nobody(NamedTuple):
    unused: bool = True

    def record(self, step: Step, runs: range) -> None:
        pass


class Rules(NamedTuple):
    observations: int
    actions: int
    limit: int
    in_episodes: bool
    width: int  # Runs that step together. Runs whose clocks may differ must go one at a time.


@optional_method
def look(agent: Any, step: Step, runs: range) -> None:
    """What a kernel with no `look` does."""


@inline
def _any_outside(indices: Array, count: int, runs: range) -> bool:
    """Kernels may be a user's, and compiled code would follow a bad index out of its array."""
    highest = np.uint32(0)
    for run in runs:
        highest = max(highest, indices[run])
    return bool(highest >= count)


@inline
def _step_env(env: EnvKernel, step: Step, rules: Rules, runs: range) -> None:
    if _any_outside(step.action, rules.actions, runs):
        raise ValueError("the agent's kernel chose an action outside the action space")
    for run in runs:
        step.next_observation[run], step.reward[run], step.terminated[run], step.regret[run] = env.step(
            run, step.action[run]
        )
    if _any_outside(step.next_observation, rules.observations, runs):
        raise ValueError(_BAD_OBSERVATION)
    is_finite = True
    for run in runs:
        step.truncated[run] = step.age[run] + 1 >= rules.limit
        is_finite &= abs(step.reward[run]) <= 1e3 * LARGEST
    if not is_finite:
        raise ValueError("the env's kernel gave a reward that is not a finite number")


@inline
def _move_on(env: EnvKernel, step: Step, rules: Rules, runs: range) -> None:
    for run in runs:
        ended = step.terminated[run] | step.truncated[run]
        step.episodes[run] += ended
        step.age[run] = (step.age[run] + 1) * (1 - ended)
    for run in runs:
        step.steps[run] += 1
    for run in runs:
        step.observation[run] = env.reset(run) if step.age[run] == 0 else step.next_observation[run]
    if _any_outside(step.observation, rules.observations, runs):
        raise ValueError(_BAD_OBSERVATION)


@entry
def _reset(env: EnvKernel, step: Step, rules: Rules) -> None:
    runs = range(np.uint64(0), np.uint64(len(step.age)))
    for run in runs:
        step.observation[run] = env.reset(run)
    if _any_outside(step.observation, rules.observations, runs):
        raise ValueError(_BAD_OBSERVATION)


@inline
def _play(
    env: EnvKernel, agent: Any, watcher: Watcher, step: Step, rules: Rules, width: int, until: int, most: int
) -> int:
    """Play until every run's clock reads `until`, or for `most` steps. Returns what is left of `most`."""
    clock = step.episodes if rules.in_episodes else step.steps
    for first in range(0, len(clock), width):
        count = width if width == 1 else min(width, len(clock) - first)
        runs = range(np.uint64(first), np.uint64(first) + np.uint64(count))  # Unsigned indices vectorise.
        while clock[first] < until and most > 0:
            most -= count
            agent.look(step, runs)
            agent.act(step, runs)
            _step_env(env, step, rules, runs)
            agent.update(step, runs)
            _move_on(env, step, rules, runs)
            watcher.record(step, runs)
    return most


@entry
def _together(env: EnvKernel, agent: Any, watcher: Watcher, step: Step, rules: Rules, until: int, most: int) -> int:
    return _play(env, agent, watcher, step, rules, rules.width, until, most)


@entry
def _singly(env: EnvKernel, agent: Any, watcher: Watcher, step: Step, rules: Rules, until: int, most: int) -> int:
    """With the width a constant, the compiler drops every loop over runs."""
    return _play(env, agent, watcher, step, rules, 1, until, most)


class Loop:
    """Plays in stretches of about a twentieth of a second, so that Python gets turns for progress and Ctrl-C."""

    def __init__(self, env: EnvKernel, agent: Any, watcher: Watcher, step: Step, rules: Rules) -> None:
        self._parts = env, agent, watcher, step, rules
        self._play = _singly if rules.width == 1 else _together
        self._stretch = max(1, 2_000_000 // (rules.observations * rules.actions))
        self._play(*self._parts, 0, 0)  # Compiles, outside anyone's stopwatch.

    def reset(self) -> None:
        env, _, _, step, rules = self._parts
        _reset(env, step, rules)

    def play(self, until: int, between: Callable[[], None] = lambda: None) -> None:
        while True:
            began = time.perf_counter()
            if self._play(*self._parts, until, self._stretch) > 0:
                return
            self._stretch = 1 + int(self._stretch * min(16, 0.05 / (time.perf_counter() - began + 1e-9)))
            between()
