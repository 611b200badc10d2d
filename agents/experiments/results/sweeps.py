"""Sweeps: pick each agent's best setting on one set of runs, and score it on fresh ones."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from agents.analysis import statistics
from agents.analysis.statistics import ENOUGH, Estimate
from agents.core.names import TWINS, name_of
from agents.experiments.plan import grids
from agents.experiments.plan.experiment import Entrant, Experiment
from agents.experiments.plan.settings import spell
from agents.experiments.results.comparison import Comparison
from agents.experiments.results.result import Result
from agents.report import tables

FIRST_SEARCH_RUN = 10**6

Trial = tuple[dict[str, Any], Result]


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
        return {label: setting for label, (setting, _) in winning_trials(self.plan, self.search).items()}

    @property
    def edges(self) -> dict[str, list[str]]:
        """For each agent, the arguments whose winning value is the lowest or highest tried."""
        return {
            one.label: _edges(one, self.winners[one.label]) for one in self.plan.agents if one.label in self.winners
        }

    def lines(self) -> list[tuple[str, list[Any], list[Estimate]]]:
        """The parameter study: a label, the values of a grid's first argument, and their scores."""
        lines: dict[str, tuple[list[Any], list[Estimate]]] = {}
        for label, found in trials(self.plan, self.search, shared_runs=True).items():
            for setting, result in (trial for trial in found if trial[0]):
                (name, x), *others = setting.items()
                xs, estimates = lines.setdefault(f"{label} ({name}) {spell(dict(others), 6)}".strip(), ([], []))
                xs.append(x)
                estimates.append(statistics.reported_mean(result.scores(self.search.score)))
        return [(label, *line) for label, line in lines.items()]

    def plot_study(self, ax: Any = None) -> Any:
        from agents.report import plots

        return plots.draw(plots.axes(ax), self._study(), legend=True)

    def study_png(self) -> bytes:
        from agents.report import plots

        title = self.plan.title or f"{name_of(self.plan.env)}: parameter study"
        return plots.grid_png([("", [self._study()])], title, size=(9, 5))

    def _study(self) -> Any:
        """Each agent's score against the first argument of its grid, with a line for each setting of the others."""
        from agents.report import plots

        names = dict.fromkeys(next(iter(entrant.grid)) for entrant in self.plan.agents if entrant.grid)
        return plots.study_panel(self.lines(), ", ".join(names), self.search.score.replace("_", " "))

    def tables(self) -> list[tables.Table]:
        rows = [
            [label, spell(setting), f"at the edge in {', '.join(edges)}: try beyond it" if edges else ""]
            for (label, setting), edges in zip(self.winners.items(), self.edges.values(), strict=True)
        ]
        notes = [f"{label} FAILED: {tables.describe(error)}" for label, error in self.search.failures.items()]
        title = f"Winners by {self.search.score.replace('_', ' ')}, picked on other runs than those scored below"
        return [tables.Table(title, ["agent", "setting", "grid"], rows, notes), *super().tables()]


def with_standard_grids(plan: Experiment) -> Experiment:
    """The sweep that `tuned` asks for. An agent that has a grid of its own keeps it."""
    entrants = []
    for entrant in plan.agents:
        if not entrant.grid:
            [job] = replace(plan, agents=[entrant]).jobs()
            entrant = replace(entrant, grid=grids.standard_grid(job.template, entrant.kwargs, plan.budget))
        entrants.append(entrant)
    return replace(plan, agents=entrants, sweep=True).checked()


def search_experiment(plan: Experiment) -> Experiment:
    searchers = [_twin_for(one, plan) or one if plan.tuned else one for one in plan.agents]

    def search_runs(entrant: Entrant) -> Any:
        if plan.tuned:  # The same for all.
            return entrant.search_runs or plan.search_runs or min(one.runs or 1 for one in searchers)
        return entrant.search_runs or min(entrant.runs, plan.search_runs or entrant.runs)  # type: ignore[type-var]

    entrants = [replace(one, runs=search_runs(one)) for one in searchers]
    first_run = max(FIRST_SEARCH_RUN, plan.first_run + max(entrant.runs for entrant in plan.agents))
    exact_points: int | None = 1 if plan.exact_points is None else min(1, plan.exact_points)
    if plan.exact_points is None and (example := plan.problem().example).mdp and not example.is_quick_to_value:
        exact_points = None
    points = min(plan.points, 50)
    return replace(plan, agents=entrants, first_run=first_run, points=points, exact_points=exact_points).expanded()


def _twin_for(entrant: Entrant, plan: Experiment) -> Entrant | None:
    """The twin that searches for one of SB3's algorithms, where it runs compiled with every setting of the grid."""
    if entrant.agent not in TWINS:
        return None
    runs = max(entrant.runs or 1, plan.runs, ENOUGH)
    twin = replace(entrant, agent=TWINS[entrant.agent], label=f"{entrant.label}'s twin", runs=runs)
    with suppress(ValueError):
        return twin if all(job.is_compiled for job in replace(plan, agents=[twin]).expanded().jobs()) else None
    return None


def final_experiment(plan: Experiment, search: Comparison) -> Experiment:
    winners = winning_trials(plan, search)
    entrants = []
    for one in (one for one in plan.agents if one.label in winners):
        setting, result = winners[one.label]
        by_twin = name_of(result.entrant.agent) != name_of(one.agent)
        winner = replace(one.at(setting) if by_twin else result.entrant, label=one.label, runs=one.runs)
        entrants.append(
            replace(winner, best_of=len(one.settings()), edges=tuple(_edges(one, setting)), by_twin=by_twin)
        )
    return replace(plan, agents=entrants, sweep=False, tuned=False, search_runs=None, score=search.score)


def winning_trials(plan: Experiment, search: Comparison) -> dict[str, Trial]:
    """Of settings with equal scores, the one nearest the middle of the grid wins."""
    found, score = trials(plan, search, shared_runs=False), search.score

    def merit(entrant: Entrant, trial: Trial) -> tuple[float, ...]:
        setting, result = trial
        places = [
            (list(map(id, values)).index(id(setting[name])), len(values)) for name, values in entrant.grid.items()
        ]
        return *statistics.rank(result.scores(score)), -sum(abs(place - (count - 1) / 2) for place, count in places)

    return {one.label: max(found[one.label], key=partial(merit, one)) for one in plan.agents if found[one.label]}


def trials(plan: Experiment, search: Comparison, shared_runs: bool) -> dict[str, list[Trial]]:
    """For each agent, the settings that did not fail and their results."""
    results = {result.label: result for result in search.groups()[0]} if shared_runs else search.results
    candidates = iter(search.experiment.agents)
    return {
        entrant.label: [
            (setting, results[candidate.label])
            for setting, candidate in zip(entrant.settings(), islice(candidates, len(entrant.settings())), strict=True)
            if candidate.label in results
        ]
        for entrant in plan.agents
    }


def _edges(entrant: Entrant, setting: dict[str, Any]) -> list[str]:
    numeric = {name: values for name, values in entrant.grid.items() if all(type(v) in (int, float) for v in values)}
    return [
        name for name, tried in numeric.items() if len(set(tried)) > 1 and setting[name] in (min(tried), max(tried))
    ]
