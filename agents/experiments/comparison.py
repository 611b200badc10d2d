"""Several agents' results, and what can fairly be said about them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from agents.experiments import statistics, tables
from agents.experiments.experiment import Experiment
from agents.experiments.result import Result
from gym_bandits import checks


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Mapping[str, Result]):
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
        stored = {result.origin.score for result in self.values()}
        if len(stored) == 1 and (score := stored.pop()):
            return score
        # Format 1 did not store it, and took the first that every run had.
        is_bandit = "regret" in next(iter(self.values())).per_run
        names = [self.experiment.score or "", *["final_value", "final_return"] * (not is_bandit), "mean_reward"]
        return next(
            name for name in names if not any(np.isnan(r.per_run.get(name, np.nan)).any() for r in self.values())
        )

    def groups(self) -> list[list[Result]]:
        """Sets of results that may stand side by side, of which the first has every agent.

        Where runs face different problems, each set is cut to the same runs.
        """
        results = list(self.values())
        counts = sorted({result.runs for result in results})
        if all(len(result.segments) == 1 for result in results):
            return [results]
        return [[result.first(count) for result in results if result.runs >= count] for count in counts]

    def rows(self) -> list[list[dict[str, Any]]]:
        """For each group, a row of figures for each agent."""
        return [_rows(group, self.score) for group in self.groups()]

    def summary(self) -> Any:
        """The table, as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(tables.flat(self.rows(), self.score))

    def frame(self) -> Any:
        """A pandas DataFrame with a row for each run of each agent."""
        import pandas as pd

        frames = [pd.DataFrame({"agent": label, "run": r.outcome.runs} | r.per_run) for label, r in self.items()]
        return pd.concat(frames, ignore_index=True)

    def curves(self) -> Any:
        """A pandas DataFrame with a row for each point of each curve."""
        import pandas as pd

        return pd.DataFrame(tables.curve_rows(self.groups()), columns=tables.CURVE_COLUMNS)

    def plot(self, tag: str | None = None, ax: Any = None) -> Any:
        """Draw a tag's curves, over the runs that all agents share, onto matplotlib Axes, and return those."""
        from agents.experiments import plots

        group = self.groups()[0]
        known = dict.fromkeys(name for result in group for name in result.tags)
        tag = plots.main_tags(self)[0] if tag is None else checks.choice("tag", tag, known)
        return plots.draw_curves(plots.axes(ax), group, tag, self.experiment.budget.unit, legend=True)

    def tables(self) -> list[tables.Table]:
        return tables.summary(self)

    def __repr__(self) -> str:
        return tables.as_text(self.tables())

    def _repr_html_(self) -> str:
        return tables.as_html(self.tables())


def _rows(group: list[Result], score: str) -> list[dict[str, Any]]:
    scores = {result.label: result.scores(score) for result in group}
    best = max(scores, key=lambda label: statistics.rank(scores[label]))
    p_values, rows = statistics.paired_p_values(scores), []
    for result in group:
        label, per_run = result.label, result.per_run
        p_value = p_values.get(frozenset((label, best)), np.nan)
        difference = statistics.paired_difference(scores[label], scores[best])
        shared = min(result.runs, len(scores[best]))
        is_lower = statistics.rank(scores[label][:shared]) < statistics.rank(scores[best][:shared])
        is_worse = p_value < statistics.LEVEL and is_lower
        rows.append(
            {"agent": label, "runs": result.runs}
            | {"mean": statistics.reported_mean(scores[label])}
            | {"iqm": statistics.reported_interquartile_mean(scores[label])}
            | {name: statistics.reported_mean(per_run[name]) for name in ("regret", "final_value") if name in per_run}
            | {"seconds_per_run": result.outcome.seconds / result.runs}
            | {name: int(np.sum(per_run.get(name, 0))) for name in ("diverged", "never_updated")}
            | {"at_minus_inf": int(np.isneginf(scores[label]).sum())}
            | {"difference": difference, "p_value": p_value}
            | {"verdict": "highest" if label == best else "worse" if is_worse else "not established"}
        )
    return rows
