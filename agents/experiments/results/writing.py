"""The files of a result folder that are for people and for TensorBoard."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from agents.analysis.statistics import ENOUGH
from agents.core.files import write_atomically
from agents.core.names import name_of
from agents.experiments.results import panels, summary
from agents.experiments.results.runs import Runs
from agents.experiments.run import storage
from agents.report import tables, tensorboard

_BANDS = f"Mean over runs ± 2 standard errors, or with under {ENOUGH} runs their range"


def write_curves(folder: Path, result: Runs) -> None:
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


def write_report(folder: Path, results: Sequence[Runs], failures: Mapping[str, Exception]) -> None:
    experiment, score = results[0].experiment, summary.score_of(results)
    paths = {store.entrant.label: store.path for store in storage.agent_folders(folder, experiment)}
    for result in summary.groups(results)[0]:
        names = {"agent": name_of(result.entrant.agent), "env": name_of(experiment.env), "score": score}
        columns, final = result.origin.settings.values | names | {"runs": result.runs}, result.scores(score).mean()
        tensorboard.write_score(paths[result.label], columns, experiment.budget.amount, final, result.tags, _BANDS)
    failed = [{"agent": label, "verdict": f"failed: {tables.describe(error)}"} for label, error in failures.items()]
    write_atomically(folder / "summary.csv", tables.records_as_csv(summary.records(results) + failed))
    write_atomically(folder / "curves.csv", tables.as_csv(summary.CURVE_COLUMNS, summary.curve_rows(results)))
    write_atomically(folder / "curves.png", panels.curves_png(results))
