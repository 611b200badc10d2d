"""The files of a result folder that are for people and for TensorBoard."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from agents.analysis.statistics import ENOUGH
from agents.core.files import write_atomically
from agents.core.names import name_of
from agents.experiments.results import panels, summary
from agents.experiments.results.comparison import Comparison
from agents.experiments.results.result import Result
from agents.experiments.run import storage
from agents.pictures.policy import Painter
from agents.report import plots, tables, tensorboard

_MOST_IMAGES = 16
_BANDS = f"Mean over runs ± 2 standard errors, or with under {ENOUGH} runs their range"


def write_curves(folder: Path, result: Result) -> None:
    """The problems that all agents met go under the common tags. Means over more go under tags of their own."""
    shown, *others = map(result.first, accumulate(len(segment.runs) for segment in result.segments))
    series = {tag: (x, y) for tag, (x, y) in shown.outcome.losses.items()}
    for tag in shown.tags:
        x, mean, *band = shown.curve(tag)
        series[tag] = x, mean
        series |= {
            name: (x, np.where(np.isfinite(end), end, mean))
            for name, end in zip(tensorboard.band_tags(tag), band, strict=True)
        }
    series |= {f"over_{other.runs}_runs/{tag}": other.curve(tag)[:2] for other in others for tag in other.tags}
    tensorboard.write_curves(folder, series)
    if result.outcome.sample and not _is_search(folder.parent):
        tensorboard.write_histograms(
            folder, f"runs on {_env_name(result)}/exact value", *result.run_curves("exact/value")
        )
        _write_policies(folder, result)


def write_report(folder: Path, comparison: Comparison) -> None:
    results = list(comparison.values())
    failures = comparison.failures
    experiment = comparison.experiment
    score = comparison.score
    paths = {store.entrant.label: store.path for store in storage.agent_folders(folder, experiment)}
    for result in summary.on_shared_problems(results):
        names = {"agent": name_of(result.entrant.agent), "env": name_of(experiment.env), "score": score}
        columns = result.origin.settings.values | names | {"runs": result.runs}
        final = result.scores(score).mean()
        tensorboard.write_score(paths[result.label], columns, experiment.budget.amount, final, result.tags, _BANDS)
    if not _is_search(folder):
        _write_headlines(paths, results)
    failed = [{"agent": label, "verdict": f"failed: {tables.describe(error)}"} for label, error in failures.items()]
    write_atomically(folder / "report.txt", f"{comparison.details()}\n".encode())
    write_atomically(folder / "summary.csv", tables.records_as_csv(summary.records(results) + failed))
    write_atomically(folder / "curves.csv", tables.as_csv(summary.CURVE_COLUMNS, summary.curve_rows(results)))
    write_atomically(folder / "curves.png", panels.curves_png(results))
    write_atomically(folder / "scores.png", panels.scores_png(results))


def _write_headlines(paths: dict[str, Path], results: Sequence[Result]) -> None:
    """TensorBoard opens the groups that sort first. Naming the env keeps two experiments out of one chart."""
    group = summary.groups(results)[0]
    for result in group:
        tags = [tag for tag in panels.main_tags(group) if tag in result.tags]
        series = {f"comparison on {_env_name(result)}/{panels.AXIS_LABELS[tag]}": result.curve(tag)[:2] for tag in tags}
        tensorboard.write_curves(paths[result.label], series, "headlines")


def _write_policies(folder: Path, result: Result) -> None:
    """Drawing is slow, so the more agents there are, the fewer frames each gets."""
    frames = result.outcome.frames
    count = _MOST_IMAGES // len(result.experiment.agents)
    if frames and count:
        with suppress(ValueError):  # The first run's problem cannot be made again.
            painter = Painter(result.first_env())
            pngs = {}
            limits = painter.limits(frames["policy"][-count:])
            for place in range(len(frames["clock"]))[-count:]:
                ax = Figure((5.6, 3.6), 70).add_axes((0.13, 0.15, 0.68, 0.8))
                painter.draw(ax, frames["policy"][place], limits, frames["means"][place] if "means" in frames else None)
                pngs[int(frames["clock"][place])] = plots.encoded(ax.figure)
            tensorboard.write_images(folder, f"runs on {_env_name(result)}/policy of the first", pngs)


def _env_name(result: Result) -> str:
    return name_of(result.experiment.env).replace("/", " ")


def _is_search(folder: Path) -> bool:
    return folder.name == storage.SEARCH
