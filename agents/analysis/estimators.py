"""The exact bias and variance of each gradient estimator, beside what the real agent's update code gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from agents.analysis import statistics
from agents.analysis.statistics import Estimate
from agents.analysis.updates import sample_updates
from agents.core import making
from agents.policies.softmax import table_of
from agents.reinforce import Reinforce
from agents.report import tables
from gym_bandits import checks, exact
from gym_bandits.checks import Array
from gym_bandits.envs import TabularEnv
from gym_bandits.exact.answers import softmax
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP
lazy from agents.report import plots

FORMS = {"total return": ("total", True), "reward-to-go": ("to_go", True), "reward-to-go, no γᵗ": ("to_go", False)}


class Row(NamedTuple):
    """Over the gradient's components, a bias is their root mean square and a variance their mean."""

    estimator: str
    baseline: str
    baseline_value: float  # NaN where it differs by observation.
    bias: float
    sampled_bias: float
    sampling_noise: float  # What `sampled_bias` comes to, typically, where there is no bias.
    variance: float
    sampled_variance: Estimate


@dataclass(frozen=True, repr=False)
class EstimatorComparison(tables.Printable):
    rows: list[Row]
    gradient: Array
    gamma: float
    episodes: int

    def records(self) -> list[dict[str, Any]]:
        return [statistics.spread(row._asdict(), name_ends=False) for row in self.rows]

    def tables(self) -> list[tables.Table]:
        header = ["estimator", "baseline", "bias", "sampled bias", "(noise)", "variance", "sampled variance"]
        cells = [
            [
                row.estimator,
                row.baseline
                + ("" if row.baseline == "none" or np.isnan(row.baseline_value) else f" ({row.baseline_value:.4g})"),
                *(f"{figure:.2g}" for figure in (row.bias, row.sampled_bias, row.sampling_noise)),
                f"{row.variance:.4g}",
                str(row.sampled_variance),
            ]
            for row in self.rows
        ]
        notes = [
            f"Over the gradient's {self.gradient.size} components, a bias is the root mean square and a variance the "
            f"mean. The gradient's own root mean square is {_size(self.gradient):.3g}.",
            f"Sampled figures come from Reinforce's update on {self.episodes:,} episodes; ± is a 95% interval.",
        ]
        return [tables.Table(f"One-episode gradient estimates at γ = {self.gamma:g}", header, cells, notes)]

    def png(self, title: str) -> bytes:
        return plots.estimators_png(self.records(), f"{title}: one-episode gradient estimates at γ = {self.gamma:g}")


def compare_estimators(
    env: Env | str, policy: Any = None, gamma: float = 1.0, episodes: int = 20_000, seed: int = 0
) -> EstimatorComparison:
    """`policy` is [observation, action] or [action]; by default it is uniform."""
    mdp = exact.model(making.as_env(env))
    gamma = checks.number("gamma", gamma, 0, 1)
    episodes = checks.integer("episodes", episodes, 2, 10**8)
    seed = checks.integer("seed", seed, 0, checks.MOST_SEED)
    preferences = preferences_for(mdp, policy)
    policy = softmax(preferences)
    gradient = exact.gradient(mdp, preferences, gamma)
    rows = []
    mean_return = float(exact.value(mdp, policy, gamma))
    values = exact.observation_values(mdp, policy, gamma)

    @cache
    def moments(returns: str, discount_steps: bool, baseline: float | None) -> exact.Moments:
        chosen = values if baseline is None else baseline
        return exact.estimator_moments(mdp, preferences, returns, chosen, gamma, discount_steps)

    @cache
    def row(returns: str, discount_steps: bool, baseline: float | None) -> Row:
        true = moments(returns, discount_steps, baseline)
        chosen = values if baseline is None else baseline
        total = np.zeros_like(gradient)
        squares = []
        for block in sample_estimates(mdp, preferences, returns, chosen, gamma, discount_steps, episodes, seed):
            total += block.sum(0)
            block -= true.mean
            squares.append(np.einsum("eoa,eoa->e", block, block) / gradient.size)
        offset = _size(total / episodes - true.mean) ** 2  # Taking it off gives the ordinary sample variance.
        variance = statistics.mean((np.concatenate(squares) - offset) * episodes / (episodes - 1))
        noise = float(np.sqrt(true.variance.mean() / episodes))
        bias = _size(true.bias) if _size(true.bias) > 1e-10 * np.sqrt(true.variance.mean()) else 0.0  # Rounding.
        value = np.nan if baseline is None else baseline
        sampled_bias = _size(total / episodes - gradient)
        return Row("", "", value, bias, sampled_bias, noise, true.variance.mean(), variance)

    for name, (returns, discount_steps) in FORMS.items():
        form = returns, discount_steps or gamma == 1
        # The variance is a parabola in a constant baseline, so three points give its lowest.
        probe = mean_return if abs(mean_return) > 1e-6 else 1.0
        below, middle, above = (moments(*form, side * probe).variance.mean() for side in (-1, 0, 1))
        best = probe * (below - above) / (2 * curvature) if (curvature := below - 2 * middle + above) > 0 else 0.0
        for label, baseline in {"none": 0.0, "mean": mean_return, "state value": None, "best constant": best}.items():
            rows.append(row(*form, baseline)._replace(estimator=name, baseline=label))
    return EstimatorComparison(rows, gradient, gamma, episodes)


def preferences_for(mdp: FiniteMDP, policy: Any) -> Array:
    """For a policy given as [observation, action] or [action]; None is uniform."""
    policy = checks.given(policy, np.full(mdp.action_count, 1 / mdp.action_count))
    return np.asarray(np.log(np.maximum(table_of(policy, mdp.observation_count, mdp.action_count), 1e-300)))


def sample_estimates(
    mdp: FiniteMDP,
    preferences: Array,
    returns: str,
    baseline: Any,
    gamma: float,
    discount_steps: bool,
    episodes: int,
    seed: int,
) -> Iterator[Array]:
    """Blocks of [episode, observation, action]: how far one update with α = 1 moves a `Reinforce` agent."""
    env: Env = TabularEnv(mdp) if mdp.limit is None else TimeLimit(TabularEnv(mdp), mdp.limit)
    agent = Reinforce(env, 1.0, gamma, returns, discount_steps, baseline="value", value_step_size=0.0)
    agent.preferences[:], agent.values[:] = preferences, baseline
    return sample_updates(agent, episodes, 0, seed)


def _size(array: Array) -> float:
    return float(np.sqrt((array**2).mean()))
