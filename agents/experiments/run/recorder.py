"""The one recorder, for a compiled block of runs and for a single run of any agent."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from agents.analysis.evaluation import policy_values
from agents.core.loop import Step
from agents.experiments.plan.job import Job
from agents.experiments.run import tally
from agents.experiments.run.outcome import Outcome, Points, points_of
from gym_bandits import exact
from gym_bandits.checks import Array
from gym_bandits.mdp import FiniteMDP

_PENDING_CELLS = 1_000_000


class Recorder:
    """Whoever plays calls `stop` when the clock reads each of `stops`.

    `policies()` gives [run, observation, action], and a bandit's `means()` [run, context, arm].
    """

    def __init__(
        self,
        job: Job,
        runs: range,
        step: Step,
        mdp: FiniteMDP | None,
        policies: Callable[[], Array],
        means: Callable[[], Array] | None,
    ) -> None:
        budget, self._singles = job.budget, len(range(runs.start, min(runs.stop, job.runs.start + job.single_runs)))
        self.step = step
        self.tally = tally.Tally.blank(len(runs), budget, job.points, self._singles, is_bandit=means is not None)
        self._exact_stops = tally.edges(budget.amount, job.exact_point_count if mdp else 0).tolist()
        self.stops = sorted({*self._exact_stops, budget.amount // 2, budget.amount} - {0})
        self._runs, self._budget, self._mdp, self._policies, self._means = runs, budget, mdp, policies, means
        self._halfway = np.zeros((2, len(runs)))  # Reward and steps.
        self._pending: list[tuple[Array, Any]] = []  # Policies wait here, since a batch of them is cheaper to value.
        self._exact: list[Array] = []  # [value or entropy, stop, run]
        self._tape: list[tuple[float, bool, bool, float]] = []
        self._losses: dict[str, list[tuple[int, float]]] = {}
        self._diverged = np.zeros(len(runs), bool)
        self.began = time.perf_counter()

    def add(self, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
        """A step that was played in Python."""
        self._tape.append((reward, terminated, truncated, info["regret"] if self._means else 0.0))

    def stop(self, clock: int) -> None:
        self.catch_up()
        if clock == self._budget.amount // 2:
            self._halfway[:] = self.tally.reward.now, self.step.steps
        if clock in self._exact_stops:
            policies = np.ascontiguousarray(self._policies())
            if not np.isfinite(policies.sum()):
                self._diverged |= ~np.isfinite(policies).all((1, 2))
                policies = np.where(self._diverged[:, None, None], 1 / policies.shape[2], policies)
            self._pending.append((policies, self._means and self._means().copy()))
            if len(self._pending) * policies.size > _PENDING_CELLS:
                self._value_pending()

    def note_losses(self, clock: int, losses: dict[str, float]) -> None:
        for tag, value in losses.items():
            self._losses.setdefault(tag, []).append((clock, value))

    def catch_up(self) -> None:
        if self._tape:
            tally.replay(self.tally, self.step, np.array(self._tape, float))
            self._tape.clear()

    @property
    def clock(self) -> Array:
        return self.step.episodes if self._budget.in_episodes else self.step.steps

    @property
    def runs_done(self) -> float:
        return float(self.clock.sum() / self._budget.amount)

    def so_far(self) -> Points:
        return points_of(self.tally.curves(), until=self.clock.min())

    def outcome(self, diverged: Any, updated: Any, best_value: Any) -> Outcome:
        self._value_pending()
        curves, singles, per_run = self.tally.curves(), self.tally.single_curves(), self.tally.per_run(self.step)
        per_run["late_reward"] = (self.tally.reward.now - self._halfway[0]) / (self.step.steps - self._halfway[1])
        per_run["diverged"] = self._diverged | diverged
        per_run["never_updated"] = ~(per_run["diverged"] | updated)
        if best_value is not None:
            per_run["best_value"] = np.broadcast_to(best_value, len(self._runs))
        if self._exact and self._mdp:
            values, entropies = np.concatenate(self._exact, 1)
            series = {"exact/value": values, "exact/entropy": entropies}
            if self._mdp.limit is None:
                series["exact/stuck"] = 1.0 * np.isneginf(values)
            curves |= {tag: self._curve(points) for tag, points in series.items()}
            singles |= {tag: points.T[: self._singles].copy() for tag, points in series.items()}
            per_run["final_value"] = values[-1]
        singles = {tag: singles[tag] for tag in curves if self._singles}
        losses = {tag: np.array(points).T for tag, points in self._losses.items()}
        return Outcome(self._runs, curves, per_run, time.perf_counter() - self.began, singles, losses)

    def _value_pending(self) -> None:
        if self._pending and self._mdp:
            policies, means = map(np.array, zip(*self._pending, strict=True))
            values = (policies * means).sum(-1).mean(-1) if self._means else policy_values(self._mdp, policies)
            self._exact.append(np.array([values, exact.entropy(self._mdp, policies)]))
            self._pending.clear()

    def _curve(self, values: Array) -> Array:
        """Over the runs whose value is finite. One at −inf would hide all the others."""
        finite = np.isfinite(values)
        count = finite.sum(1)
        mean = values.sum(1, where=finite) / np.maximum(count, 1)
        squares = ((values - mean[:, None]) ** 2).sum(1, where=finite)
        extremes = values.min(1, where=finite, initial=np.inf), values.max(1, where=finite, initial=-np.inf)
        return np.array([self._exact_stops, count, mean, squares, *extremes])
