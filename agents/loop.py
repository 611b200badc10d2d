"""The compiled loop, which fuses any env kernel with any agent kernel for a block of runs."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload

from gym_bandits.checks import LARGEST, Array
from gym_bandits.compiled import entry, inline
from gym_bandits.envs.base import EnvKernel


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

    An optional `look(step, runs)` comes before `act` and `update`, for work that both need. An optional
    `probabilities(observations)`, in plain NumPy, returns [run, observation, action].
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


def look(agent: Any, step: Step, runs: range) -> None:
    """Call the kernel's `look`, if it has one. For compiled code."""


@overload(look, strict=False, jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _look(agent: Any, step: Any, runs: Any) -> Any:
    if hasattr(agent.instance_class, "look"):
        return lambda agent, step, runs: agent.look(step, runs)
    return lambda agent, step, runs: None


@inline
def _start_episode(env: EnvKernel, step: Step, rules: Rules, run: int) -> None:
    step.observation[run], step.age[run] = env.reset(run), 0
    if step.observation[run] >= rules.observations:
        raise ValueError("the env's kernel started at an observation outside its space")


@entry
def _reset(env: EnvKernel, step: Step, rules: Rules) -> None:
    for run in range(np.uint64(0), np.uint64(len(step.age))):
        _start_episode(env, step, rules, run)


@entry
def _play(env: EnvKernel, agent: AgentKernel, watcher: Watcher, step: Step, rules: Rules, until: int, most: int) -> int:
    """Play until every run's clock reads `until`, or for `most` steps. Returns what is left of `most`."""
    clock = step.episodes if rules.in_episodes else step.steps
    for first in range(0, len(clock), rules.width):
        runs = range(np.uint64(first), np.uint64(min(first + rules.width, len(clock))))  # Unsigned indices vectorise.
        while clock[first] < until and most > 0:
            most -= len(runs)
            look(agent, step, runs)
            agent.act(step, runs)
            for run in runs:
                if step.action[run] >= rules.actions:
                    raise ValueError("the agent's kernel chose an action outside the action space")
                observation, reward, terminated, step.regret[run] = env.step(run, step.action[run])
                if not (0 <= observation < rules.observations and abs(reward) <= 1e3 * LARGEST):
                    raise ValueError("the env's kernel gave an observation outside its space, or a non-finite reward")
                step.next_observation[run], step.reward[run], step.terminated[run] = observation, reward, terminated
                step.truncated[run] = step.age[run] + 1 >= rules.limit
            agent.update(step, runs)
            for run in runs:
                step.steps[run] += 1
                if step.terminated[run] or step.truncated[run]:
                    step.episodes[run] += 1
                    _start_episode(env, step, rules, run)
                else:
                    step.observation[run], step.age[run] = step.next_observation[run], step.age[run] + 1
            watcher.record(step, runs)
    return most


class Loop:
    """Plays in stretches of about a twentieth of a second, so that Python gets turns for progress and Ctrl-C."""

    def __init__(self, env: EnvKernel, agent: AgentKernel, watcher: Watcher, step: Step, rules: Rules) -> None:
        self._parts = env, agent, watcher, step, rules
        self._stretch = max(1, 2_000_000 // (rules.observations * rules.actions))
        _play(*self._parts, 0, 0)  # Compiles, outside anyone's stopwatch.

    def reset(self) -> None:
        env, _, _, step, rules = self._parts
        _reset(env, step, rules)

    def play(self, until: int, between: Callable[[], None] = lambda: None) -> None:
        while True:
            began = time.perf_counter()
            if _play(*self._parts, until, self._stretch) > 0:
                return
            self._stretch = 1 + int(self._stretch * min(16, 0.05 / (time.perf_counter() - began + 1e-9)))
            between()
