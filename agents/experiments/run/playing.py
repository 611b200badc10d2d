"""Playing a unit of work: in compiled blocks where that computes the same thing, and otherwise run by run."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from agents.analysis.scored_rewards import scored_rewards
from agents.core import generators, hooks, own_env, stepping
from agents.core.base import Agent
from agents.core.budget import Budget
from agents.core.hooks import for_problem
from agents.core.kernel_agent import KernelAgent, functions, has_diverged, networks
from agents.core.loop import Loop, LoopSettings
from agents.core.python_env import Scored
from agents.core.step import Step
from agents.experiments.plan.job import Job
from agents.experiments.plan.problem import Instance
from agents.experiments.run import scoring
from agents.experiments.run.outcome import Outcome, Points
from agents.experiments.run.recorder import Recorder
from gym_bandits.checks import Array
from gym_bandits.envs import KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams, run_seeds

Report = Callable[[float, Points], None]  # The runs' worth of work done in a unit, and the first run's curves so far.

LIVE_SECONDS = 2.0
_MOST_LOSS_POINTS = 100
_MOST_TOGETHER = 352
_CACHED_CELLS = 2**14


def play(job: Job, unit: range, report: Report) -> Outcome:
    """The agent of the job's first run comes back too, if that run is in the unit."""
    play_block = _play_compiled if job.is_compiled else _play_in_python
    random_play = scoring.random_play(job, unit)  # First, since making an env again may overwrite its monitor's file.
    parts: list[Outcome] = []
    for first in range(0, len(unit), job.block_size):
        block = unit[first : first + job.block_size]
        outcome = play_block(job, block, _Reporter(report, first, block.start == job.runs.start))
        parts = [Outcome.join([*parts, outcome])]
        report(first + len(block), {})
    return replace(parts[0], random_play=random_play)


def replay(job: Job, run: int, figures: dict[str, Any]) -> Agent:
    """The trained agent of a run, which must earn again the `figures` that it earned then."""
    outcome = play_again(job, run)
    if differing(figures, outcome) or (job.problem.example.mdp and not job.problem.repeats):
        raise ValueError(
            f"run {run} does not play again as it did, so its agent cannot be rebuilt: the code has changed, or the "
            "env draws from a generator that is not seeded, as after np.random.seed(None)"
        )
    if job.is_compiled:  # A lone agent plays the same steps, and leaves its env where the run ended.
        return cast(Agent, job.make_agent(job.problem.make(run), run).learn(**job.budget.keywords))
    return cast(Agent, outcome.agent)


def play_again(job: Job, run: int) -> Outcome:
    """One run by itself, with its env left open."""
    alone = replace(job, runs=range(run, run + 1), exact_points=min(1, job.exact_point_count))
    play_block = _play_compiled if job.is_compiled else partial(_play_run, env=job.problem.make(run))
    return play_block(alone, alone.runs, _Reporter(lambda *_: None, 0, True))


def differing(figures: dict[str, Any], outcome: Outcome) -> list[str]:
    """Which of a run's figures the outcome's only run does not have too."""
    shared = [name for name in figures if name in outcome.per_run]
    return [name for name in shared if not np.isclose(figures[name], outcome.per_run[name][0], 1e-9, 1e-12, True)]


class _Reporter:
    """Passes on a block's progress ten times a second, and now and then the curves of the first block."""

    def __init__(self, report: Report, done: int, is_first: bool) -> None:
        self._report = report
        self._done = done
        self.is_first = is_first
        self._progress_at = time.monotonic() + 0.1
        self._live_at = time.monotonic() + LIVE_SECONDS

    def __call__(self, recorder: Recorder) -> None:
        if (now := time.monotonic()) > self._progress_at:
            recorder.catch_up()
            is_live = self.is_first and now > self._live_at
            self._progress_at = now + 0.1
            self._live_at = now + LIVE_SECONDS if is_live else self._live_at
            self._report(self._done + recorder.runs_done, recorder.so_far() if is_live else {})


