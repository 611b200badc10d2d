"""One agent's result, as `train` gives it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.core import loading
from agents.core.base import Agent
from agents.core.names import name_of
from agents.experiments.plan.job import Job
from agents.experiments.plan.problem import Instance
from agents.experiments.results import earlier_formats, screens, summary
from agents.experiments.results.runs import Runs
from agents.experiments.run import playing
from agents.report.tables import Detailed, Table
from gym_bandits import checks
from gym_bandits.inspection import Env
lazy from agents.experiments.results import panels

_REPLAYED = {"steps", "episodes", "mean_reward", "late_reward", "final_value"}


@dataclass(frozen=True, repr=False)
class Result(Runs, Detailed):
    job: Callable[[], Job]  # Built on demand, so that a folder opens without the code that made it.
    folder: Path | None = None

    def agent(self, run: int = 0, env: Env | str | None = None) -> Agent:
        """The trained agent of a run, counting from the first, on that run's own problem unless `env` is given.

        The first is kept, and the others are played again.
        """
        run = checks.integer("run", run, 0, self.runs - 1)
        spare = {} if self.experiment.source else self.entrant.kwargs  # A file has only the names of its functions.
        if not run and (saved := self.outcome.saved_agent()):
            own = self.outcome.env or self.first_env  # A function, so that it can make copies too.
            return loading.from_bytes(saved, own if env is None else env, spare)
        names = earlier_formats.comparable_figures(self) & _REPLAYED
        figures = {name: self.per_run[name][run] for name in names}
        agent = playing.replay(self.job(), self.outcome.runs[run], figures)
        return agent if env is None else loading.from_bytes(agent.to_bytes(), env, spare)

    def frame(self) -> Any:
        """A pandas DataFrame with a row for each run."""
        return summary.frame([self])

    def plot(self, tag: str | None = None, ax: Any = None) -> Any:
        return panels.plot([self], tag, ax)

    def plot_runs(self, tag: str | None = None, ax: Any = None) -> Any:
        """Draw the first runs one by one, with the mean of all."""
        return panels.plot_runs(self, tag, ax)

    def plot_scores(self, ax: Any = None) -> Any:
        return panels.plot_scores([self], ax)

    def tables(self) -> list[Table]:
        return [screens.brief([self], {})]

    def detailed_tables(self) -> list[Table]:
        return screens.detailed([self], {})

    def first_env(self) -> Env:
        if self.outcome.env:
            return self.outcome.env
        problem = self.experiment.problem(may_import=False)
        run = self.outcome.runs.start
        digest = self.outcome.problem
        env = problem.make_as_met(run)
        is_same = digest == Instance(env).model_digest if digest else problem.numbered or problem.example_serves_all
        if not (is_same and problem.repeats):
            raise ValueError(
                f"{name_of(self.experiment.env)} does not make the problem that this run was trained on again; "
                "to play the agent on another, give one with env= or --env"
            )
        return env
