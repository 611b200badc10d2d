"""What differs about results that an earlier version stored. Those of format 1 have no score in their origin."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from agents.experiments.plan.experiment import Experiment
from agents.experiments.plan.search import Trials, concluded
from agents.experiments.plan.strategies import Grid
from agents.experiments.results.runs import Runs

_LEARN_VALUES = ("epsilon-greedy", "ucb", "thompson", "dqn")


def comparable_figures(result: Runs) -> set[str]:
    """Those that mean what they would today. Format 1 counted exploration in the final value."""
    return result.per_run.keys() - (set() if result.origin.score else {"final_value"})


def remarks(result: Runs, score: str) -> Iterator[str]:
    if not result.origin.score and result.entrant.agent in _LEARN_VALUES and "final_value" in result.per_run:
        yield f"{result.label} was run by version 0.1.0, whose final value includes its exploration."
    if np.isinf(result.scores(score)).any():
        yield f"{result.label} was run by a version that scored an endless episode as -inf. Run it again to rank it."


def trials(plan: Experiment, tried: Experiment, scores: dict[str, np.ndarray]) -> dict[str, Trials]:
    """Before format 3 a search was the grids, in order. Scores could be −inf, and the fewest of those won."""
    labels = (entrant.label for entrant in tried.agents)
    settings = {
        one.label: dict(zip(islice(labels, len(one.settings())), one.settings(), strict=True)) for one in plan.agents
    }
    merits = {}
    for label, own in scores.items():
        is_finite = np.isfinite(own)
        merits[label] = is_finite.mean(), own.sum(where=is_finite) / len(own)
    order = sorted(set(merits.values()))
    ranks = {label: float(order.index(merit)) for label, merit in merits.items()}
    return concluded({one.label: Grid(one) for one in plan.agents}, settings, ranks)
