"""An agent whose rule is a compiled kernel: it checks its input and hands it to a block of one run."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from agents import spaces
from agents.base import Budget, OnStep
from agents.loop import AgentKernel, Loop, Nobody, Rules, Step
from agents.online import OnlineAgent, checked_reward
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.envs.base import KernelEnv, start_episode
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams

_PARTS = ("kernel", "_step", "_table_random")
_FROM_THE_ENV = ("observation_count", "action_count")  # Compiled code trusts these, so no file may set them.


class KernelAgent(OnlineAgent):
    """Write `make_kernel`. The kernel sees observations and actions as indices from 0."""

    def __init__(self, env: Env | str, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._fit_spaces()

    @abstractmethod
    def make_kernel(self, random: Streams) -> AgentKernel:
        """A block with one fresh learner for each stream."""

    @cached_property
    def kernel(self) -> Any:
        return self.make_kernel(Streams.seeded(self.seed, Role.AGENT))

    @property
    def fusable(self) -> bool:
        """Whether running the kernel directly skips nothing that a subclass has added."""
        methods = ("act", "update", "learn", "action_probabilities", "abandon_episode")
        return all(self._keeps(name) and name not in vars(self) for name in methods)

    def act(self, observation: Any) -> Any:
        self._step.observation[0] = self._row(observation)
        _act(self.kernel, self._step)
        if self._step.action[0] >= self.action_count:
            raise ValueError("the agent's kernel chose an action outside the action space")
        return int(self._step.action[0]) + int(self.action_space.start)

    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        action, reward = spaces.index(self.action_space, action, "action"), checked_reward(reward)
        terminated, truncated = checks.flag("terminated", terminated), checks.flag("truncated", truncated)
        row, next_row = self._row(observation), self._row(next_observation)
        _update(self.kernel, self._step, row, action, reward, next_row, terminated, truncated)

    def abandon_episode(self) -> None:
        self._step.age[0] = 0

    def action_probabilities(self, observation: Any) -> Array:
        if not hasattr(self.kernel, "probabilities"):
            return super().action_probabilities(observation)
        return self._read(self.kernel.probabilities, observation)

    def learned_probabilities(self, observation: Any) -> Array:
        if not hasattr(self.kernel, "greedy_probabilities"):
            return super().learned_probabilities(observation)
        return self._read(self.kernel.greedy_probabilities, observation)

    @property
    def has_updated(self) -> bool:
        return bool(np.all(updated(self.kernel)))

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(self.kernel, "probabilities") or not self._keeps("action_probabilities")

    def get_state(self) -> dict[str, Any]:
        state = {name: value for name, value in super().get_state().items() if name not in _FROM_THE_ENV}
        return state | {name: self._arrays(name) for name in _PARTS}

    def set_state(self, state: dict[str, Any]) -> None:
        for name in _PARTS:
            copy_into(self._arrays(name), state[name])
        super().set_state({name: value for name, value in state.items() if name not in _PARTS + _FROM_THE_ENV})

    def adopt_first_run(self, kernel: Any, step: Step) -> None:
        """Become the first learner of a block."""
        for (_, own), (_, block) in zip(arrays(self.kernel), arrays(kernel), strict=True):
            own[...] = block[tuple(map(slice, own.shape))]
        self.num_timesteps, self.num_episodes = int(step.steps[0]), int(step.episodes[0])
        self._env_position = ""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed:
            raise AttributeError(f"{name} is fixed once this agent is built; build a new one to change it")
        super().__setattr__(name, value)

    @cached_property
    def _step(self) -> Step:
        return Step.blank(1)

    @cached_property
    def _table_random(self) -> Streams:
        """For stepping through one of Gymnasium's tables in place of its env."""
        return Streams.seeded(self.seed, Role.ENV)

    def _read(self, probabilities: Callable[[Array], Array], observation: Any) -> Array:
        rows = self._rows(observation)
        return np.array(probabilities(rows.ravel())[0]).reshape(*rows.shape, self.action_count)

    def _arrays(self, part: str) -> dict[str, Array]:
        return {"age": self._step.age} if part == "_step" else dict(arrays(getattr(self, part)))

    def _keeps(self, method: str) -> bool:
        """Whether a method is ours, and not a user's."""
        return bool(getattr(type(self), method).__module__.startswith("agents."))

    def _fit_spaces(self) -> None:
        if not isinstance(self.action_space, gym.spaces.Discrete):
            raise ValueError(f"{type(self).__name__} needs Discrete actions, not {self.action_space}")
        self.observation_count, self.action_count = self._count_rows(), int(self.action_space.n)
        checks.fits("the table's size, observations × actions,", self.observation_count, self.action_count)

    def _count_rows(self) -> int:
        if (rows := spaces.count(self.observation_space)) is None:
            kinds = "Discrete, MultiDiscrete or Tuple observations"
            raise ValueError(f"{type(self).__name__} keeps a table, which needs {kinds}, not {self.observation_space}")
        return rows

    def _row(self, observation: Any) -> int:
        return spaces.index(self.observation_space, observation)

    def _rows(self, observation: Any) -> Array:
        return spaces.indices(self.observation_space, observation)

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        source = inspection.kernel_env(self.env) if self.fusable and on_step is None else None
        if source is None:
            super()._learn(budget, on_step)
        else:
            self._learn_compiled(source, budget)

    def _learn_compiled(self, source: KernelEnv, budget: Budget) -> None:
        """Takes over the env's state, and leaves the env as if it had been stepped."""
        core: Any = self.env.unwrapped
        step, was_reset = self._step, self._join_env()
        env: Any = source.kernel
        if source is not core:  # One of Gymnasium's tables, whose state is `s`.
            env = source.make_kernel(self._table_random)
            env.state[0] = self._observation = start_episode(env) if was_reset else core.s
        step.observation[0], step.age[0] = self._row(self._observation), self._age
        step.steps[0] = step.episodes[0] = 0
        try:
            Loop(env, self.kernel, Nobody(), step, rules(source, self.env, budget, 1)).play(budget.amount)
        finally:
            self._observation, self._age = int(step.observation[0]), int(step.age[0])
            self.num_timesteps += int(step.steps[0])
            self.num_episodes += int(step.episodes[0])
            if source is not core:
                core.s = self._observation
            inspection.set_elapsed_steps(self.env, self._age)


