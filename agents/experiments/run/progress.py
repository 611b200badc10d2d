"""What is shown while an experiment runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agents.experiments.plan.experiment import Experiment
from agents.experiments.plan.settings import plain, spell
from agents.experiments.run.runner import Progress

_MOST_LISTED = 12


def say(text: str) -> None:
    """Print. If the reader has gone, as after `| head`, the work goes on in silence."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def showing(experiment: Experiment, folder: Path | None) -> Iterator[Progress]:
    """Lists the resolved arguments, and gives a callback that moves a progress bar."""
    from rich import console, markup, progress

    for entrant in experiment.agents if len(experiment.agents) <= _MOST_LISTED else ():
        say(f"{entrant.label}: {spell(plain(entrant.kwargs)) or 'defaults'}")
    if folder:
        say(f"Writing to {folder}")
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
