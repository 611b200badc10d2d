"""The loop of a lone kernel agent on its own env. It goes on from where the agent left off."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from agents.core import generators, spaces, stepping
from agents.core.base import OnStep
from agents.core.budget import Budget
from agents.core.copies import Copies, contents_of, copy_of
from agents.core.hooks import for_problem
from agents.core.loop import Loop, LoopSettings, NoRecorder, Recorder
from agents.core.python_env import Exchange, PythonEnv, PythonEnvKernel, Scored
from agents.core.step import Step
from gym_bandits import inspection
from gym_bandits.envs.base import KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams

type KernelAgent = Any  # Its module imports this one.

_NO_RECORDER = NoRecorder()


@contextmanager
def compiled(agent: KernelAgent, source: KernelEnv, budget: Budget) -> Iterator[Loop]:
    """`source` is the kernel env that is stepped in place of the agent's own."""
    step = agent._step
    steps_before = int(step.steps[0])
    episodes_before = int(step.episodes[0])
    take_over = _taken_over if agent.n_envs == 1 else _compiled_copies
    try:
        with take_over(agent, source, step) as (env, needs_reset):
            settings = LoopSettings.of(source, agent.env, budget, width=1)
            loop = Loop(env, for_problem(agent.kernel, env), _NO_RECORDER, step, settings)
            if needs_reset:
                loop.reset()
            yield loop
    finally:
        agent.num_timesteps += int(step.steps[0]) - steps_before
        agent.num_episodes += int(step.episodes[0]) - episodes_before


@contextmanager
def _taken_over(agent: KernelAgent, source: KernelEnv, step: Step) -> Iterator[tuple[Any, bool]]:
    """A kernel in the env's state. Afterwards the env is as if it had been stepped."""
    core = agent.env.unwrapped
    is_stand_in = source is not core
    was_reset = agent._join_env()
    step.observation[0] = agent._observations.encode(agent._observation)
    step.age[0] = agent._age
    kernel: Any = source.make_kernel(agent._stand_in_random) if is_stand_in else source.kernel
    if is_stand_in and not was_reset:
        kernel.state[0] = getattr(core, inspection.state_name(core))
    try:
        yield kernel, is_stand_in and was_reset
    finally:
        agent._observation = source.shown(step.observation)
        agent._age = int(step.age[0])
        if is_stand_in:
            setattr(core, inspection.state_name(core), kernel.state[0].copy())
        inspection.set_elapsed_steps(agent.env, agent._age)


@contextmanager
def _compiled_copies(agent: KernelAgent, source: KernelEnv, step: Step) -> Iterator[tuple[Any, bool]]:
    """A kernel with a row for each copy. The agent's env itself is not stepped."""
    copies = agent._copies
    goes_on = bool(copies and copies.kernel and agent._env_is_as_left())
    if goes_on:
        kernel: Any = copies.kernel
        if source is not agent.env.unwrapped:  # A stand-in reads the env anew, since it may have been edited.
            kernel = source.make_kernel(copies.kernel.random)
            kernel.state[:] = copies.kernel.state
        step.observation[:] = copies.observation
        step.age[:] = copies.age
    else:
        agent.drop_copies()
        agent.abandon_episode()
        kernel = source.make_kernel(Streams.seeded(_seeds_of_copies(agent), Role.ENV))
    agent._observation = agent._copies = None  # If this is interrupted, the next call starts anew.
    yield kernel, not goes_on
    agent._copies = Copies(step.observation.copy(), step.age.copy(), kernel)