def rules(source: KernelEnv, env: Env, budget: Budget, width: int) -> Rules:
    width = 1 if budget.in_episodes and not source.is_bandit else width
    return Rules(source.observation_count, source.action_count, budget.episode_limit(env), budget.in_episodes, width)


def learned_policies(kernel: Any, observations: Array) -> Array:
    """[run, observation, action]: the policies that are scored."""
    return np.asarray(getattr(kernel, "greedy_probabilities", kernel.probabilities)(observations))


def updated(kernel: Any) -> Any:
    """Whether each run has made its first update."""
    return kernel.has_updated() if hasattr(kernel, "has_updated") else True


def arrays(kernel: Any, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Every array of a kernel, by name, except its working space: the fields whose names start with `scratch`."""
    for name, value in zip(kernel._fields, kernel, strict=True):
        if hasattr(value, "_fields"):
            yield from arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and not name.startswith("scratch"):
            yield prefix + name, value


def copy_into(own: dict[str, Array], saved: dict[str, Any]) -> None:
    for name, array in own.items():
        if saved[name].shape != array.shape:
            raise ValueError(f"{name} has shape {saved[name].shape}, not {array.shape}")
        array[...] = saved[name]


@entry
def _act(agent: Any, step: Step) -> None:
    runs = range(np.uint64(0), np.uint64(1))
    agent.look(step, runs)
    agent.act(step, runs)


@entry
def _update(
    agent: Any, step: Step, row: int, action: int, reward: float, next_row: int, ended: bool, cut: bool
) -> None:
    step.observation[0], step.action[0], step.reward[0], step.next_observation[0] = row, action, reward, next_row
    step.terminated[0], step.truncated[0] = ended, cut
    runs = range(np.uint64(0), np.uint64(1))
    agent.look(step, runs)
    agent.update(step, runs)
    step.age[0] = 0 if ended or cut else step.age[0] + 1
