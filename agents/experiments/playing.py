"""Playing a unit of work: in compiled blocks where that computes the same thing, and otherwise run by run."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.base import Budget, OnStep
from agents.experiments.job import Job
from agents.experiments.outcome import Outcome, Points
from agents.experiments.problem import Instance
from agents.experiments.recorder import Recorder
from agents.kernel_agent import rules
from agents.loop import Loop
from gym_bandits.checks import Array
from gym_bandits.compiled import classes_in
from gym_bandits.inlining import is_ours
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams, run_seeds

Report = Callable[[float, Points], None]  # The runs' worth of work done in a unit, and the first run's curves so far.

LIVE_SECONDS = 2.0
_MOST_TOGETHER = 352
_CACHED_CELLS = 2**14  # Runs step together only while their tables fit in the processor's cache.


def play(job: Job, unit: range, report: Report) -> Outcome:
    """The agent of the job's first run comes back too, if that run is in the unit."""
    play_block = _play_compiled if job.is_compiled else _play_in_python
    parts: list[Outcome] = []
    for first in range(0, len(unit), job.block_size):
        block = unit[first : first + job.block_size]
        parts = [
            Outcome.join([*parts, play_block(job, block, _Reporter(report, first, block.start == job.runs.start))])
        ]
        report(first + len(block), {})
    return parts[0]


class _Reporter:
    """Passes on a block's progress ten times a second, and now and then the curves of the first block."""

    def __init__(self, report: Report, done: int, is_first: bool) -> None:
        self._report, self._done, self.is_first = report, done, is_first
        self._progress_at, self._live_at = time.monotonic() + 0.1, time.monotonic() + LIVE_SECONDS

    def __call__(self, recorder: Recorder) -> None:
        if (now := time.monotonic()) > self._progress_at:
            recorder.catch_up()
            is_live = self.is_first and now > self._live_at
            self._progress_at, self._live_at = now + 0.1, now + LIVE_SECONDS if is_live else self._live_at
            self._report(self._done + recorder.runs_done, recorder.so_far() if is_live else {})


def _recorder(job: Job, runs: range, instance: Instance, policies: Callable[[], Array], kernel: Any) -> Recorder:
    means = (lambda: kernel().means) if instance.is_bandit else None
    mdp = instance.mdp if job.exact_point_count else None
    return Recorder(runs, job.budget, job.points, job.exact_point_count, mdp, policies, means)


def _play_compiled(job: Job, runs: range, report: _Reporter) -> Outcome:
    instance, seeds = job.problem.example, run_seeds(job.seed, runs)
    source: Any = instance.compiled
    problems = [np.arange(runs.start, runs.stop)] if job.problem.numbered else []
    env = source.make_kernel(Streams.seeded(seeds, Role.ENV), *problems)
    agent = job.template.make_kernel(Streams.seeded(seeds, Role.AGENT))
    observations = np.arange(source.observation_count)
    recorder = _recorder(job, runs, instance, lambda: agent.probabilities(observations), lambda: env)
    fitting = _CACHED_CELLS // (source.observation_count * source.action_count)
    width = min(len(runs), _MOST_TOGETHER, max(fitting, 256 if source.is_bandit else 1))  # Bandits need long vectors.
    loop = Loop(env, agent, recorder.tally, recorder.step, rules(source, instance.env, job.budget, width))
    loop.reset()
    best = instance.best_value(env) if job.exact_point_count else None  # Compiles the sweeps, outside the stopwatch.
    recorder.began = time.perf_counter()
    for clock in recorder.stops:
        loop.play(clock, lambda: report(recorder))
        recorder.stop(clock)
        report(recorder)
    # Exact points show any divergence, and the bounds on our own kernels' arguments rule it out.
    unseen = (
        job.template.gives_probabilities and not job.exact_point_count and not all(map(is_ours, classes_in((agent,))))
    )
    diverged = unseen and ~np.isfinite(agent.probabilities(observations)).all((1, 2))
    outcome = recorder.outcome(diverged, best)
    if report.is_first:
        outcome.agent = first = job.make_agent(instance.env, runs.start)
        first.adopt_first_run(agent, recorder.step)
    return outcome


def _play_in_python(job: Job, runs: range, report: _Reporter) -> Outcome:
    instance = Instance(job.problem.make(runs.start))
    agent, core = job.make_agent(instance.env, runs.start), instance.env.unwrapped

    def policies() -> Array:
        shape = 1, agent.observation_space.n, agent.action_space.n
        return np.full(shape, np.nan) if agent.diverged else np.reshape(agent.policy_table(), shape)

    recorder = _recorder(job, runs, instance, policies, lambda: vars(core)["kernel"])
    stops, clock = recorder.stops[::-1], 0
    loss_points = recorder.tally.edges[-2::-1].tolist() if report.is_first else []
    losses: dict[str, list[tuple[int, float]]] = {}

    def on_step(reward: float, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
        nonlocal clock
        recorder.add(reward, terminated, truncated, info)
        clock += terminated or truncated or not job.budget.in_episodes
        if loss_points and clock == loss_points[-1]:
            for tag, value in agent.losses().items():
                losses.setdefault(tag, []).append((clock, value))
            loss_points.pop()
        if stops and clock == stops[-1]:
            recorder.stop(stops.pop())
        report(recorder)

    try:
        agent.learn(**job.budget.keywords, on_step=on_step)
    except FloatingPointError:
        if not agent.diverged:
            raise
        _play_at_random(instance.env, agent.seed, job.budget, on_step, lambda: bool(stops))
    known = job.problem.example if job.problem.example_serves_all else instance
    outcome = recorder.outcome(
        agent.diverged, known.best_value(vars(core).get("kernel")) if job.exact_point_count else None
    )
    if report.is_first:
        outcome.agent, outcome.losses = agent, {tag: np.array(rows).T for tag, rows in losses.items()}
    instance.env.close()
    return outcome


def _play_at_random(env: Env, seed: int, budget: Budget, on_step: OnStep, unfinished: Callable[[], bool]) -> None:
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