@contextmanager
def in_python(
    agent: KernelAgent,
    budget: Budget,
    on_step: OnStep | None = None,
    recorder: Recorder = _NO_RECORDER,
    scoring: Callable[[Env], AbstractContextManager[Scored | None]] = lambda env: nullcontext(),
    has_regret: bool = False,
) -> Iterator[Loop]:
    """The env is stepped in Python. `scoring` says which of its rewards the recorder gets."""
    # The env or `on_step` may call `act`, which writes to the agent's own step.
    blank = agent.blank_step(1)
    step = agent._step._replace(observation=blank.observation, action=blank.action)
    exchange = Exchange(step, agent._observations, agent._actions, has_regret)
    with generators.installed(agent._generators):
        others = _join(agent, exchange)
        try:
            with ExitStack() as stack:
                envs = [
                    _CountedEnv(agent, env, exchange, row, stack.enter_context(scoring(env)))
                    for row, env in enumerate([agent.env, *others])
                ]
                stack.callback(envs[0].note_position)
                step.age[0] = agent._age
                envs[0].show(agent._observation, "step" if agent._age else "reset")
                step.observation[:] = exchange.seen

                core = agent.env.unwrapped
                kernel = for_problem(agent.kernel, core.kernel if isinstance(core, KernelEnv) else None)
                watch = partial(_report, envs, on_step) if on_step else None
                settings = agent.settings_for(budget.episode_limit(agent.env), budget.in_episodes)
                yield Loop(PythonEnvKernel.of(envs, watch), kernel, recorder, step, settings)
        finally:
            if others:
                agent._copies = Copies(step.observation.copy(), step.age.copy(), None, others, contents_of(agent.env))


def _report(envs: list[_CountedEnv], on_step: OnStep) -> None:
    envs[0].note_position()
    for env in envs:
        env.report(on_step)


def _join(agent: KernelAgent, exchange: Exchange) -> list[Env]:
    """Gives all copies but the first, and notes where they are. If the first has changed, all start anew."""
    copies = agent._copies
    if agent.n_envs > 1 and not (copies and copies.others and copies.contents == contents_of(agent.env)):
        agent._observation = None
    if not agent._join_env() and copies:
        exchange.seen[:] = copies.observation
        exchange.step.age[:] = copies.age
        return list(copies.others)
    agent.drop_copies()
    others = []
    for row, seed in enumerate(_seeds_of_copies(agent).tolist()[1:], 1):
        env = copy_of(agent.env, agent.env_maker, seed)
        generators.seed_spaces(env, seed)
        PythonEnv(env, exchange, row).show(stepping.reset(env, seed), "reset")
        others.append(env)
    return others


def _seeds_of_copies(agent: KernelAgent) -> Any:
    """As in SB3, copy i has seed + i. Those made later have seeds that have not been used."""
    return np.arange(agent.n_envs, dtype=np.uint64) + np.uint64(agent.seed + agent.num_timesteps)


class _CountedEnv(PythonEnv):
    """An env while an agent learns on it. It keeps the agent's counts, which anyone may read meanwhile."""

    def __init__(self, agent: KernelAgent, env: Env, exchange: Exchange, row: int, scored: Scored | None) -> None:
        super().__init__(env, exchange, row, scored)
        self._agent = agent
        self._row = row
        # A subclass's `__setattr__` would cost as much as the rest of a step.
        self._attributes: dict[str, Any] = agent.__dict__
        self._counted = exchange.step.episodes
        self._offset = agent.num_episodes - self._counted.item()  # Only the kernel counts a user's own loop.

    def start_episode(self) -> Any:
        self._attributes["num_episodes"] = self._offset + self._counted.item()
        return stepping.reset(self.env) if self._row else self._agent._reset_env()

    def note(self, result: stepping.StepResult) -> None:
        self._attributes["num_timesteps"] += 1
        self._latest = result

    def report(self, on_step: OnStep) -> None:
        _, reward, terminated, _, info = self._latest
        on_step(reward, terminated, self.exchange.step.truncated.item(self._row), info)

    def note_position(self) -> None:
        """For the first copy, which is the agent's own env."""
        self._attributes["_observation"] = spaces.own(self.observation)
        self._attributes["_age"] = self.exchange.step.age.item(0)
