"""Sweeps: pick each agent's best setting on one set of runs, and score it on fresh ones."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from agents.experiments import statistics, tables
from agents.experiments.comparison import Comparison
from agents.experiments.experiment import Entrant, Experiment, spell
from agents.experiments.statistics import Estimate

FIRST_SEARCH_RUN = 10**6

Trial = tuple[dict[str, Any], Estimate]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sweep(Comparison):
    """The comparison of the winners on fresh runs. `search` holds every setting's result on the tuning runs."""

    plan: Experiment
    search: Comparison

    @property
    def errors(self) -> list[Exception]:
        return [*self.search.errors, *super().errors]

    @property
    def winners(self) -> dict[str, dict[str, Any]]:
        return winning_settings(self.plan, self.search)

    @property
    def edges(self) -> dict[str, list[str]]:
        """For each agent, the arguments whose winning value is the lowest or highest tried."""
        grids, edges = {entrant.label: entrant.grid for entrant in self.plan.agents}, {}
        for label, setting in self.winners.items():
            numeric = {n: values for n, values in grids[label].items() if all(type(v) in (int, float) for v in values)}
            edges[label] = [n for n, v in numeric.items() if len(set(v)) > 1 and setting[n] in (min(v), max(v))]
        return edges

    def lines(self) -> list[tuple[str, list[Any], list[Estimate]]]:
        """The parameter study: a label, the values of a grid's first argument, and their scores."""
        lines: dict[str, tuple[list[Any], list[Estimate]]] = {}
        for label, found in trials(self.plan, self.search, shared_runs=True).items():
            for setting, estimate in (trial for trial in found if trial[0]):
                (name, x), *others = setting.items()
                xs, estimates = lines.setdefault(f"{label} ({name}) {spell(dict(others))}".strip(), ([], []))
                xs.append(x)
                estimates.append(estimate)
        return [(label, *line) for label, line in lines.items()]

    def plot_study(self, ax: Any = None) -> Any:
        from agents.experiments import plots

        return plots.draw_study(plots.axes(ax), self, legend=True)

    def tables(self) -> list[tables.Table]:
        rows = [
            [label, spell(setting), f"at the edge in {', '.join(edges)}: try beyond it" if edges else ""]
            for (label, setting), edges in zip(self.winners.items(), self.edges.values(), strict=True)
        ]
        notes = [f"{label} FAILED: {tables.describe(error)}" for label, error in self.search.failures.items()]
        title = f"Winners by {self.search.score.replace('_', ' ')}, picked on other runs than those scored below"
        return [tables.Table(title, ["agent", "setting", "grid"], rows, notes), *super().tables()]


def search_experiment(plan: Experiment) -> Experiment:
    entrants = [
        replace(one, runs=one.search_runs or min(one.runs, plan.search_runs or one.runs)) for one in plan.agents
    ]
    first_run = max(FIRST_SEARCH_RUN, plan.first_run + max(entrant.runs for entrant in plan.agents))
    exact_points = 1 if plan.exact_points is None else min(1, plan.exact_points)
    points = min(plan.points, 50)
    return replace(plan, agents=entrants, first_run=first_run, points=points, exact_points=exact_points).expanded()


def final_experiment(plan: Experiment, search: Comparison) -> Experiment:
    winners = winning_settings(plan, search)
    entrants: list[Entrant] = [
        replace(entrant.at(winners[entrant.label]), label=entrant.label)
        for entrant in plan.agents
        if entrant.label in winners
    ]
    return replace(plan, agents=entrants, sweep=False, search_runs=None, score=search.score)


def winning_settings(plan: Experiment, search: Comparison) -> dict[str, dict[str, Any]]:
    found = trials(plan, search, shared_runs=False)
    return {label: max(some, key=lambda trial: trial[1].value)[0] for label, some in found.items() if some}


def trials(plan: Experiment, search: Comparison, shared_runs: bool) -> dict[str, list[Trial]]:
    """For each agent, the settings that did not fail and their scores."""
    results = {result.label: result for result in search.groups()[0]} if shared_runs else search.results
    candidates, score = iter(search.experiment.agents), search.score
    return {
        entrant.label: [
            (setting, statistics.mean(results[candidate.label].per_run[score]))
            for setting, candidate in zip(entrant.settings(), islice(candidates, len(entrant.settings())), strict=True)
            if candidate.label in results
        ]
        for entrant in plan.agents
    }
