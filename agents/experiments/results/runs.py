"""The figures and curves of one agent's runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np

from agents.analysis import statistics
from agents.core.names import TWINS, name_of
from agents.experiments.plan.experiment import Entrant, Experiment
from agents.experiments.plan.origins import Origin
from agents.experiments.run.outcome import Outcome
from gym_bandits import checks
from gym_bandits.checks import Array


class Curve(NamedTuple):
    """The mean over runs, and a band that never leaves the values seen.

    The band is Student's 95% interval, or with under 30 runs the lowest and highest. With one run it is NaN.
    """

    x: Array
    mean: Array
    low: Array
    high: Array


@dataclass(frozen=True, repr=False)
class Runs:
    experiment: Experiment
    entrant: Entrant
    segments: list[Outcome]  # Cut wherever another agent's runs end.
    origin: Origin

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome.join(self.segments)

    @property
    def label(self) -> str:
        return str(self.entrant.label)

    @property
    def shown_label(self) -> str:
        """A twin is never taken for the real SB3, nor that for a twin, whatever it is called."""
        says_twin = "fast" in self.label.lower() or "twin" in self.label.lower()
        agent = name_of(self.entrant.agent)
        if agent in TWINS.values() and not says_twin:
            return f"{self.label} (twin)"
        if agent in TWINS and says_twin:
            return f"{self.label} (SB3)"
        return self.label

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return self.entrant.kwargs | self.origin.settings.fitted

    @property
    def runs(self) -> int:
        return len(self.outcome.runs)

    @property
    def per_run(self) -> dict[str, Array]:
        return self.outcome.per_run

    @property
    def tags(self) -> list[str]:
        return list(self.outcome.curves)

    def curve(self, tag: str) -> Curve:
        rows = self.outcome.curves[checks.choice("tag", tag, self.tags)]
        x, count, mean, deviations, lowest, highest = rows[:, (rows[1] > 0) & ~np.isnan(rows[2])]
        with np.errstate(all="ignore"):
            margin = statistics.margin(np.sqrt(deviations / (count * (count - 1))), count)
            margin[(count < statistics.ENOUGH) & np.isfinite(lowest)] = np.inf
            band = np.fmax(mean - margin, lowest), np.fmin(mean + margin, highest)
        return Curve(x.astype(np.int64), mean, *np.where(count > 1, band, np.nan))

    def run_curves(self, tag: str) -> tuple[Array, Array]:
        """x, and [run, point] for the first 20 runs, or for `exact/value` the first 1,000. A gap is NaN."""
        tag = checks.choice("tag", tag, self.tags)
        kept = self.outcome.singles | self.outcome.sample
        if tag not in kept:
            raise ValueError("version 0.1.0 kept no curves of single runs; run the folder's experiment.toml again")
        return self.outcome.curves[tag][0].astype(np.int64), kept[tag]

    def scores(self, name: str) -> Array:
        """A per-run figure, for ranking. If a run finished no episode, its return is what each copy had earned."""
        copies = self.origin.settings.values.get("n_envs", 1)
        earned = self.per_run["mean_reward"] * self.per_run["steps"] / copies
        return np.where(np.isnan(self.per_run[name]), earned, self.per_run[name])

    def first(self, runs: int) -> Self:
        """The result of only the first runs, where another agent has that many."""
        ends = list(accumulate(len(segment.runs) for segment in self.segments))
        return replace(self, segments=self.segments[: ends.index(runs) + 1])
