"""Pictures that a shipped figure has beside its curves."""

from collections.abc import Callable

lazy from matplotlib.figure import Figure

from agents.analysis.groups import biases_png
from agents.experiments.results.comparison import Comparison
lazy from agents.pictures.landscape import plot_landscape
lazy from agents.report import plots


def _simplex(result: Comparison) -> bytes:
    figure = Figure((7, 5.5), layout="constrained")
    fresh = {label: one.job().template for label, one in result.items()}
    plot_landscape(fresh, result.experiment.steps, runs=1, ax=figure.subplots())
    return plots.png(figure, result.experiment.title, legend=False)


EXTRAS: dict[str, tuple[str, Callable[[Comparison], bytes]]] = {
    "grpo": ("biases.png", lambda _: biases_png()),
    "plateau": ("simplex.png", _simplex),
}
