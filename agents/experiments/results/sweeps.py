"""Sweeps: each agent's best setting is picked on one set of runs, and scored on fresh ones."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agents.analysis import statistics
from agents.core.files import write_atomically
from agents.core.names import name_of
from agents.experiments.plan.experiment import Experiment
from agents.experiments.plan.search import Trials
from agents.experiments.plan.settings import plain, spell
from agents.experiments.results import earlier_formats, summary
from agents.experiments.results.comparison import Comparison
from agents.report.tables import Table, describe
lazy from agents.experiments.results import panels
lazy from agents.report import plots

_TRIALS = "trials.json"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sweep(Comparison):
    """The comparison of the winners on fresh runs. `search` holds every setting's result on the tuning runs."""

    plan: Experiment
    search: Comparison
    trials: dict[str, Trials]

    @property
    def errors(self) -> list[Exception]:
        return [*self.search.errors, *super().errors]

    @property
    def winners(self) -> dict[str, dict[str, Any]]:
        return {label: own.settings[own.winner] for label, own in self.trials.items()}

    @property
    def edges(self) -> dict[str, list[str]]:
        """For each agent, the arguments whose winning value is the lowest or highest tried."""
        return {label: own.edges for label, own in self.trials.items()}

    def lines(self) -> list[tuple[str, list[Any], list[statistics.Estimate]]]:
        """The parameter study: a label, the values of the first argument that was searched, and their scores."""
        return [(label, *line) for agent in self.trials for label, line in self._lines_of(agent).items()]

    def plot_study(self, ax: Any = None) -> Any:
        return plots.draw(plots.axes(ax), self._study(), legend=True)

    def study_png(self) -> bytes:
        title = self.plan.title or f"{name_of(self.plan.env)}: parameter study"
        return plots.grid_png([("", [self._study()])], title, size=(9, 5))

    def tables(self) -> list[Table]:
        """Where the user chose the grids, their winners are the news."""
        [table] = super().tables()
        winners = (
            [] if self.plan.tuned else [f"The best setting of {label} is {text}." for label, text in self._spelled()]
        )
        return [table._replace(notes=[*winners, *table.notes, *self._failures()])]

    def detailed_tables(self) -> list[Table]:
        title = f"Winners by {self.search.score.replace('_', ' ')}, picked on other runs than those scored below"
        winners = Table(title, ["agent", "setting"], list(map(list, self._spelled())), self._failures())
        return [winners, *super().detailed_tables()]

    def _spelled(self) -> list[tuple[str, str]]:
        return [(label, spell(setting)) for label, setting in self.winners.items() if setting]

    def _failures(self) -> list[str]:
        return [f"{label} FAILED: {describe(error)}" for label, error in self.search.failures.items()]

    def _lines_of(self, agent: str) -> dict[str, tuple[list[Any], list[statistics.Estimate]]]:
        """A grid has a line for each setting of its other arguments. Tuning seldom repeats numbers, so it has fewer."""
        results = {result.label: result for result in summary.on_shared_problems([*self.search.values()])}
        has_grid = any(entrant.grid for entrant in self.plan.agents if entrant.label == agent)
        lines: dict[str, tuple[list[Any], list[statistics.Estimate]]] = {}
        for setting, label in zip(self.trials[agent].settings, self.trials[agent].labels, strict=True):
            if setting and label in results:
                (name, x), *others = setting.items()
                others = [(key, value) for key, value in others if has_grid or isinstance(value, str | bool)]
                xs, estimates = lines.setdefault(f"{agent} ({name}) {spell(dict(others), 6)}".strip(), ([], []))
                xs.append(x)
                estimates.append(statistics.reported_mean(results[label].scores(self.search.score)))
        return lines

    def _study(self) -> Any:
        colours = panels.colours_in(self.plan)
        studies = [plots.Study(colours[agent], self._lines_of(agent)) for agent in self.trials]
        names = dict.fromkeys(next(iter(winner)) for winner in self.winners.values() if winner)
        return plots.study_panel(studies, ", ".join(names), self.search.score.replace("_", " "))


def mean_scores(search: Comparison) -> dict[str, float]:
    score = search.score
    return {label: float(result.scores(score).mean()) for label, result in search.items()}


def final_experiment(plan: Experiment, search: Comparison, trials: dict[str, Trials]) -> Experiment:
    entrants = []
    for one in (one for one in plan.agents if one.label in trials):
        settings, labels, winner, edges = trials[one.label]
        tried = search[labels[winner]].entrant
        by_twin = name_of(tried.agent) != name_of(one.agent)
        chosen = replace(one.at(settings[winner]) if by_twin else tried, label=one.label, runs=one.runs)
        entrants.append(replace(chosen, best_of=len(settings), edges=tuple(edges), by_twin=by_twin))
    return replace(plan, agents=entrants, sweep=False, tuned=False, search_runs=None, score=search.score)


def write_trials(folder: Path, trials: dict[str, Trials]) -> None:
    content = {label: plain(own._asdict()) for label, own in trials.items()}
    write_atomically(folder / _TRIALS, json.dumps(content, indent=1).encode())


def read_trials(folder: Path, plan: Experiment, search: Comparison) -> dict[str, Trials]:
    if (folder / _TRIALS).exists():
        try:
            return {label: Trials(**own) for label, own in json.loads((folder / _TRIALS).read_bytes()).items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{folder / _TRIALS} is damaged; delete it and resume") from error
    if sum(len(one.settings()) for one in plan.agents) != len(search.experiment.agents):
        raise ValueError(f"{folder}: not finished; go on with `gym-bandits compare --resume {folder}`")
    scores = {label: result.per_run[search.score] for label, result in search.items()}
    return earlier_formats.trials(plan, search.experiment, scores)