def _play_compiled(job: Job, runs: range, report: _Reporter) -> Outcome:
    instance = job.problem.example
    template = job.template
    source: Any = instance.compiled
    seeds = run_seeds(job.seed, runs)
    copies = template.n_envs
    env = _env_kernel(job, runs, copies)
    # A row for each run holds its problem, and plays its scored episodes.
    problem = env if copies == 1 else _env_kernel(job, runs, 1, first_copy=copies)
    step = template.blank_step(len(runs))
    agent = job.make_kernel(runs, step)

    policies = partial(hooks.greedy_probabilities, agent, np.arange(source.observation_count))
    recorder = Recorder(job, runs, step, instance, policies, lambda: problem)
    width = 1 if networks(agent) or copies > 1 else min(len(runs), _width(source))
    settings = LoopSettings.of(source, instance.env, job.budget, width)
    loop = Loop(env, for_problem(agent, env), recorder.kernel, step, settings)
    loop.reset()
    yardsticks = _yardsticks(job, instance, problem)  # Compiles the sweeps, outside the stopwatch.
    losses = agent.latest_losses if hooks.has(agent, hooks.latest_losses) else None
    _play_to_each_stop(job, loop, recorder, report, losses)

    diverged = has_diverged(agent)
    has_tables = template.gives_probabilities and source.observation_count > 0
    if has_tables and not (functions(agent) or job.exact_point_count):  # Exact points would have shown it.
        diverged = diverged | ~np.isfinite(policies()).all((1, 2))
    outcome = recorder.outcome(diverged, hooks.has_updated(agent), yardsticks | {"updates": hooks.update_counts(agent)})
    if report.is_first:
        outcome.agent = first = job.make_agent(instance.env, runs.start)
        outcome.problem = "" if job.problem.is_shipped else instance.model_digest
        first.adopt_first_run(agent, step)
    if job.evaluates:
        player = scoring.player_for(job, agent, source.observation_count, seeds, outcome.per_run["diverged"])
        allowance = scoring.Allowance.of(instance.env, job.budget, job.evaluation_episodes)
        fresh = template.blank_step(len(runs), copies=1)
        returns = scoring.evaluated_returns(player, problem, fresh, settings, allowance, lambda: report(recorder))
        outcome.per_run["evaluated_return"] = returns
    return outcome


def _env_kernel(job: Job, runs: range, copies: int, first_copy: int = 0) -> Any:
    """With a row for each copy of each run. Copy i has the run's problem, and its seed + i."""
    source: Any = job.problem.example.compiled
    seeds = run_seeds(job.seed, runs)[:, None] + np.arange(first_copy, first_copy + copies, dtype=np.uint64)
    problems = [np.arange(runs.start, runs.stop).repeat(copies)] if job.problem.numbered else []
    return source.make_kernel(Streams.seeded(seeds.ravel(), Role.ENV), *problems)


def _play_to_each_stop(
    job: Job, loop: Loop, recorder: Recorder, report: _Reporter, losses: Callable[[], dict[str, float]] | None
) -> None:
    recorder.began = time.perf_counter()
    logs_losses = report.is_first and losses is not None
    loss_points = job.budget.readings(min(job.points, _MOST_LOSS_POINTS)).tolist() if logs_losses else []
    for clock in sorted({*recorder.stops, *loss_points}):
        loop.play(clock, lambda: report(recorder))
        recorder.stop(clock)
        if losses and clock in loss_points:
            recorder.note_losses(clock, losses())
        report(recorder)


def _yardsticks(job: Job, instance: Instance, kernel: Any) -> dict[str, Any]:
    if not (job.solves_yardsticks and instance.mdp):
        return {}
    return instance.yardsticks(kernel, job.budget.scoring_limit(instance.env))


def _width(source: KernelEnv) -> int:
    """Runs step together while their tables fit in the processor's cache, and a few wait for memory together."""
    fitting = _CACHED_CELLS // (max(1, source.observation_count) * max(1, source.action_count))
    return min(_MOST_TOGETHER, max(fitting, 256 if source.is_bandit else 4))


def _play_in_python(job: Job, runs: range, report: _Reporter) -> Outcome:
    with job.problem.make(runs.start) as env:
        outcome = _play_run(job, runs, report, env)
    if not report.is_first:
        return replace(outcome, agent=b"")
    return outcome if job.problem.repeats else replace(outcome, env=env)


