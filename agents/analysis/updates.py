"""Sampling an agent's own update, from copies of it whose policy is held still."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agents.core import generators, kernel_state
from agents.core.budget import Budget
from agents.core.hooks import for_problem
from agents.core.kernel_agent import KernelAgent, compiled_source
from agents.core.loop import Loop, LoopSettings, NoRecorder
from agents.core.step import Step
from agents.parts.episodes import Episodes
from agents.parts.learner import Learner
from agents.parts.optimizers import Ascent
from agents.parts.trajectory import Buffer
from gym_bandits import inspection
from gym_bandits.checks import Array
from gym_bandits.compiled.callbacks import Callback
from gym_bandits.envs import KernelEnv
from gym_bandits.streams import Role, Streams, run_seeds


class Hold(NamedTuple):
    """A recorder for a rule that may learn within an episode. It moves each step's change out of the whole table."""

    tables: Array  # [run, observation, action]
    held: Array  # [observation, action]
    changes: Array

    def record(self, step: Step, runs: range) -> None:
        for run in runs:
            for row in range(self.held.shape[0]):
                for action in range(self.held.shape[1]):
                    self.changes[run, row, action] += self.tables[run, row, action] - self.held[row, action]
                    self.tables[run, row, action] = self.held[row, action]


def preferences_of(agent: Any) -> Array:
    """A view, as [observation, action], of the agent's `preferences` or else its kernel's."""
    table = getattr(agent, "preferences", getattr(getattr(agent, "kernel", None), "preferences", None))
    shape = getattr(agent.observation_space, "n", 0), getattr(agent.action_space, "n", 0)
    if not isinstance(table, np.ndarray) or table.squeeze().shape != np.empty(shape).squeeze().shape:
        raise ValueError(f"{type(agent).__name__} has no table called preferences, as [observation, action]")
    return table.reshape(shape)


def episodes_per_update(agent: Any) -> int:
    return int(getattr(agent, "episodes_per_update", 1))


def step_size_of(agent: Any) -> float:
    return float(getattr(agent, "step_size", None) or 1.0)


def sample_updates(agent: Any, copies: int, warm_up: int, seed: int, measured: int = 1) -> Iterator[Array]:
    """Blocks of [copy, observation, action]: the mean of a copy's `measured` updates, per unit of step size."""
    play: Callable[..., Array] = _play_in_python
    size = 64
    if source := compiled_source(agent):
        memory = kernel_state.bytes_for_a_run(lambda runs: _copies(agent, run_seeds(0, range(runs))))
        play = partial(_play_compiled, source)
        size = max(1, 2**22 // memory)
    for first in range(0, copies, size):
        seeds = run_seeds(seed, range(first, min(first + size, copies)))
        yield play(agent, seeds, warm_up, measured) / (measured * step_size_of(agent))


def _play_compiled(source: KernelEnv, agent: Any, seeds: Array, warm_up: int, measured: int) -> Array:
    block = _copies(agent, seeds)
    held = np.array(preferences_of(agent))
    step = agent.blank_step(len(seeds))
    tables = _tables_in(block, agent, len(seeds))
    hold = Hold(tables, held, np.zeros(tables.shape))
    learns_only_at_the_end = type(block).update is Learner.update
    recorder: Any = NoRecorder() if learns_only_at_the_end else hold
    settings = LoopSettings.of(source, agent.env, Budget(1, in_episodes=True), width=1)
    env = source.make_kernel(Streams.seeded(seeds, Role.ENV))
    loop = Loop(env, for_problem(block, env), recorder, step, settings)
    loop.reset()
    changes = hold.changes
    for update in range(warm_up + measured):
        if update:
            tables[:] = held
        if update == warm_up > 0:
            changes[:] = 0
        loop.play((update + 1) * episodes_per_update(agent))
        if update >= warm_up:
            changes += tables - held
    return changes


def _play_in_python(agent: Any, seeds: Array, warm_up: int, measured: int) -> Array:
    env = copy.deepcopy(agent.env)
    held = np.array(preferences_of(agent))
    return np.array([_play_copy(agent, env, held, seed, warm_up, measured) for seed in seeds.tolist()])


def _play_copy(agent: Any, env: inspection.Env, held: Array, seed: int, warm_up: int, measured: int) -> Array:
    double = agent._double(np.random.default_rng([seed, Role.AGENT]))
    change = np.zeros(held.shape)
    vars(double).update(env=env, seed=seed, _env_position=None, _generators=generators.seeded(seed))
    if isinstance(agent, KernelAgent):
        double.kernel = _copies(agent, np.array([seed]))

    def hold(*_: Any) -> None:
        table = preferences_of(double)
        change[:], table[:] = change + (table - held), held

    for updates in (warm_up, measured):
        change[:] = 0
        if updates:
            double.learn(episodes=updates * episodes_per_update(agent), on_step=hold)
    return change


def _copies(agent: Any, seeds: Array) -> Any:
    """A block whose runs know what the agent knows, but draw anew, hold no steps, and follow plain ascent."""
    block = agent.make_kernel(Streams.seeded(seeds, Role.AGENT))
    _copy_into(block, agent.kernel)
    if not isinstance(block, Learner):
        return block
    rule: Any = block.rule
    return block._replace(rule=rule._replace(optimizer=Ascent()))


def _copy_into(block: Any, own: Any) -> None:
    if isinstance(block, np.ndarray) and block.flags.writeable and block is not own:
        block[...] = own
    elif isinstance(block, tuple) and not isinstance(block, Streams | Episodes | Buffer | Callback):
        for part, own_part in zip(block, own, strict=True):
            _copy_into(part, own_part)


def _tables_in(block: Any, agent: Any, runs: int) -> Array:
    """A view, as [run, observation, action], of the array that stands where the agent's kernel has its preferences."""
    table = preferences_of(agent)
    for own, part in zip(kernel_state.parts(agent.kernel), kernel_state.parts(block), strict=False):
        if isinstance(own, np.ndarray) and own.size == table.size and np.shares_memory(own, table):
            run_axis = int(np.argmax(np.array(part.shape) != own.shape))
            return np.asarray(np.moveaxis(part, run_axis, 0).reshape(runs, *table.shape))
    raise ValueError(f"{type(agent).__name__}.preferences must be a view of an array of its kernel, not a copy")
