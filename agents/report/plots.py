"""Figures. They use no global matplotlib state unless the user asks for pyplot's current Axes."""

import io
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
lazy from matplotlib import pyplot

from agents.report import colours
from gym_bandits.checks import Array

COLOURS = colours.distinct(7)  # For the parts of a picture.
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^vDPX"


class Line(NamedTuple):
    label: str
    colour: str
    x: Array
    mean: Array
    band: tuple[Array, Array] | None
    runs: Sequence[Array] = ()  # Each is [point, 2], and is drawn thin.
    marker: str = ""
    dashes: str = "-"


class Study(NamedTuple):
    """One agent's search."""

    colour: str
    lines: dict[str, tuple[list[Any], list[Any]]]  # By label: the values tried, and a score with two ends for each.


class Panel(NamedTuple):
    lines: list[Line]
    xlabel: str
    ylabel: str
    optimum: float | None = None
    is_share: bool = False
    top: float | None = None  # Of a share's axis.
    is_log_x: bool = False


class Bar(NamedTuple):
    label: str
    colour: str
    value: float
    low: float
    high: float
    is_range: bool  # Of the runs, and not an interval for their mean.


class Ranking(NamedTuple):
    bars: list[Bar]  # From the bottom.
    xlabel: str


class Scores(NamedTuple):
    label: str
    colour: str
    values: Array  # [run]


class Spread(NamedTuple):
    rows: list[Scores]  # From the top.
    xlabel: str


def new_axes(ax: Any) -> Any:
    """As `axes`, but by default in a figure of its own."""
    if ax is None:
        return pyplot.subplots(figsize=(7, 4.6), layout="constrained")[1]
    return axes(ax)


def axes(ax: Any) -> Any:
    if ax is None:
        return pyplot.gca()
    if not hasattr(ax, "fill_between"):
        raise ValueError(f"ax must be matplotlib Axes, not {ax!r}")
    return ax


def draw(ax: Any, panel: Panel | Ranking | Spread, legend: bool = False) -> Any:
    if isinstance(panel, Spread):
        return _draw_spread(ax, panel)
    if isinstance(panel, Ranking):
        return _draw_ranking(ax, panel)
    for line in panel.lines:
        _draw_line(ax, line)
    if panel.optimum is not None:
        ax.axhline(panel.optimum, color="0.4", linestyle=":", linewidth=1.2, label="optimum")
        if ax.dataLim.height > 1000 * abs(panel.optimum) > 0:  # A few nearly stuck runs would flatten all the rest.
            ax.set_yscale("symlog", linthresh=abs(panel.optimum))
            ax.autoscale(axis="y")
    if panel.is_share:
        ax.set_ylim(0, panel.top)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    if panel.is_log_x:
        ax.set_xscale("log", base=2)
    elif ax.dataLim.x1 >= 10_000:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _finish(ax, plain(panel.xlabel), panel.ylabel, legend)


def study_panel(studies: Sequence[Study], xlabel: str, ylabel: str) -> Panel:
    values = [x for study in studies for xs, _ in study.lines.values() for x in xs]
    lines = []
    numeric = all(isinstance(x, int | float) and not isinstance(x, bool) for x in values)
    for study in studies:
        for place, (label, (xs, estimates)) in enumerate(study.lines.items()):
            order = np.argsort(xs) if numeric else np.arange(len(xs))
            x = np.array(xs if numeric else [plain(str(x)) for x in xs])[order]
            mean, low, high = np.array(estimates)[order].T
            marker = _MARKERS[place % len(_MARKERS)]
            dashes = _DASHES[place % len(_DASHES)]
            lines.append(Line(label, study.colour, x, mean, (low, high), marker=marker, dashes=dashes))
    return Panel(lines, xlabel, ylabel, is_log_x=numeric and min(values, default=0) > 0)


def grid_png(
    rows: Sequence[tuple[str, Sequence[Panel | Ranking | Spread]]], title: str, size: tuple[float, float] | None = None
) -> bytes:
    """Each row has a caption and its panels."""
    columns = len(rows[0][1])
    figure = Figure(size or (max(7.5, 4.8 * columns), 0.6 + 3.6 * len(rows)), layout="constrained")
    for row, (caption, panels) in zip(figure.subplots(len(rows), columns, squeeze=False), rows, strict=True):
        for ax, panel in zip(row, panels, strict=True):
            draw(ax, panel)
        row[0].set_title(caption, fontsize=9, loc="left")
    return png(figure, title)


def estimators_png(rows: list[dict[str, Any]], title: str) -> bytes:
    figure = Figure((10, 5), layout="constrained")
    places = np.arange(len(rows))
    variance, bias = figure.subplots(1, 2, sharey=True)
    column = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    variance.barh(places, column["variance"], color=COLOURS[5], label="exact")
    bias.barh(places, column["bias"], color=COLOURS[5])
    sampled = column["sampled_variance"]
    high = column["sampled_variance_high"]
    variance.errorbar(sampled, places, xerr=high - sampled, fmt="o", color="black", markersize=4, label="sampled")
    bias.plot(column["sampled_bias"], places, "o", color="black", markersize=4)
    bias.plot(column["sampling_noise"], places, "|", color=COLOURS[1], markersize=12, label="sampling noise")
    bias.set_xlim(left=0)
    variance.set_yticks(
        places, [f"{row['estimator']}; baseline: {row['baseline']}".replace("γᵗ", "$γ^t$") for row in rows]
    )
    variance.invert_yaxis()
    _finish(variance, "variance, mean over components", "", legend=False)
    _finish(bias, "bias, root mean square over components", "", legend=False)
    return png(figure, title)


