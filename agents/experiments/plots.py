"""Figures. They use no global matplotlib state unless the user asks for pyplot's current Axes."""

import io
import textwrap
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from agents import registry
from agents.experiments.result import Result
from agents.experiments.statistics import ENOUGH

if TYPE_CHECKING:
    from agents.experiments.comparison import Comparison
    from agents.experiments.estimators import EstimatorComparison
    from agents.experiments.sweeps import Sweep

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_AXIS_LABELS = {
    "online/reward": "reward per step",
    "online/return": "return per episode",
    "online/optimal_action": "optimal action",
    "online/regret": "cumulative regret",
    "online/truncated": "episodes cut short",
    "rollout/ep_rew_mean": "return, last 100 episodes",
    "rollout/ep_len_mean": "episode length, last 100",
    "exact/value": "exact value of the policy",
    "exact/entropy": "entropy of the policy (nats)",
    "exact/stuck": "runs at −inf",
}


def main_tags(comparison: "Comparison") -> list[str]:
    curves = {tag: rows for result in comparison.values() for tag, rows in result.outcome.curves.items()}
    returns = "online/return" if comparison.experiment.budget.in_episodes else "rollout/ep_rew_mean"
    usual = [returns, "exact/value", "exact/entropy"]
    if any(_was_stuck(result) for result in comparison.values()):
        usual[-1] = "exact/stuck"
    if "online/regret" in curves:
        usual = ["online/reward", "online/optimal_action", "online/regret"]
        pulls_per_point = comparison.experiment.budget.amount / curves["online/regret"].shape[1]
        if min(result.runs for result in comparison.values()) * pulls_per_point < 100:  # Those would be mostly noise.
            usual = ["rollout/ep_rew_mean", "online/regret"]
    chosen = [tag for tag in comparison.experiment.plot if tag in curves]
    return chosen or [tag for tag in usual if tag in curves and curves[tag].shape[1] > 1] or ["online/reward"]


def axes(ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.gca()
    if not hasattr(ax, "fill_between"):
        raise ValueError(f"ax must be matplotlib Axes, not {ax!r}")
    return ax


def draw_curves(ax: Any, group: list[Result], tag: str, unit: str, legend: bool = False) -> Any:
    labels = [entrant.label for entrant in group[0].experiment.agents]
    for result in group:
        if tag in result.tags:
            _draw_result(ax, labels.index(result.label), result, tag)
    is_return = tag in ("exact/value", "online/return", "rollout/ep_rew_mean")
    if is_return or (tag == "online/reward" and "regret" in group[0].per_run):
        for best in [result.per_run["best_value"].mean() for result in group if "best_value" in result.per_run][:1]:
            if np.isfinite(best):
                ax.axhline(best, color="0.4", linestyle=":", linewidth=1.2, label="optimum")
                if ax.dataLim.height > 1000 * abs(best) > 0:  # A few nearly stuck runs would flatten all the rest.
                    ax.set_yscale("symlog", linthresh=abs(best))
                    ax.autoscale(axis="y")
    if tag in ("online/optimal_action", "online/truncated", "exact/stuck"):
        ax.set_ylim(0, 1.02 if tag == "online/optimal_action" else None)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if group[0].experiment.budget.amount >= 10_000:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    left_out = ", without runs at −inf" if tag == "exact/value" and any(map(_was_stuck, group)) else ""
    return _finish(ax, unit, _AXIS_LABELS[tag] + left_out, legend)


def draw_study(ax: Any, sweep: "Sweep", legend: bool = False) -> Any:
    """Each agent's score against the first argument of its grid, with a line for each setting of the others."""
    lines = sweep.lines()
    values = [x for _, xs, _ in lines for x in xs]
    numeric = all(isinstance(x, int | float) and not isinstance(x, bool) for x in values)
    for index, (label, xs, estimates) in enumerate(lines):
        order = np.argsort(xs) if numeric else np.arange(len(xs))
        x = np.array(xs if numeric else [plain(str(x)) for x in xs])
        _draw_band(ax, index, label, x[order], *np.array(estimates)[order].T, marker="o")
    if numeric and values and min(values) > 0:
        ax.set_xscale("log", base=2)
    names = dict.fromkeys(next(iter(entrant.grid)) for entrant in sweep.plan.agents if entrant.grid)
    return _finish(ax, plain(", ".join(names)), sweep.search.score.replace("_", " "), legend)


def curves_png(comparison: "Comparison") -> bytes:
    tags, groups, experiment = main_tags(comparison), comparison.groups(), comparison.experiment
    figure = Figure((max(7.5, 4.8 * len(tags)), 0.6 + 3.6 * len(groups)), layout="constrained")
    for row, group in zip(figure.subplots(len(groups), len(tags), squeeze=False), groups, strict=True):
        for ax, tag in zip(row, tags, strict=True):
            draw_curves(ax, group, tag, experiment.budget.unit)
        row[0].set_title(_caption(group), fontsize=9, loc="left")
    return png(figure, experiment.title or registry.name_of(experiment.env))


def study_png(sweep: "Sweep") -> bytes:
    figure = Figure((9, 5), layout="constrained")
    draw_study(figure.subplots(), sweep)
    return png(figure, sweep.plan.title or f"{registry.name_of(sweep.plan.env)}: parameter study")


def estimators_png(comparison: "EstimatorComparison", title: str) -> bytes:
    figure, rows = Figure((10, 5), layout="constrained"), comparison.rows
    variance, bias = figure.subplots(1, 2, sharey=True)
    places = np.arange(len(rows))
    variance.barh(places, [row.variance for row in rows], color=COLOURS[5], label="exact")
    bias.barh(places, [row.bias for row in rows], color=COLOURS[5])
    sampled, _, high = np.array([row.sampled_variance for row in rows]).T
    variance.errorbar(sampled, places, xerr=high - sampled, fmt="o", color="black", markersize=4, label="sampled")
    bias.plot([row.sampled_bias for row in rows], places, "o", color="black", markersize=4)
    bias.plot(
        [row.sampling_noise for row in rows], places, "|", color=COLOURS[1], markersize=12, label="sampling noise"
    )
    bias.set_xlim(left=0)
    variance.set_yticks(places, [f"{row.estimator}; baseline: {row.baseline}".replace("γᵗ", "$γ^t$") for row in rows])
    variance.invert_yaxis()
    _finish(variance, "variance, mean over components", "", legend=False)
    _finish(bias, "bias, root mean square over components", "", legend=False)
    return png(figure, f"{title}: one-episode gradient estimates at γ = {comparison.gamma:g}")


def png(figure: Figure, title: str) -> bytes:
    entries = {label: handle for ax in figure.axes for label, handle in _legend_entries(ax).items()}
    longest = max((len(line) for label in entries for line in label.splitlines()), default=1)
    columns = max(1, min(len(entries), int(figure.get_figwidth() * 12 / (longest + 8))))
    figure.set_figheight(figure.get_figheight() + 0.22 * sum(1 + label.count("\n") for label in entries) / columns)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)
    figure.suptitle(plain(title))
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def plain(text: str) -> str:
    """matplotlib would read `$…$` as a formula, and hide a label that starts with an underscore."""
    return " " * text.startswith("_") + textwrap.fill(
        textwrap.shorten(text, 210) if len(text) > 210 else text, 70
    ).replace("$", r"\$")