def _play_run(job: Job, runs: range, report: _Reporter, env: Env) -> Outcome:
    instance = Instance(env)
    problem = instance.model_digest if report.is_first and not job.problem.is_shipped else ""
    agent = job.make_agent(instance.env, runs.start)
    core = instance.env.unwrapped

    def policies() -> Array:
        shape = 1, agent.observation_space.n, agent.action_space.n
        return np.full(shape, np.nan) if agent.diverged else np.reshape(agent.policy_table(learned=True), shape)

    takes_the_loop = isinstance(agent, KernelAgent) and agent.takes_the_loop
    step = agent._step if takes_the_loop else Step.of_indices(1)
    recorder = Recorder(job, runs, step, instance, policies, lambda: vars(core)["kernel"])
    with generators.installed(generators.seeded(agent.seed, Role.ENV)):
        try:
            if takes_the_loop:
                _learn_in_the_loop(job, agent, instance, recorder, report)
            else:
                with scored_rewards(env) as scored:
                    agent.learn(**job.budget.keywords, on_step=_Listener(job, agent, recorder, report, scored))
        except FloatingPointError:
            if not agent.diverged:
                raise
            with scored_rewards(env) as scored:
                _play_at_random(env, agent.seed, job.budget, _Listener(job, agent, recorder, report, scored))
        known = job.problem.example if job.problem.example_serves_all else instance
        figures = _yardsticks(job, known, _first_kernel(instance)) | {"updates": agent.update_count}
        outcome = recorder.outcome(agent.diverged, agent.has_updated, figures)
        if job.evaluates:
            allowance = scoring.Allowance.of(env, job.budget, job.evaluation_episodes)
            outcome.per_run["evaluated_return"] = scoring.of_agent(job, agent, allowance, lambda: report(recorder))
    return replace(outcome, agent=agent, problem=problem)


def _learn_in_the_loop(job: Job, agent: KernelAgent, instance: Instance, recorder: Recorder, report: _Reporter) -> None:
    agent.kernel = agent.fit(agent.kernel, job.budget, agent._step)
    looping = own_env.in_python(agent, job.budget, None, recorder.kernel, scored_rewards, instance.is_bandit)
    has_losses = hooks.has(agent.kernel, hooks.latest_losses) or agent._overrides("losses")
    try:
        with agent.learning(), looping as loop:
            _play_to_each_stop(job, loop, recorder, report, agent.losses if has_losses else None)
    finally:
        agent.drop_copies()


class _Listener:
    """An `on_step` that feeds the recorder, from wherever its clock stands."""

    def __init__(self, job: Job, agent: Agent, recorder: Recorder, report: _Reporter, scored: Scored) -> None:
        recorder.catch_up()
        self._agent = agent
        self._recorder = recorder
        self._report = report
        self._scored = scored
        self._in_episodes = job.budget.in_episodes
        self._clock = int(recorder.clock[0])
        self._stops = {stop for stop in recorder.stops if stop > self._clock}
        self._loss_points = set(recorder.tally.edges.tolist() if report.is_first else ())

    @property
    def is_done(self) -> bool:
        return not self._stops

    def __call__(self, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
        self._recorder.add(self._scored(reward), terminated, truncated, info)
        if terminated or truncated or not self._in_episodes:
            self._clock += 1
            if self._clock in self._loss_points:
                self._recorder.note_losses(self._clock, self._agent.losses())
            if self._clock in self._stops:
                self._stops.remove(self._clock)
                self._recorder.stop(self._clock)
        self._report(self._recorder)


def _first_kernel(instance: Instance) -> Any:
    """Where a kernel holds the run's problem: that kernel, before any drift."""
    core: Any = instance.env.unwrapped
    return core.make_kernel(Streams.seeded(0, Role.ENV)) if instance.has_own_rewards else None


def _play_at_random(env: Env, seed: int, budget: Budget, on_step: _Listener) -> None:
    """Spend the rest of a diverged run's budget, so that it is scored and not dropped."""
    env.action_space.seed(seed)
    limit = budget.episode_limit(env)
    while not on_step.is_done:
        stepping.reset(env)
        for age in range(1, limit + 1):
            _, reward, terminated, truncated, info = stepping.step(env, env.action_space.sample())
            on_step(reward, terminated, truncated or age == limit, info)
            if terminated or truncated or on_step.is_done:
                break