def png(figure: Figure, title: str, legend: bool = True) -> bytes:
    """With one legend for all the axes, below them."""
    entries = {label: handle for ax in figure.axes for label, handle in _legend_entries(ax).items()}
    if legend and entries:
        longest = max((len(line) for label in entries for line in label.splitlines()), default=1)
        columns = max(1, min(len(entries), int(figure.get_figwidth() * 12 / (longest + 8))))
        figure.set_figheight(figure.get_figheight() + 0.22 * sum(1 + label.count("\n") for label in entries) / columns)
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)
    figure.suptitle(plain(title))
    figure.set_dpi(110)
    return encoded(figure)


def encoded(figure: Any) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi="figure")
    return buffer.getvalue()


def plain(text: str) -> str:
    """matplotlib would read `$…$` as a formula, and hide a label that starts with an underscore."""
    return " " * text.startswith("_") + textwrap.fill(
        textwrap.shorten(text, 210) if len(text) > 210 else text, 70
    ).replace("$", r"\$")


def _draw_ranking(ax: Any, ranking: Ranking) -> Any:
    for place, bar in enumerate(ranking.bars):
        colour = bar.colour
        if np.isfinite(bar.value):
            ax.barh(place, bar.value, color=colour, alpha=0.5)
            ends = [[(bar.low, place), (bar.high, place)]]
            look: dict[str, Any] = {"color": "black", "linewidth": 1, "linestyle": ":" if bar.is_range else "-"}
            ax.add_collection(LineCollection(ends, **look), autolim=not bar.is_range)
            ax.plot(bar.value, place, "o", color=colour, clip_on=False)
    ax.set_yticks(range(len(ranking.bars)), [plain(bar.label) for bar in ranking.bars])
    ax.locator_params(axis="x", nbins=5)
    dotted = "\ndotted: the range of the runs" * any(bar.is_range and bar.low < bar.high for bar in ranking.bars)
    return _finish(ax, ranking.xlabel + dotted, "", legend=False)


def _draw_spread(ax: Any, spread: Spread) -> Any:
    """A histogram for each row, on shared bins, with the share of its runs written on the tallest bars."""
    finite = [row.values[np.isfinite(row.values)] for row in spread.rows]
    pooled = np.concatenate(finite)
    labels = []
    low, high = (pooled.min(), pooled.max()) if pooled.size else (0.0, 0.0)
    margin = (
        0 if high - low > 1e-9 * max(-low, high) else max(0.5, 1e-6 * abs(low))
    )  # Around scores that are all alike.
    edges = np.linspace(low - margin, high + margin, 41)
    for place, (row, values) in enumerate(zip(spread.rows, finite, strict=True)):
        colour = row.colour
        shares = np.histogram(values, edges)[0] / len(row.values)
        # A bar with any run in it stays visible, however few they are.
        heights = np.where(shares > 0, np.maximum(0.7 * shares / (shares.max() or 1), 0.02), 0)
        ax.stairs(heights - place, edges, baseline=-place, fill=True, color=colour, alpha=0.75)
        peaks = (shares >= 0.05) & (shares > 2 * np.maximum(np.append(shares[1:], 0), np.append(0, shares[:-1])))
        for peak in np.flatnonzero(peaks) if len(row.values) > 1 else ():
            ax.text(
                edges[peak : peak + 2].mean(), heights[peak] - place, f"{shares[peak]:.0%}", ha="center", va="bottom"
            )
        lost = f"\n{1 - len(values) / len(row.values):.0%} at −inf" if len(values) < len(row.values) else ""
        labels.append(f"{plain(row.label)}\n{len(row.values):,} run{'s' * (len(row.values) > 1)}{lost}")
        if len(values):
            ax.plot(values.mean(), -place, "^", color="black", markersize=7)
    ax.set_yticks(-np.arange(len(labels)), labels, va="bottom")
    ax.set_ylim(0.85 - len(labels), 1)
    return _finish(ax, f"{spread.xlabel} (▲ the mean)", "", legend=False)


def _draw_line(ax: Any, line: Line) -> None:
    colour = line.colour
    if not len(line.x):  # Only its runs, to set over another's mean.
        runs = LineCollection(line.runs, color=colour, linewidth=0.8, linestyle="--", label=plain(line.label))
        ax.add_collection(runs, autolim=False)  # One stray run would flatten all the means.
        return
    look = {"color": colour, "linestyle": line.dashes, "linewidth": 1.2, "markersize": 4}
    ax.plot(line.x, line.mean, marker="o" if len(line.x) == 1 else line.marker, label=plain(line.label), **look)
    if line.band:
        ax.fill_between(line.x, *line.band, color=colour, alpha=0.18, linewidth=0)
    if line.runs:
        ax.lines[-1].set_linewidth(2)
        ax.add_collection(LineCollection(line.runs, color=colour, linewidth=0.7, alpha=0.4, zorder=1))
        ax.autoscale_view()


def _legend_entries(ax: Any) -> dict[str, Any]:
    return dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))


def _finish(ax: Any, xlabel: str, ylabel: str, legend: bool) -> Any:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.25)
    if legend:
        ax.legend()
    return ax
