"""One agent's runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from agents import registry, saving
from agents.base import Agent
from agents.experiments import playing, statistics
from agents.experiments.experiment import Entrant, Experiment
from agents.experiments.job import Job
from agents.experiments.origins import Origin
from agents.experiments.outcome import Outcome
from agents.experiments.problem import Instance
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.inspection import Env

if TYPE_CHECKING:
    from agents.experiments.comparison import Comparison


class Curve(NamedTuple):
    """The mean over runs, and a band that never leaves the values seen.

    The band is Student's 95% interval, or with under 30 runs the lowest and highest. With one run it is NaN.
    """

    x: Array
    mean: Array
    low: Array
    high: Array


@dataclass(frozen=True, repr=False)
class Result:
    experiment: Experiment
    entrant: Entrant
    segments: list[Outcome]  # Cut wherever another agent's runs end.
    origin: Origin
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

    def scores(self, name: str) -> Array:
        """A per-run figure, for ranking. A run that has none, having finished no episode, ranks last."""
        return np.where(np.isnan(self.per_run[name]), -np.inf, self.per_run[name])

    def first(self, runs: int) -> "Result":
        """The result of only the first runs, where another agent has that many."""
        ends = list(accumulate(len(segment.runs) for segment in self.segments))
        return replace(self, segments=self.segments[: ends.index(runs) + 1])

    def agent(self, run: int = 0, env: Env | str | None = None) -> Agent:
        """The trained agent of a run, counting from the first, on that run's own problem unless `env` is given.

        The first is kept, and the others are played again.
        """
        run = checks.integer("run", run, 0, self.runs - 1)
        if not run and (saved := self.outcome.saved_agent()):
            return saving.from_bytes(saved, self._first_env() if env is None else env)
        figures = {name: values[run] for name, values in self.per_run.items()}
        agent = playing.replay(self.job(), self.outcome.runs[run], figures)
        return agent if env is None else saving.from_bytes(saving.to_bytes(agent), env)

    def frame(self) -> Any:
        """A pandas DataFrame with a row for each run."""
        return self._alone().frame()

    def plot(self, tag: str | None = None, ax: Any = None) -> Any:
        return self._alone().plot(tag, ax)

    def __repr__(self) -> str:
        return repr(self._alone())

    def _repr_html_(self) -> str:
        return self._alone()._repr_html_()

    def _first_env(self) -> Env:
        if self.outcome.env:
            return self.outcome.env
        problem = self.experiment.problem(may_import=False)
        env, digest = problem.make(self.outcome.runs.start), self.outcome.problem
        is_same = digest == Instance(env).model_digest if digest else problem.numbered or problem.example_serves_all
        if not (is_same and problem.repeats):
            raise ValueError(
                f"{registry.name_of(self.experiment.env)} does not make the problem that this run was trained on "
                "again; to play the agent on another, give one with env= or --env"
            )
        return env

    def _alone(self) -> "Comparison":
        from agents.experiments.comparison import Comparison

        return Comparison(self.experiment, {self.label: self}, {}, self.folder)
