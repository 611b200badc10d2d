"""An agent whose rule is a compiled kernel: it checks its input and hands it to a block of one run."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from agents.core import generators, hooks, kernel_state, making, misspellings, spaces
from agents.core.actions import Actions
from agents.core.base import OnStep
from agents.core.budget import Budget
from agents.core.hooks import AgentKernel, for_problem
from agents.core.loop import Loop, LoopSettings, NoRecorder, Recorder, act_once, exploit_once, update_once
from agents.core.observations import Flattened, Indexed, Reader
from agents.core.online import OnlineAgent
from agents.core.python_env import PythonEnv
from agents.core.step import Step
from agents.core.stepping import StepResult, checked_reward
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

    _REBUILT = (*OnlineAgent._REBUILT, "kernel", "_step", "_stand_in_random", "_observations", "_actions")
    _REBUILT += ("_act_once", "_update_once")

    def __init__(self, env: Env | str, seed: int | None = None) -> None:
        super().__init__(env, seed)
        self._actions = self._action_reader()
        self._observations = self._reader()
        self._act_once, self._update_once = Repeated(act_once), Repeated(update_once)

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

    def blank_step(self, runs: int) -> Step:
        return Step.blank(self._observations.blank(runs), self._actions.blank(runs))

    @property
    def takes_the_loop(self) -> bool:
        """Whether the compiled loop skips nothing that a subclass has added."""
        return not any(map(self._overrides, _BYPASSED))

    @property
    def is_all_in_its_kernel(self) -> bool:
        """Whether a kernel can stand for the agent, as it does in a block of runs and when it is scored."""
        return self.takes_the_loop and not any(map(self._overrides, _ASKED_OF_EACH_RUN))

    def runs_compiled_on(self, source: KernelEnv | None) -> bool:
        """Whether the two kernels can be fused."""
        sees_alike = source is not None and bool(self._observations.count) == bool(source.observation_count)
        return sees_alike and self.takes_the_loop

    @contextmanager
    def loop_on_own_env(
        self,
        budget: Budget,
        recorder: Recorder,
        on_step: OnStep | None = None,
        scored: Callable[[float], float] | None = None,
        has_regret: bool = False,
    ) -> Iterator[Loop]:
        """A loop that steps the env in Python, and goes on from where the agent is."""
        self.kernel = self.fit(self.kernel, budget, self._step)
        # The env or `on_step` may call `act`, which writes to the agent's own step.
        step = self._step._replace(observation=self._observations.blank(1), action=self._actions.blank(1))
        env = _OwnEnv(self, step, scored, has_regret)
        settings = self.settings_for(budget.episode_limit(self.env), budget.in_episodes)
        core = self.env.unwrapped
        with generators.installed(self._generators):
            self._join_env()
            step.age[0] = self._age
            try:
                env.show(self._observation, "step" if self._age else "reset")
                step.observation[:] = env.seen
                kernel = for_problem(self.kernel, core.kernel if isinstance(core, KernelEnv) else None)
                yield Loop(env.make_kernel(on_step and partial(env.report, on_step)), kernel, recorder, step, settings)
            finally:
                env.update_agent()

    def settings_for(self, limit: int, in_episodes: bool) -> LoopSettings:
        """Those of a loop on an env in Python."""
        counts = self._observations.count, self._actions.count
        return LoopSettings(*counts, limit, in_episodes, width=1, bounds=self._actions.bounds)

    def env_for_scoring(self, step: Step, scored: Callable[[float], float]) -> PythonEnv:
        """Playing on it leaves the agent as it is."""
        return PythonEnv(self.env, copy.deepcopy(self._observations), self._actions, step, scored)

    def act(self, observation: Any) -> Any:
        self._step.observation[0] = self._observations.encode(observation)
        self._act_once(self.kernel, self._step)
        return self._actions.take(self._step.action[0])

    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        action, reward, step = self._actions.encode(action), checked_reward(reward), self._step
        terminated, truncated = checks.flag("terminated", terminated), checks.flag("truncated", truncated)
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
        self._step.age[0] = 0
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
        space, name = self.observation_space, type(self).__name__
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
        table = np.array(probabilities(seen)[0]).reshape(len(seen), self.action_count)
        return table if is_batch else table[0]

    def _overrides(self, method: str) -> bool:
        """Whether a user has."""
        owner = next(cls for cls in type(self).__mro__ if method in vars(cls))
        return method in vars(self) or not making.is_ours(owner)

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        self._learn_on(compiled_source(self) if on_step is None else None, budget, on_step)

    def _learn_on(self, source: KernelEnv | None, budget: Budget, on_step: OnStep | None) -> None:
        """`source` is the kernel env that may be stepped in place of the agent's own."""
        if self.takes_the_loop and not source:
            with self.loop_on_own_env(budget, NoRecorder(), on_step) as loop:
                loop.play(self._clock(budget) + budget.amount, between=self._raise_if_diverged)
            return
        self.kernel = self.fit(self.kernel, budget, self._step)
        if source:
            self._learn_compiled(source, budget)
        else:
            super()._learn(budget, on_step)

    def _learn_compiled(self, source: KernelEnv, budget: Budget) -> None:
        """Takes over the env's state, and leaves the env as if it had been stepped."""
        core, step, was_reset = self.env.unwrapped, self._step, self._join_env()
        env: Any = source.kernel
        step.observation[0], step.age[0] = self._observations.encode(self._observation), self._age
        if source is not core:
            env = source.make_kernel(self._stand_in_random)
            if not was_reset:
                env.state[0] = getattr(core, inspection.state_name(core))
        steps, episodes = int(step.steps[0]), int(step.episodes[0])
        try:
            settings = LoopSettings.of(source, self.env, budget, 1)
            loop = Loop(env, for_problem(self.kernel, env), NoRecorder(), step, settings)
            if was_reset and source is not core:
                loop.reset()
            loop.play(budget.amount + (episodes if budget.in_episodes else steps))
        finally:
            self._observation, self._age = source.shown(step.observation), int(step.age[0])
            self.num_timesteps += int(step.steps[0]) - steps
            self.num_episodes += int(step.episodes[0]) - episodes
            if source is not core:
                setattr(core, inspection.state_name(core), env.state[0].copy())
            inspection.set_elapsed_steps(self.env, self._age)


class _OwnEnv(PythonEnv):
    """An agent's env while the agent learns on it. It keeps the agent's counts, which anyone may read meanwhile."""

    def __init__(self, agent: KernelAgent, step: Step, scored: Any, has_regret: bool) -> None:
        super().__init__(agent.env, agent._observations, agent._actions, step, scored, has_regret)
        self._agent = agent
        self._attributes = vars(agent)  # A subclass's `__setattr__` would cost as much as the rest of a step.
        self._episode_offset = agent.num_episodes - step.episodes.item()  # Only the kernel counts a user's own loop.

    def start_episode(self) -> Any:
        self._attributes["num_episodes"] = self._episode_offset + self._step.episodes.item()
        return self._agent._reset_env()

    def note(self, result: StepResult) -> None:
        self._attributes["num_timesteps"] += 1
        self._latest = result

    def report(self, on_step: OnStep) -> None:
        self.update_agent()
        _, reward, terminated, _, info = self._latest
        on_step(reward, terminated, self._step.truncated.item(), info)

    def update_agent(self) -> None:
        self._attributes["_observation"] = spaces.own(self.observation)
        self._attributes["_age"] = self._step.age.item()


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
