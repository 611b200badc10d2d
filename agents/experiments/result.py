"""One agent's runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agents import saving
from agents.base import Agent
from agents.experiments import statistics
from agents.experiments.experiment import Entrant, Experiment
from agents.experiments.job import Job
from agents.experiments.outcome import Outcome
from gym_bandits import checks
from gym_bandits.checks import Array

if TYPE_CHECKING:
    from agents.experiments.comparison import Comparison


class Curve(NamedTuple):
    """The mean over runs and its 95% interval. With one run, `low` and `high` are NaN."""

    x: Array
    mean: Array
    low: Array
    high: Array


@dataclass(frozen=True, repr=False)
class Result:
    experiment: Experiment
    entrant: Entrant
    segments: list[Outcome]  # Cut wherever another agent's runs end.
    job: Callable[[], Job]  # Built on demand, so that a folder opens without the code that made it.
    folder: Path | None = None

    @cached_property
    def outcome(self) -> Outcome:
        return Outcome.join(self.segments)

    @property
    def label(self) -> str:
        return str(self.entrant.label)

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return self.entrant.kwargs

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
        x, count, mean, deviations = rows[:, (rows[1] > 0) & ~np.isnan(rows[2])]
        with np.errstate(all="ignore"):
            margin = statistics.margin(np.sqrt(deviations / (count * (count - 1))), count)
            return Curve(x.astype(np.int64), mean, mean - margin, mean + margin)

    def first(self, runs: int) -> "Result":
        """The result of only the first runs, where another agent has that many."""
        ends = list(accumulate(len(segment.runs) for segment in self.segments))
        return replace(self, segments=self.segments[: ends.index(runs) + 1])

    def agent(self, run: int = 0) -> Agent:
        """The trained agent of a run, counting from the first. The first is kept, and the others are played again."""
        number = self.outcome.runs[checks.integer("run", run, 0, self.runs - 1)]
        if run or not (saved := self.outcome.saved_agent()):
            return self.job().replay(number)
        return saving.from_bytes(saved, self.experiment.problem(may_import=False).make(number))

    def frame(self) -> Any:
        """A pandas DataFrame with a row for each run."""
        return self._alone().frame()

    def plot(self, tag: str | None = None, ax: Any = None) -> Any:
        return self._alone().plot(tag, ax)

    def __repr__(self) -> str:
        return repr(self._alone())

    def _repr_html_(self) -> str:
        return self._alone()._repr_html_()

    def _alone(self) -> "Comparison":
        from agents.experiments.comparison import Comparison

        return Comparison(self.experiment, {self.label: self}, {}, self.folder)
