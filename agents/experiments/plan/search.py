"""A sweep's search: which experiments try the agents' settings, and which setting wins."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from agents.analysis.cut_values import work_of_a_value
from agents.analysis.statistics import ENOUGH
from agents.core.names import TWINS
from agents.core.ranges import Space
from agents.experiments.plan.experiment import Entrant, Experiment
from agents.experiments.plan.job import MOST_DEFAULT_WORK, Job
from agents.experiments.plan.strategies import ROUNDS, Grid, Rounds, Setting, Tried, ranked_by

FIRST_SEARCH_RUN = 10**6

Scores = Mapping[str, float]  # The mean of each setting that did not fail, by its label in the search.


class Trials(NamedTuple):
    """What was tried for one agent."""

    settings: list[Setting]
    labels: list[str]  # Of those settings in the search.
    winner: int
    edges: list[str]  # The arguments in which nothing beyond the winner was tried.


class Search:
    """`experiment` has an agent for each setting so far, and `jobs` are those of the latest round."""

    def __init__(self, plan: Experiment) -> None:
        self._strategies = {one.label: _strategy(one, plan) for one in plan.agents}
        self._searchers = _searchers(plan, self._strategies)
        self._trials: list[tuple[str, Setting]] = []  # For each of the experiment's agents: whose setting it is.
        self._round_number = 0
        self.experiment = _blank_search(plan)
        self.jobs: list[Job] = []
        self.add_round({})

    def add_round(self, scores: Scores) -> bool:
        """False if nothing is left to try."""
        if self._round_number == len(ROUNDS):
            return False
        trials = [
            (label, setting)
            for label, strategy in self._strategies.items()
            for setting in strategy.next_settings(self._tried(label, scores), self._round_number)
        ]
        if not trials:
            return False
        entrants = [self._searchers[label].at(setting) for label, setting in trials]
        self.experiment = replace(self.experiment, agents=[*self.experiment.agents, *entrants]).checked()
        score = self.jobs[0].score if self.jobs else self.experiment.score  # The first round, with everyone, sets it.
        self.jobs = replace(self.experiment, agents=self.experiment.agents[-len(trials) :], score=score).jobs()
        self._trials += trials
        self._round_number += 1
        return True

    def outcome(self, scores: Scores) -> dict[str, Trials]:
        found = {label: self._labelled(label) for label in self._strategies}
        return concluded(self._strategies, found, scores)

    def _labelled(self, label: str) -> dict[str, Setting]:
        pairs = zip(self.experiment.agents, self._trials, strict=True)
        return {entrant.label: setting for entrant, (owner, setting) in pairs if owner == label}

    def _tried(self, label: str, scores: Scores) -> Tried:
        return _scored(self._labelled(label), scores)


def concluded(
    strategies: Mapping[str, Grid | Rounds], settings: Mapping[str, dict[str, Setting]], scores: Scores
) -> dict[str, Trials]:
    """For each agent with a setting that did not fail. Its `settings` go by their labels in the search."""
    found = {}
    for label, own in settings.items():
        if finished := {name: setting for name, setting in own.items() if name in scores}:
            best = ranked_by(strategies[label], _scored(finished, scores))[0]
            winner = list(map(id, own.values())).index(id(best))
            edges = strategies[label].edges(best, _scored(own, scores))
            found[label] = Trials(list(own.values()), list(own), winner, edges)
    return found


def _scored(settings: dict[str, Setting], scores: Scores) -> Tried:
    return [(setting, scores.get(label, -math.inf)) for label, setting in settings.items()]


def _strategy(entrant: Entrant, plan: Experiment) -> Grid | Rounds:
    if entrant.grid or not plan.tuned:
        return Grid(entrant)
    [job] = replace(plan, agents=[entrant]).jobs()
    spaces = _free_spaces(job, entrant.kwargs)
    return Rounds(spaces) if spaces else Grid(entrant)


def _free_spaces(job: Job, given: Setting) -> list[Space]:
    """The agent's own, less the `given` arguments and those that its class does not take."""
    accepted = job.agent_class.accepted_arguments()

    def is_free(name: str) -> bool:
        return name not in given and (name in accepted or not accepted)

    spaces = job.template.search_spaces(job.budget)
    if "step_size" in given or not all(is_free(name) for space in spaces for name in space.fixed):
        spaces = [space._replace(fixed={}) for space in spaces[:1]]  # The optimiser is settled. Its space is first.
    spaces = [space._replace(axes=[axis for axis in space.axes if is_free(axis.name)]) for space in spaces]
    return [space for space in spaces if space.axes]


def _searchers(plan: Experiment, strategies: Mapping[str, Grid | Rounds]) -> dict[str, Entrant]:
    """By an agent's label: who tries its settings, with the runs that each setting gets."""
    if not plan.tuned:
        return {
            one.label: replace(one, runs=one.search_runs or min(one.runs, plan.search_runs or one.runs))
            for one in plan.agents
        }
    searchers = {one.label: _twin_for(one, plan, strategies[one.label]) or one for one in plan.agents}
    runs = plan.search_runs or min(one.runs or 1 for one in searchers.values())
    return {label: replace(one, runs=one.search_runs or runs) for label, one in searchers.items()}


def _twin_for(entrant: Entrant, plan: Experiment, strategy: Grid | Rounds) -> Entrant | None:
    """The twin that searches for one of SB3's algorithms, where it runs compiled with every first setting."""
    if entrant.agent not in TWINS:
        return None
    runs = max(entrant.runs or 1, plan.runs, ENOUGH)
    twin = replace(entrant, agent=TWINS[entrant.agent], label=f"{entrant.label}'s twin", runs=runs)
    trials = [twin.at(setting) for setting in strategy.next_settings([], 0)]
    with suppress(ValueError):
        return twin if all(job.is_compiled for job in replace(plan, agents=trials).jobs()) else None
    return None


def _blank_search(plan: Experiment) -> Experiment:
    """With no agents yet. Its runs are other than those that are scored, and need only their last exact value."""
    exact_points = plan.exact_points and 1
    if plan.exact_points is None:
        mdp = plan.problem().example.mdp
        exact_points = None if mdp and work_of_a_value(mdp) > MOST_DEFAULT_WORK else 1
    return replace(
        plan,
        agents=[],
        first_run=max(FIRST_SEARCH_RUN, plan.first_run + max(entrant.runs for entrant in plan.agents)),
        points=min(plan.points, 50),
        exact_points=exact_points,
        sweep=False,
        tuned=False,
        search_runs=None,
    )
