"""What each group estimator follows, exactly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agents.analysis.estimators import preferences_for
from agents.core import making
from agents.core.names import name_of
from agents.estimators.groups import AGGREGATES, GroupWeights
from agents.report import tables
from gym_bandits import exact
from gym_bandits.checks import Array
from gym_bandits.exact.answers import softmax
from gym_bandits.exact.groups import Groups, Weigh
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP
lazy from agents.report import group_plots

_USUAL = [("none", "sum"), ("rloo", "sum"), ("dr_grpo", "sum"), ("dr_grpo", "sequence"), ("dr_grpo", "token")]
_USUAL += [("grpo", "sum"), ("grpo", "sequence"), ("grpo", "token"), ("max_rl", "sum"), ("pass_at_k", "sum")]


class Row(NamedTuple):
    estimator: str
    length: float  # Of the mean update, over that of the gradient.
    cosine: float
    variance: float  # The sum over the components.
    noise: float  # The variance over the mean update's squared length, which no step size changes.
    weights: Array  # [start]: the length of its mean update along its own gradient, as a share of that.


@dataclass(frozen=True, repr=False)
class GroupComparison(tables.Printable):
    rows: list[Row]
    values: Array  # [start]: its expected return, which on a `TokenTree` is the prompt's chance of a right answer.
    group_size: int

    def records(self) -> list[dict[str, Any]]:
        return [
            {name: figure for name, figure in row._asdict().items() if name != "weights"}
            | {"start": start, "value": value, "weight": row.weights[start]}
            for row in self.rows
            for start, value in enumerate(self.values)
        ]

    def tables(self) -> list[tables.Table]:
        order = np.argsort(self.values, kind="stable")
        shown = order[np.linspace(0, len(order) - 1, min(8, len(order))).round().astype(int)]
        whole = [[row.estimator, *(f"{figure:.4g}" for figure in row[1:5])] for row in self.rows]
        weights = [[row.estimator, *(f"{weight:.3g}" for weight in row.weights[shown])] for row in self.rows]
        return [
            tables.Table(
                f"The update from a group of {self.group_size}, against the true gradient",
                ["estimator", "length", "cosine", "variance", "variance / squared length"],
                whole,
                ["An unbiased update has length 1 and cosine 1. The variance is the sum over the components."],
            ),
            tables.Table(
                "The weight that a prompt gets, by its expected reward",
                ["estimator", *(f"{value:.3g}" for value in self.values[shown])],
                weights,
                ["A weight is the length of the prompt's mean update along its own gradient. Nothing is sampled."],
            ),
        ]

    def png(self, title: str) -> bytes:
        rows = [row._asdict() for row in self.rows]
        return group_plots.estimators_png(rows, self.values, f"{title}: the update from a group of {self.group_size}")


def compare_groups(
    env: Env | str, policy: Any = None, group_size: int = 8, estimators: Mapping[str, Weigh] | None = None
) -> GroupComparison:
    """`policy` is [observation, action] or [action], by default uniform. `estimators` holds each one's `weigh`."""
    mdp = exact.model(making.as_env(env))
    rows = []
    preferences = preferences_for(mdp, policy)
    gradient = exact.gradient(mdp, preferences)
    if estimators is not None and not (isinstance(estimators, Mapping) and estimators):
        raise ValueError(f"estimators must be a dict of labels and functions, not {estimators!r}")
    for label, weigh in (estimators or usual_estimators(group_size)).items():
        groups = Groups(mdp, weigh, group_size)
        starts = list(groups.by_start(softmax(preferences)))
        mean, square = groups.pooled(starts)
        size = np.linalg.norm(mean)
        variance = np.maximum(square - mean**2, 0).sum()
        with np.errstate(all="ignore"):
            length = size / np.linalg.norm(gradient)
            cosine = np.vdot(mean, gradient) / size / np.linalg.norm(gradient)
            weights = np.array(
                [np.vdot(one.mean, one.gradient) / np.vdot(one.gradient, one.gradient) for one in starts]
            )
            rows.append(Row(str(label), float(length), float(cosine), variance, variance / size**2, weights))
    return GroupComparison(rows, np.array([one.value for one in starts]), groups.size)


def usual_estimators(group_size: int, own: Sequence[Any] = ()) -> dict[str, Weigh]:
    """With each advantage of your `own` under every aggregate."""
    pairs = _USUAL + [(advantage, aggregate) for advantage in own for aggregate in AGGREGATES]
    k = min(4, group_size)
    labels = [f"pass@{k}" if advantage == "pass_at_k" else name_of(advantage) for advantage, _ in pairs]
    return {f"{label}, {pair[1]}": GroupWeights(pair[0], pair[1], k) for label, pair in zip(labels, pairs, strict=True)}


def one_choice(wrong_length: int = 1) -> FiniteMDP:
    """Action 0 is right, pays 1 and ends. Action 1 begins a wrong answer of this many tokens."""
    later = [
        [[(1, min(state + 1, wrong_length - 1), 0, state + 1 == wrong_length)]] * 2 for state in range(wrong_length)
    ]
    later[0][0] = [(1, 0, 1, True)]
    return FiniteMDP.from_table(later, limit=wrong_length)


def choice_weights(weigh: Weigh, group_size: int, chances: Any, wrong_length: int = 1) -> Array:
    """For each chance p of the right answer in `one_choice`: its preference's mean update, over p (1 − p)."""
    mdp = one_choice(wrong_length)
    chances = np.asarray(chances)
    preferences = np.zeros((len(chances), wrong_length, 2))
    preferences[:, 0, 0] = np.log(chances / (1 - chances))
    return np.asarray(
        exact.group_moments(mdp, preferences, weigh, group_size).mean[:, 0, 0] / (chances * (1 - chances))
    )


def biases_png() -> bytes:
    """The two biases, each where it stands alone."""
    chances = np.linspace(0.005, 0.995, 100)
    advantages = ("rloo", "dr_grpo", "grpo", "max_rl", "pass_at_k")
    by_difficulty = {name: choice_weights(GroupWeights(name, "sum"), 8, chances) for name in advantages}
    by_length = {
        f"dr_grpo, {name}": choice_weights(GroupWeights("dr_grpo", name), 8, chances, 4) for name in AGGREGATES
    }
    return group_plots.biases_png(chances, by_difficulty, by_length)
