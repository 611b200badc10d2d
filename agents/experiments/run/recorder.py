"""The one recorder, for a compiled block of runs and for a single run of any agent."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.core.step import Step
from agents.experiments.plan.job import Job
from agents.experiments.plan.problem import Instance
from agents.experiments.run import in_turn, tally
from agents.experiments.run.exact_points import ExactPoints
from agents.experiments.run.outcome import Outcome, Points, points_of
from gym_bandits.checks import Array

_FRAMES = 4
_MOST_FRAME_CELLS = 10_000
_SAMPLED_RUNS = 1000


class Recorder:
    """Whoever plays calls `stop` when the clock reads each of `stops`. `ExactPoints` explains the two functions."""

    def __init__(
        self,
        job: Job,
        runs: range,
        step: Step,
        instance: Instance,
        policies: Callable[[], Array],
        kernel: Callable[[], Any],
    ) -> None:
        budget = job.budget
        self._singles = len(range(runs.start, min(runs.stop, job.runs.start + job.single_runs)))
        self.tally = tally.Tally.blank(len(runs), budget, job.points, self._singles, is_bandit=instance.is_bandit)
        self.step = step  # With a row for each run.
        self.kernel: Any = self.tally  # For the loop.
        if step.copies() > 1:
            self.kernel = in_turn.InTurn.of(self.tally, step, budget)
            self.step = self.kernel.shown
        self._exact_stops = budget.readings(job.exact_point_count if instance.mdp else 0).tolist()
        self.stops = sorted({*self._exact_stops, budget.amount // 2, budget.amount} - {0})
        self._runs = runs
        self._budget = budget
        self._is_bandit = instance.is_bandit
        self._halfway = np.zeros((2, len(runs)))  # Reward and steps.
        self._exact = ExactPoints(job, instance, policies, kernel) if self._exact_stops else None
        every = -(-len(self._exact_stops) // _FRAMES)
        self._frame_stops = self._exact_stops[::-every] if every and runs.start == job.runs.start else []
        self._frames: list[dict[str, Any]] = []
        self._sampled = len(range(runs.start, min(runs.stop, job.runs.start + _SAMPLED_RUNS)))
        self._tape: list[tuple[float, bool, bool, float]] = []
        self._losses: dict[str, list[tuple[int, float]]] = {}
        self.began = time.perf_counter()

    def add(self, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
        """A step that was played in Python."""
        self._tape.append((reward, terminated, truncated, info["regret"] if self._is_bandit else 0.0))

    def stop(self, clock: int) -> None:
        self.catch_up()
        if clock == self._budget.amount // 2:
            self._halfway[:] = self.tally.reward.now, self.step.steps
        if self._exact and clock in self._exact_stops:
            frame: dict[str, Any] = self._exact.take() | {"clock": clock}
            self._frames += [frame] if clock in self._frame_stops and frame["policy"].size <= _MOST_FRAME_CELLS else []

    def note_losses(self, clock: int, losses: dict[str, float]) -> None:
        for tag, value in losses.items():
            self._losses.setdefault(tag, []).append((clock, value))

    def catch_up(self) -> None:
        if self._tape:
            in_turn.replay(self.tally, self.step, np.array(self._tape, float))
            self._tape.clear()

    @property
    def clock(self) -> Array:
        return self.step.episodes if self._budget.in_episodes else self.step.steps

    @property
    def runs_done(self) -> float:
        return float(self.clock.sum() / self._budget.amount)

    def so_far(self) -> Points:
        return points_of(self.tally.curves(), until=self.clock.min())

    def outcome(self, diverged: Any, updated: Any, figures: dict[str, Any]) -> Outcome:
        """Each of the other `figures` is one number, one for each run, or None where it is not known."""
        curves = self.tally.curves()
        singles = self.tally.single_curves()
        per_run = self.tally.per_run(self.step)
        per_run["late_reward"] = (self.tally.reward.now - self._halfway[0]) / (self.step.steps - self._halfway[1])
        seen_diverged = self._exact.diverged if self._exact else False
        per_run["diverged"] = np.full(len(self._runs), diverged) | seen_diverged
        per_run["never_updated"] = ~(per_run["diverged"] | updated)
        per_run |= {
            name: np.broadcast_to(figure, len(self._runs)) for name, figure in figures.items() if figure is not None
        }
        sample = {}
        if self._exact:
            series = self._exact.series()
            sample = {"exact/value": series["exact/value"].T[: self._sampled].copy()} if self._sampled else {}
            curves |= {tag: self._curve(points) for tag, points in series.items()}
            singles |= {tag: points.T[: self._singles].copy() for tag, points in series.items()}
            per_run["final_value"] = series["exact/value"][-1]
        singles = {tag: singles[tag] for tag in curves if self._singles}
        losses = {tag: np.array(points).T for tag, points in self._losses.items()}
        frames = {name: np.array([frame[name] for frame in self._frames]) for name in next(iter(self._frames), ())}
        return Outcome(self._runs, curves, per_run, time.perf_counter() - self.began, singles, sample, frames, losses)

    def _curve(self, values: Array) -> Array:
        """The rows of `Outcome.curves`, from [point, run]."""
        count = np.full(len(values), values.shape[1])
        mean = values.mean(1)
        squares = ((values - mean[:, None]) ** 2).sum(1)
        return np.array([self._exact_stops, count, mean, squares, values.min(1), values.max(1)])
