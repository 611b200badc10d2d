"""An agent whose rule is a compiled kernel: it checks its input and hands it to a block of one run."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from agents.core import hooks, kernel_state, making, misspellings, own_env, spaces
from agents.core.actions import Actions
from agents.core.base import OnStep
from agents.core.budget import Budget
from agents.core.copies import Copies
from agents.core.hooks import AgentKernel
from agents.core.loop import LoopSettings, act_once, exploit_once, update_once
from agents.core.observations import Flattened, Indexed, Reader
from agents.core.online import OnlineAgent
from agents.core.python_env import Exchange, PythonEnv, PythonEnvKernel, Scored
from agents.core.step import Step, StepOfCopies
from agents.core.stepping import checked_reward
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.compiled import Repeated
from gym_bandits.envs.base import KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams

# The compiled loop calls the kernel in place of these.
_BYPASSED = ("act", "update", "learn", "action_probabilities", "learned_probabilities", "abandon_episode")
# A block of runs has no agent of each run's own to ask these of.
_ASKED_OF_EACH_RUN = ("losses", "has_updated", "update_count", "diverged", "predict", "player")
MOST_WEIGHT = 1e15  # A network with a larger one counts as diverged.


class KernelAgent(OnlineAgent):
    """Write `make_kernel`. The kernel sees a discrete observation as an index from 0, and any other as a row."""

    n_envs = 1  # The copies of its env. A kernel that may have several reads `step.rows(run)`.
    env_maker: Callable[[], Env] | None = None  # Makes another. Without it, `env` is copied.
    _copies: Copies | None = None
    _REBUILT = (*OnlineAgent._REBUILT, "kernel", "_step", "_stand_in_random", "_observations", "_actions")
    _REBUILT += ("_act_once", "_update_once", "env_maker", "_copies")

    def __init__(self, env: Env | str, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._actions = self._action_reader()
        self._observations = self._reader()
        self._act_once = Repeated(act_once)
        self._update_once = Repeated(update_once)

    @abstractmethod
    def make_kernel(self, random: Streams) -> AgentKernel:
        """A block with one fresh learner for each stream."""

    @cached_property
    def kernel(self) -> Any:
        kernel = self.make_kernel(Streams.seeded(self.seed, Role.AGENT))
        misspellings.refuse_in(kernel, type(self))
        return kernel

    @property
    def observation_count(self) -> int:
        """The rows of a table."""
        return self._observations.count or Indexed(self.observation_space, type(self).__name__).count

    @property
    def feature_count(self) -> int:
        """The length of an observation's row."""
        return self._observations.blank(1).size

    @property
    def action_count(self) -> int:
        self._require_discrete_actions()
        return self._actions.count

    def fit(self, kernel: Any, budget: Budget, step: Step) -> Any:
        """The kernel, ready to go on from `step` for this budget."""
        return kernel

    def blank_step(self, runs: int, copies: int | None = None) -> Step:
        """By default with the agent's own number of copies."""
        rows = runs * (copies or self.n_envs)
        kind = Step if rows == runs else StepOfCopies
        return kind.blank(self._observations.blank(rows), self._actions.blank(rows), runs)

    @property
    def takes_the_loop(self) -> bool:
        """Whether the compiled loop skips nothing that a subclass has added."""
        return not any(map(self._overrides, _BYPASSED))

    @property
    def is_all_in_its_kernel(self) -> bool:
        """Whether a kernel can stand for the agent, as it does in a block of runs and when it is scored."""
        return self.takes_the_loop and not any(map(self._overrides, _ASKED_OF_EACH_RUN))

    @property
    def knows_its_likeliest(self) -> bool:
        """Whether compiled code can take it. For observations that are rows, it cannot ask `probabilities`."""
        has_hook = hooks.has(self.kernel, hooks.act_likeliest) or hooks.has(self.kernel, hooks.exploit)
        return has_hook or bool(self._observations.count) or not self.gives_probabilities

    def runs_compiled_on(self, source: KernelEnv | None) -> bool:
        """Whether the two kernels can be fused."""
        sees_alike = source is not None and bool(self._observations.count) == bool(source.observation_count)
        return sees_alike and self.takes_the_loop

    def settings_for(self, limit: int, in_episodes: bool) -> LoopSettings:
        """Those of a loop on an env in Python."""
        counts = self._observations.count, self._actions.count
        return LoopSettings(*counts, limit, in_episodes, width=1, bounds=self._actions.bounds)

    def env_for_scoring(self, step: Step, scored: Scored) -> PythonEnvKernel:
        """Playing on it leaves the agent as it is."""
        exchange = Exchange(step, copy.deepcopy(self._observations), self._actions)
        return PythonEnvKernel.of([PythonEnv(self.env, exchange, scored=scored)])

    def drop_copies(self) -> None:
        """Close those of its env. The next `learn` makes them anew."""
        if self._copies:
            self._copies.close()
        self._copies = None

    def act(self, observation: Any) -> Any:
        self._step.observation[0] = self._observations.encode(observation)
        self._act_once(self.kernel, self._step)
        return self._actions.take(self._step.action[0])

    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        action = self._actions.encode(action)
        reward = checked_reward(reward)
        step = self._step
        terminated = checks.flag("terminated", terminated)
        truncated = checks.flag("truncated", truncated)
        step.observation[0] = step.next_observation[0] = self._observations.encode(observation)
        try:
            step.next_observation[0] = self._observations.encode(next_observation)
        except spaces.BadObservation:
            if not terminated:  # Nothing follows an end, so envs get away with showing anything there.
                raise
        step.action[0] = action
        self._before_update()
        self._update_once(self.kernel, step, reward, terminated, truncated)

    def abandon_episode(self) -> None:
        self._step.age[:] = 0
        hooks.abandon_episode(self.kernel)

    def action_probabilities(self, observation: Any) -> Array:
        if not (hooks.has(self.kernel, hooks.probabilities) and self._actions.count):
            return super().action_probabilities(observation)
        return self._read(self.kernel.probabilities, observation)

    def learned_probabilities(self, observation: Any) -> Array:
        if not hooks.has(self.kernel, hooks.greedy_probabilities):
            return super().learned_probabilities(observation)
        return self._read(self.kernel.greedy_probabilities, observation)

    @property
    def gives_probabilities(self) -> bool:
        is_written = hooks.has(self.kernel, hooks.probabilities) or self._overrides("action_probabilities")
        return is_written and bool(self._actions.count)

    @property
    def has_updated(self) -> bool:
        return bool(np.all(hooks.has_updated(self.kernel)))

    @property
    def update_count(self) -> int | None:
        counts = hooks.update_counts(self.kernel)
        return None if counts is None else int(counts[0])

    @property
    def diverged(self) -> bool:
        return bool(np.any(has_diverged(self.kernel))) or super().diverged

    def losses(self) -> dict[str, float]:
        return hooks.latest_losses(self.kernel)

    def get_state(self) -> dict[str, Any]:
        attributes = {name: value for name, value in super().get_state().items() if name not in self._fixed}
        return attributes | {"kernel": kernel_state.stored(self.kernel), "loop": kernel_state.stored(self._loop_state)}

    def set_state(self, state: dict[str, Any]) -> None:
        self._make_room(state["kernel"])
        kernel_state.restore(self.kernel, state["kernel"], self._observations.count)
        kernel_state.restore(self._loop_state, state["loop"], 0)
        for function in functions(self.kernel):
            function.moved(0)
        super().set_state({name: value for name, value in state.items() if name not in ("kernel", "loop")})

    def adopt_first_run(self, kernel: Any, step: Step) -> None:
        """Become the first learner of a block."""
        self._make_room(saved := kernel_state.stored(kernel))
        kernel_state.restore(self.kernel, saved, self._observations.count, from_a_block=True)
        self.num_timesteps = self._step.steps[0] = int(step.steps[0])
        self.num_episodes = self._step.episodes[0] = int(step.episodes[0])
        self._env_position = ""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fixed:
            raise AttributeError(f"{name} is fixed once this agent is built; build a new one to change it")
        super().__setattr__(name, value)

    def _exploiting(self, rng: np.random.Generator) -> OnlineAgent:
        double = self._double(rng)
        vars(double)["_act_once"] = Repeated(exploit_once)
        return double

    def _action_reader(self) -> Actions:
        return Actions(self.action_space, type(self).__name__)

    def _make_room(self, saved: dict[str, Array]) -> None:
        """For a kernel that grows, before it takes up what was `saved`."""

    def _before_update(self) -> None:
        """For a kernel that needs Python's help with a step that comes through `update`."""

    def _clock(self, budget: Budget) -> int:
        return int((self._step.episodes if budget.in_episodes else self._step.steps)[0])

    def _reader(self) -> Reader:
        space = self.observation_space
        name = type(self).__name__
        if (count := spaces.count(space)) is None:
            return Flattened(space, name)
        checks.fits("the table's size, observations × actions,", count, self._actions.count or 1)
        return Indexed(space, name)

    def _require_discrete_actions(self) -> None:
        if not self._actions.count:
            raise ValueError(f"{type(self).__name__} needs Discrete actions, not {self.action_space}")

    @cached_property
    def _step(self) -> Step:
        return self.blank_step(1)

    @cached_property
    def _stand_in_random(self) -> Streams:
        """For a kernel that is stepped in place of one of Gymnasium's envs."""
        return Streams.seeded(self.seed, Role.ENV)

    @property
    def _loop_state(self) -> dict[str, Array]:
        clocks = {name: getattr(self._step, name) for name in ("age", "steps", "episodes")}
        return clocks | {"random": self._stand_in_random.counters}

    def _read(self, probabilities: Callable[[Array], Array], observation: Any) -> Array:
        seen, is_batch = self._observations.encode_all(observation)
        table = np.array(probabilities(seen)[0])
        if table.size != len(seen) * self.action_count:
            raise ValueError(f"{probabilities.__qualname__} must give [run, observation, action]")
        table = table.reshape(len(seen), self.action_count)
        return table if is_batch else table[0]

    def _overrides(self, method: str) -> bool:
        """Whether a user has."""
        owner = next(cls for cls in type(self).__mro__ if method in vars(cls))
        return method in vars(self) or not making.is_ours(owner)

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        self._learn_on(compiled_source(self) if on_step is None else None, budget, on_step)

    def _learn_on(self, source: KernelEnv | None, budget: Budget, on_step: OnStep | None) -> None:
        """`source` is the kernel env that may be stepped in place of the agent's own."""
        self.kernel = self.fit(self.kernel, budget, self._step)
        until = self._clock(budget) + budget.amount
        if source:
            with own_env.compiled(self, source, budget) as loop:
                loop.play(until)
        elif self.takes_the_loop:
            with own_env.in_python(self, budget, on_step) as loop:
                loop.play(until, between=self._raise_if_diverged)
        elif self.n_envs == 1:
            super()._learn(budget, on_step)
        else:
            overridden = next(filter(self._overrides, _BYPASSED))
            raise ValueError(f"{type(self).__name__} overrides {overridden}, so it cannot have n_envs above 1")


def compiled_source(agent: Any) -> KernelEnv | None:
    """The env that the agent's kernel can be fused with, if any. For one of Gymnasium's, this reads its whole table."""
    if not isinstance(agent, KernelAgent):
        return None
    source = inspection.kernel_env(agent.env)
    return source if agent.runs_compiled_on(source) else None


def functions(kernel: Any) -> list[Any]:
    """The tables, linear functions and networks within a kernel."""
    return [part for part in kernel_state.parts(kernel) if hasattr(part, "parameters") and hasattr(part, "moved")]


def networks(kernel: Any) -> list[Any]:
    return [function for function in functions(kernel) if hasattr(function, "layers")]


def has_diverged(kernel: Any) -> Any:
    """For each run, as far as the parameters of its functions tell."""
    diverged = np.False_
    for function in functions(kernel):
        weights = function.parameters.reshape(len(function.parameters), -1)
        most = MOST_WEIGHT if weights.dtype == np.float32 else np.inf
        diverged = diverged | ~((-most < weights.min(1)) & (weights.max(1) < most))
    return diverged
