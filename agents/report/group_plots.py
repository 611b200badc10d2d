"""Figures of what group estimators follow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agents.report import colours, plots
from gym_bandits.checks import Array


def estimators_png(rows: list[dict[str, Any]], values: Array, title: str) -> bytes:
    figure = Figure((13, 4.6), layout="constrained")
    *bars, by_prompt = figure.subplots(1, 4, width_ratios=[1, 1, 1, 2.4])
    palette = colours.distinct(len(rows))
    for ax, name in zip(bars, ("length", "cosine", "noise"), strict=True):
        ax.scatter([row[name] for row in rows], range(len(rows)), color=palette, zorder=3)
        ax.set_yticks(range(len(rows)), [plots.plain(row["estimator"]) * (ax is bars[0]) for row in rows])
        ax.set_xlabel("variance / squared length" if name == "noise" else f"{name}, against the gradient")
        ax.invert_yaxis()
        ax.grid(alpha=0.25)
        if name != "noise":
            ax.axvline(1, color="0.4", linestyle=":")
    order = np.argsort(values)
    lines = [
        plots.Line(row["estimator"], colour, values[order], row["weights"][order], None, marker="o")
        for colour, row in zip(palette, rows, strict=True)
    ]
    plots.draw(by_prompt, plots.Panel(lines, "the prompt's expected reward (hard to easy)", "the weight that it gets"))
    if values.min() > 0:
        by_prompt.set_xscale("log")
    return plots.png(figure, title)


def biases_png(chances: Array, by_difficulty: Mapping[str, Array], by_length: Mapping[str, Array]) -> bytes:
    figure = Figure((10, 4), layout="constrained")
    captions = "Difficulty: both answers have one token", "Length: the right answer has 1 token, and the wrong one 4"
    palette = iter(colours.distinct(len(by_difficulty) + len(by_length)))
    for ax, curves, caption in zip(figure.subplots(1, 2), (by_difficulty, by_length), captions, strict=True):
        lines = [plots.Line(label, next(palette), chances, curve, None) for label, curve in curves.items()]
        plots.draw(ax, plots.Panel(lines, "chance of the right answer", "mean update ÷ gradient"), legend=True)
        ax.set_title(caption, fontsize=10)
        ax.set_ylim(bottom=0)
    return plots.png(figure, "The weight that a group of 8 gives a prompt, exactly", legend=False)
