"""What the plots of several agents' runs show."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.analysis.statistics import ENOUGH, Range
from agents.core.names import name_of
from agents.experiments.plan.experiment import Experiment
from agents.experiments.results import summary
from agents.experiments.results.runs import Runs
from agents.experiments.results.twins import pairs_in
from agents.report import colours, plots
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs.token_tree import TRIES

_DRAWN_RUNS = 40
AXIS_LABELS = {
    "online/reward": "reward per step",
    "online/return": "return per episode",
    "online/optimal_action": "optimal action",
    "online/regret": "cumulative regret",
    "online/truncated": "episodes cut short",
    "rollout/ep_rew_mean": "return, last 100 episodes",
    "rollout/ep_len_mean": "episode length, last 100",
    "exact/value": "exact value of the policy",
    "exact/entropy": "entropy of the policy (nats)",
    "exact/length": "mean length of an episode",
    "exact/kl": "KL from the first policy (nats)",
} | {f"exact/pass@{k}": f"pass@{k}" for k in TRIES}


def plot(results: Sequence[Runs], tag: str | None, ax: Any) -> Any:
    group = summary.groups(results)[0]
    known = dict.fromkeys(name for result in group for name in result.tags)
    tag = main_tags(group)[0] if tag is None else checks.choice("tag", tag, [*known, "score"])
    return plots.draw(
        plots.axes(ax),
        _ranking(group) if tag == "score" else _panel(group, tag, _reals_over(results)),
        legend=tag != "score",
    )


def plot_runs(result: Runs, tag: str | None, ax: Any) -> Any:
    tag = checks.given(tag, "exact/value" if "exact/value" in result.tags else main_tags([result])[0])
    x, runs = result.run_curves(tag)
    panel = _panel([result], tag, {})
    label = f"{result.shown_label}: the mean of {result.runs:,} runs, and {min(len(runs), _DRAWN_RUNS)} of them"
    line = panel.lines[0]._replace(label=label, band=None, runs=_paths(x, runs[:_DRAWN_RUNS]))
    return plots.draw(plots.new_axes(ax), panel._replace(lines=[line]), legend=True)


def plot_scores(results: Sequence[Runs], ax: Any) -> Any:
    return plots.draw(plots.new_axes(ax), _spread(summary.groups(results)[0]))


def scores_png(results: Sequence[Runs]) -> bytes:
    experiment = results[0].experiment
    group = summary.groups(results)[0]
    size = 8, min(60, 1.6 + 0.75 * len(group))
    return plots.grid_png([("", [_spread(group)])], experiment.title or name_of(experiment.env), size)


def curves_png(results: Sequence[Runs]) -> bytes:
    """A row of panels for each set of problems."""
    experiment = results[0].experiment
    groups = summary.groups(results)
    reals = _reals_over(results)
    tags = main_tags(groups[0])
    rows = [
        (
            _caption(group, bool(reals)),
            [_ranking(group) if tag == "score" else _panel(group, tag, reals) for tag in tags],
        )
        for group in groups
    ]
    return plots.grid_png(rows, experiment.title or name_of(experiment.env))


def colours_in(experiment: Experiment) -> dict[str, str]:
    """By label."""
    names = [name_of(entrant.agent) for entrant in experiment.agents]
    return dict(zip([entrant.label for entrant in experiment.agents], colours.of_agents(names), strict=True))


def main_tags(results: Sequence[Runs]) -> list[str]:
    experiment = results[0].experiment
    curves = {tag: rows for result in results for tag, rows in result.outcome.curves.items()}
    returns = "online/return" if experiment.budget.in_episodes else "rollout/ep_rew_mean"
    usual = [returns, "exact/value", "exact/entropy"]
    if "exact/pass@1" in curves:
        usual = ["exact/pass@1", f"exact/pass@{TRIES[-1]}", "exact/length"]
    if "online/regret" in curves:
        usual = ["online/reward", "online/optimal_action", "online/regret"]
        pulls_per_point = experiment.budget.amount / curves["online/regret"].shape[1]
        if min(result.runs for result in results) * pulls_per_point < 100:  # Those would be mostly noise.
            usual = ["rollout/ep_rew_mean", "online/regret"]
    chosen = [tag for tag in experiment.plot if tag in curves or tag == "score"]
    return chosen or [tag for tag in usual if tag in curves and curves[tag].shape[1] > 1] or ["online/reward"]


def _reals_over(results: Sequence[Runs]) -> dict[str, Runs]:
    """By a twin's label: the runs of real SB3 to draw over its mean. That needs every run to face one problem."""
    pairs = [pair for pair in pairs_in(results) if pair.twin_speaks and len(pair.twin.segments) == 1]
    return {pair.twin.label: pair.real for pair in pairs if pair.real.outcome.singles}


