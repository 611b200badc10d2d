"""What is shown while an experiment runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich import console, markup, progress

from agents.experiments.run.runner import Progress


def say(text: str) -> None:
    """Print. If the reader has gone, as after `| head`, the work goes on in silence."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def showing(agents: int) -> Iterator[Progress]:
    """Gives a callback that moves a progress bar."""
    shares: dict[str, float] = {}
    output = console.Console(stderr=True)
    with progress.Progress(
        console=output, transient=True, disable=not (sys.stderr.isatty() or output.is_jupyter)
    ) as bar:
        task = bar.add_task("", total=agents)

        def show(label: str, share: float) -> None:
            shares[label] = share
            bar.update(task, completed=sum(shares.values()), description=markup.escape(label[:40]))

        yield show
