"""What is shown while an experiment runs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agents.experiments import tables
from agents.experiments.experiment import Experiment
from agents.experiments.runner import Progress

_MOST_LISTED = 12


@contextmanager
def showing(experiment: Experiment, folder: Path | None) -> Iterator[Progress]:
    """Lists the resolved arguments, and gives a callback that moves a progress bar."""
    from rich import console, markup, progress

    lines = tables.settings(experiment.agents) if len(experiment.agents) <= _MOST_LISTED else []
    print(*lines, *([f"Writing to {folder}"] if folder else []), sep="\n", flush=True)
    shares: dict[str, float] = {}
    output = console.Console(stderr=True)
    with progress.Progress(
        console=output, transient=True, disable=not (sys.stderr.isatty() or output.is_jupyter)
    ) as bar:
        task = bar.add_task("", total=len(experiment.agents))

        def show(label: str, share: float) -> None:
            shares[label] = share
            bar.update(task, completed=sum(shares.values()), description=markup.escape(label[:40]))

        yield show
