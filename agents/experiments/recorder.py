"""The one recorder, for a compiled block of runs and for a single run of any agent."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from agents.base import Budget
from agents.experiments import tally
from agents.experiments.outcome import Outcome, Points, points_of
from agents.loop import Step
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
        runs: range,
        budget: Budget,
        points: int,
        exact_points: int,
        mdp: FiniteMDP | None,
        policies: Callable[[], Array],
        means: Callable[[], Array] | None,
    ) -> None:
        self.step = Step.blank(len(runs))
        self.tally = tally.Tally.blank(len(runs), budget, points, is_bandit=means is not None)
        self._exact_stops = tally.edges(budget.amount, exact_points if mdp else 0).tolist()
        self.stops = sorted({*self._exact_stops, budget.amount // 2, budget.amount} - {0})
        self._runs, self._budget, self._mdp, self._policies, self._means = runs, budget, mdp, policies, means
        self._halfway = np.zeros((2, len(runs)))  # Reward and steps.
        self._pending: list[tuple[Array, Any]] = []  # Policies wait here, since a batch of them is cheaper to value.
        self._exact: list[Array] = []  # [value or entropy, stop, run]
        self._tape: list[tuple[float, bool, bool, float]] = []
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

    def outcome(self, diverged: Any, best_value: Any) -> Outcome:
        self._value_pending()
        curves, per_run = self.tally.curves(), self.tally.per_run(self.step)
        per_run["late_reward"] = (self.tally.reward.now - self._halfway[0]) / (self.step.steps - self._halfway[1])
        per_run["diverged"] = self._diverged | diverged
        if best_value is not None:
            per_run["best_value"] = np.broadcast_to(best_value, len(self._runs))
        if self._exact:
            values, entropies = np.concatenate(self._exact, 1)
            curves |= {"exact/value": self._curve(values), "exact/entropy": self._curve(entropies)}
            per_run["final_value"] = values[-1]
        return Outcome(self._runs, curves, per_run, time.perf_counter() - self.began)

    def _value_pending(self) -> None:
        if self._pending and self._mdp:
            policies, means = map(np.array, zip(*self._pending, strict=True))
            values = (policies * means).sum(-1).mean(-1) if self._means else _values(self._mdp, policies)
            self._exact.append(np.array([values, exact.entropy(self._mdp, policies)]))
            self._pending.clear()

    def _curve(self, values: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            counts = np.full(len(values), values.shape[1])
            return np.array([self._exact_stops, counts, values.mean(1), values.var(1) * counts])


def _values(mdp: FiniteMDP, policies: Array) -> Array:
    """NaN for a policy that has no value, as when it collects rewards for ever."""
    with suppress(ValueError):
        return np.asarray(exact.value(mdp, policies))
    return np.array([_values(mdp, part) for part in policies] if policies.ndim > 2 else np.nan)
