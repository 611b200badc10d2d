"""All the runs of one agent: how they are cut into units of work, and how a unit is played."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from agents.base import Agent, Budget
from agents.experiments.outcome import Outcome, Points
from agents.experiments.problem import Instance, Problem
from agents.experiments.recorder import Recorder
from agents.kernel_agent import KernelAgent, arrays, rules
from agents.loop import Loop
from gym_bandits.checks import Array
from gym_bandits.inlining import is_ours
from gym_bandits.exact.limited import MOST_WORK
from gym_bandits.streams import Role, Streams, run_seeds

Report = Callable[[float, Points], None]  # The runs' worth of work done in a unit, and the first run's curves so far.

_MOST_UNITS = 128
LIVE_SECONDS = 2.0


@dataclass(frozen=True)
class Job:
    problem: Problem
    agent_class: type[Agent]
    arguments: dict[str, Any]
    budget: Budget
    seed: int
    runs: range
    points: int
    exact_points: int | None

    @cached_property
    def template(self) -> Any:
        return self._make_agent(self.problem.example.env, self.runs.start)

    @cached_property
    def is_compiled(self) -> bool:
        fusable = isinstance(self.template, KernelAgent) and self.template.fusable
        return fusable and bool(self.problem.example.compiled) and self.problem.example_serves_all

    def units(self, runs: range) -> list[range]:
        """Stretches of whole blocks. They never depend on the number of workers."""
        size = self._block_size * math.ceil(len(self.runs) / self._block_size / _MOST_UNITS)
        return [runs[first : first + size] for first in range(0, len(runs), size)]

    def play(self, unit: range, report: Report) -> Outcome:
        """The agent of the job's first run comes back too, if that run is in the unit."""
        play_block = self._play_compiled if self.is_compiled else self._play_in_python
        parts: list[Outcome] = []
        for first in range(0, len(unit), self._block_size):
            block = unit[first : first + self._block_size]
            parts = [
                Outcome.join([*parts, play_block(block, _Reporter(report, first, block.start == self.runs.start))])
            ]
            report(first + len(block), {})
        return parts[0]

    def replay(self, run: int) -> Agent:
        """A run is a lone agent with that run's problem and seed."""
        return self._make_agent(self.problem.make(run), run).learn(**self.budget.keywords)

    @cached_property
    def exact_point_count(self) -> int:
        """By default up to 50, as long as they cost well under the training. The last is kept unless it takes ages."""
        mdp = self.problem.example.mdp
        if not (mdp and self.template.gives_probabilities) or len(mdp.state) * (mdp.limit or 0) > MOST_WORK:
            return 0
        if self.exact_points is not None:
            return self.exact_points
        cells = mdp.observation_count * mdp.action_count
        solving = 4e-10 * len(mdp.state) * mdp.limit if mdp.limit else 1e-4 + 1e-6 * len(mdp.state)
        seconds = solving + self.template.probability_seconds * cells
        training = self._steps * (3e-8 if self.is_compiled else 1e-4)
        if seconds > 10 * training and seconds * len(self.runs) > 60:
            return 0
        share = 0.02 if self.problem.example.is_bandit else 0.4  # A bandit's regret already tells the same story.
        return max(1, min(50, int(share * training / seconds)))

    def __reduce__(self) -> Any:
        return Job, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def _steps(self) -> int:
        """A guess at the steps in a run."""
        return self.budget.amount * (20 if self.budget.in_episodes and not self.problem.example.is_bandit else 1)

    @cached_property
    def _block_size(self) -> int:
        if not self.is_compiled:
            return 1
        size = math.ceil(len(self.runs) / min(8, 1 + len(self.runs) * self._steps // 600_000))
        size = size if size < 16 else 16 * math.ceil(size / 16)  # Whole vectors.
        memory = sum(array.nbytes for _, array in arrays(self.template.kernel))
        return max(1, min(size, 512, 2**25 // memory))

    def _make_agent(self, env: Any, run: int) -> Agent:
        seed = int(run_seeds(self.seed, range(run, run + 1))[0])
        agent = self.agent_class(env, **self.arguments, seed=seed)
        if not hasattr(agent, "env"):
            raise ValueError(f"{self.agent_class.__name__}.__init__ must call super().__init__(env, seed)")
        agent.prepare(self.budget)
        return agent

    def _recorder(self, runs: range, instance: Instance, policies: Callable[[], Array], kernel: Any) -> Recorder:
        means = (lambda: kernel().means) if instance.is_bandit else None
        return Recorder(runs, self.budget, self.points, self.exact_point_count, instance.mdp, policies, means)

    def _play_compiled(self, runs: range, reporter: "_Reporter") -> Outcome:
        instance, seeds, template = self.problem.example, run_seeds(self.seed, runs), self.template
        source: Any = instance.compiled
        problems = [np.arange(runs.start, runs.stop)] if self.problem.numbered else []
        env = source.make_kernel(Streams.seeded(seeds, Role.ENV), *problems)
        agent = template.make_kernel(Streams.seeded(seeds, Role.AGENT))
        observations = np.arange(source.observation_count)
        recorder = self._recorder(runs, instance, lambda: agent.probabilities(observations), lambda: env)
        width = max(1, min(len(runs), 2**14 // (source.observation_count * source.action_count)))  # To stay in cache.
        width = max(width, min(len(runs), 32)) if source.is_bandit else width
        loop = Loop(env, agent, recorder.tally, recorder.step, rules(source, instance.env, self.budget, width))
        loop.reset()
        recorder.began = time.perf_counter()
        for clock in recorder.stops:
            loop.play(clock, lambda: reporter(recorder, self.budget))
            recorder.stop(clock)
            reporter(recorder, self.budget)
        # Exact points show any divergence, and the bounds on our own kernels' arguments rule it out.
        unseen = template.gives_probabilities and not self.exact_point_count and not is_ours(type(agent))
        diverged = ~np.isfinite(agent.probabilities(observations)).all((1, 2)) if unseen else False
        outcome = recorder.outcome(diverged, instance.best_value(env) if self.exact_point_count else None)
        if reporter.is_first:
            first: Any = self._make_agent(instance.env, runs.start)
            first.adopt_first_run(agent, recorder.step)
            outcome.agent = first
        return outcome

    def _play_in_python(self, runs: range, reporter: "_Reporter") -> Outcome:
        instance = Instance(self.problem.make(runs.start))
        env, agent = instance.env, self._make_agent(instance.env, runs.start)
        core: Any = env.unwrapped

        def policies() -> Array:
            if agent.diverged:
                return np.full((1, agent.observation_space.n, agent.action_space.n), np.nan)
            return agent.policy_table()[None]

        recorder = self._recorder(runs, instance, policies, lambda: core.kernel)
        stops, clock, losses = recorder.stops[::-1], 0, {}  # type: ignore[var-annotated]
        loss_points = recorder.tally.edges[:-1].tolist()[::-1] if reporter.is_first else []

        def on_step(reward: float, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
            nonlocal clock
            recorder.add(reward, terminated, truncated, info)
            clock += terminated or truncated or not self.budget.in_episodes
            if loss_points and clock == loss_points[-1]:
                loss_points.pop()
                for tag, value in agent.losses().items():
                    losses.setdefault(tag, []).append((clock, value))
            if stops and clock == stops[-1]:
                recorder.stop(stops.pop())
            reporter(recorder, self.budget)

        try:
            agent.learn(**self.budget.keywords, on_step=on_step)
        except FloatingPointError:
            if not agent.diverged:
                raise
            _play_at_random(env, agent.seed, self.budget, on_step, lambda: bool(stops))
        best = (self.problem.example if self.problem.example_serves_all else instance).best_value
        outcome = recorder.outcome(
            agent.diverged, best(getattr(core, "kernel", None)) if self.exact_point_count else None
        )
        if reporter.is_first:
            outcome.agent, outcome.losses = agent, {tag: np.array(rows).T for tag, rows in losses.items()}
        env.close()
        return outcome


class _Reporter:
    """Passes on a block's progress ten times a second, and now and then the curves of the first block."""

    def __init__(self, report: Report, done: int, is_first: bool) -> None:
        self._report, self._done, self.is_first = report, done, is_first
        self._progress_at, self._live_at = time.monotonic() + 0.1, time.monotonic() + LIVE_SECONDS

    def __call__(self, recorder: Recorder, budget: Budget) -> None:
        if (now := time.monotonic()) > self._progress_at:
            recorder.catch_up()
            is_live = self.is_first and now > self._live_at
            self._progress_at, self._live_at = now + 0.1, now + LIVE_SECONDS if is_live else self._live_at
            self._report(self._done + float(recorder.clock.sum() / budget.amount), recorder.so_far() if is_live else {})


def _play_at_random(env: Any, seed: int, budget: Budget, on_step: Any, unfinished: Callable[[], bool]) -> None:
    """Spend the rest of a diverged run's budget, so that it is scored and not dropped."""
    env.action_space.seed(seed)
    limit = budget.episode_limit(env)
    while unfinished():
        env.reset()
        for age in range(1, limit + 1):
            _, reward, terminated, truncated, info = env.step(env.action_space.sample())
            on_step(float(reward), bool(terminated), bool(truncated) or age == limit, info)
            if terminated or truncated or not unfinished():
                break
