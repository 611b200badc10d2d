"""Several agents' results, as `compare` gives them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import pandas as pd

from agents.experiments.plan.experiment import Experiment
from agents.experiments.results import screens, summary
from agents.experiments.results.result import Result
from agents.report.tables import Detailed, Table
lazy from agents.experiments.results import panels


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Detailed, Mapping[str, Result]):
    """Results by label. `failures` holds the error of each agent that has none."""

    experiment: Experiment
    results: dict[str, Result]
    failures: dict[str, Exception] = field(default_factory=dict)
    folder: Path | None = None

    def __getitem__(self, label: str) -> Result:
        return self.results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def errors(self) -> list[Exception]:
        return list(self.failures.values())

    @property
    def score(self) -> str:
        """The per-run figure that ranks the agents."""
        return summary.score_of([*self.values()])

    def groups(self) -> list[list[Result]]:
        """Sets of results on the same problems. The first is the one that the table and the plots show."""
        return summary.groups([*self.values()])

    def rows(self) -> list[list[dict[str, Any]]]:
        """For each group, a row of figures for each agent."""
        return summary.rows([*self.values()])

    def summary(self) -> Any:
        """The table, as a pandas DataFrame."""
        return pd.DataFrame(summary.records([*self.values()]))

    def frame(self) -> Any:
        """A pandas DataFrame with a row for each run of each agent."""
        return summary.frame([*self.values()])

    def curves(self) -> Any:
        """A pandas DataFrame with a row for each point of each curve."""
        return pd.DataFrame(summary.curve_rows([*self.values()]), columns=summary.CURVE_COLUMNS)

    def plot(self, tag: str | None = None, ax: Any = None) -> Any:
        """Draw a tag's curves, over the runs that all agents share, onto matplotlib Axes, and return those."""
        return panels.plot([*self.values()], tag, ax)

    def plot_scores(self, ax: Any = None) -> Any:
        """Draw how each agent's scores are spread over its runs."""
        return panels.plot_scores([*self.values()], ax)

    def tables(self) -> list[Table]:
        return [screens.brief([*self.values()], self.failures)]

    def detailed_tables(self) -> list[Table]:
        return screens.detailed([*self.values()], self.failures)