def _spread(results: Sequence[Runs]) -> plots.Spread:
    score = summary.score_of(results)
    colour = colours_in(results[0].experiment)
    rows = [plots.Scores(result.shown_label, colour[result.label], result.scores(score)) for result in results]
    return plots.Spread(rows, f"{score.replace('_', ' ')} of each run")


def _ranking(group: Sequence[Runs]) -> plots.Ranking:
    """Each agent's paired difference from the highest, which is far surer than either's own mean."""
    score = summary.score_of(group)
    colour = colours_in(group[0].experiment)
    bars = []
    rows = summary.ranked_rows(group, score)
    score = score.replace("_", " ")
    for result, row in zip(group, rows, strict=True):
        label = f"{result.shown_label}: {row['mean'].value:.4g}"
        gap = row["difference"]
        bars.append(plots.Bar(label, colour[result.label], gap.value, gap.low, gap.high, isinstance(gap, Range)))
    return plots.Ranking(sorted(bars, key=lambda bar: bar.value), f"{score}, less that of the highest")


def _panel(group: Sequence[Runs], tag: str, reals: dict[str, Runs]) -> plots.Panel:
    experiment = group[0].experiment
    lines = []
    colour = colours_in(experiment)
    for result in (result for result in group if tag in result.tags):
        lines.append(_line(result, tag, colour[result.label]))
        if (real := reals.get(result.label)) and tag in real.tags:
            label = f"{real.shown_label}: real SB3's runs"
            nothing = np.empty(0)
            lines.append(plots.Line(label, colour[real.label], nothing, nothing, None, _singles(real, tag)))
    is_return = tag in ("exact/value", "online/return", "rollout/ep_rew_mean")
    has_optimum = is_return or (tag == "online/reward" and "regret" in group[0].per_run)
    optima = [result.per_run["best_value"].mean() for result in group if has_optimum and "best_value" in result.per_run]
    return plots.Panel(
        lines=lines,
        xlabel=experiment.budget.unit,
        ylabel=AXIS_LABELS.get(tag, tag),
        optimum=next((optimum for optimum in optima if np.isfinite(optimum)), None),
        is_share=tag in ("online/optimal_action", "online/truncated"),
        top=1.02 if tag == "online/optimal_action" else None,
    )


def _line(result: Runs, tag: str, colour: str) -> plots.Line:
    """Few runs are drawn one by one, since no band would be true to them."""
    x, mean, low, high = result.curve(tag)
    band = (low, high) if result.runs >= ENOUGH else None
    runs = _singles(result, tag) if _shows_runs(result) else []
    return plots.Line(result.shown_label, colour, x, mean, band, runs)


def _singles(result: Runs, tag: str) -> list[Array]:
    return _paths(result.outcome.curves[tag][0], result.outcome.singles[tag])


def _paths(x: Array, runs: Array) -> list[Array]:
    return [np.c_[x, run][np.isfinite(run)] for run in runs]


def _caption(group: Sequence[Runs], has_reals: bool) -> str:
    counts = sorted({result.runs for result in group})
    if counts == [1]:
        return "one run"
    kinds = ["bands: ±2 standard errors"] if counts[-1] >= ENOUGH else []
    if any(map(_shows_runs, group)):
        kinds.append("thin: each run")
    return "; ".join(
        [f"mean of {' or '.join(f'{runs:,}' for runs in counts)} runs", *kinds, *["dashed: real SB3"] * has_reals]
    )


def _shows_runs(result: Runs) -> bool:
    return 1 < result.runs < ENOUGH and bool(result.outcome.singles)