def _caption(group: list[Result]) -> str:
    counts = sorted({result.runs for result in group})
    if counts == [1]:
        return "one run"
    kinds = ["bands: ±2 standard errors"] * (counts[-1] >= ENOUGH) + ["thin: each run"] * any(map(_shows_runs, group))
    return "; ".join([f"mean of {' or '.join(f'{runs:,}' for runs in counts)} runs", *kinds])


def _was_stuck(result: Result) -> bool:
    return "exact/stuck" in result.tags and bool(result.curve("exact/stuck").mean.any())


def _shows_runs(result: Result) -> bool:
    return 1 < result.runs < ENOUGH and bool(result.outcome.singles)


def _draw_result(ax: Any, index: int, result: Result, tag: str) -> None:
    """Few runs are drawn one by one, since no band would be true to them."""
    x, mean, *band = result.curve(tag)
    _draw_band(ax, index, result.label, x, mean, *band * (result.runs >= ENOUGH))
    if _shows_runs(result):
        clock, runs = result.outcome.curves[tag][0], result.outcome.singles[tag]
        lines = LineCollection(
            [np.c_[clock, run][np.isfinite(run)] for run in runs],
            color=COLOURS[index % len(COLOURS)],
            linewidth=0.5,
            alpha=0.3,
            zorder=1,
        )
        ax.add_collection(lines)
        ax.autoscale_view()


def _draw_band(ax: Any, index: int, label: str, x: Any, mean: Any, *band: Any, marker: str = "") -> None:
    colour, dashes = COLOURS[index % len(COLOURS)], _DASHES[index // len(COLOURS) % len(_DASHES)]
    marker = "o" if len(x) == 1 else marker
    ax.plot(x, mean, color=colour, linestyle=dashes, linewidth=1.2, marker=marker, markersize=4, label=plain(label))
    if band:
        ax.fill_between(x, *band, color=colour, alpha=0.18, linewidth=0)


def _legend_entries(ax: Any) -> dict[str, Any]:
    return dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))


def _finish(ax: Any, xlabel: str, ylabel: str, legend: bool) -> Any:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)
    if legend:
        ax.legend()
    return ax
