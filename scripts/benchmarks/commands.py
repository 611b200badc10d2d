"""Whole processes."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial

from scripts.benchmarks import peers
from scripts.benchmarks.timing import Row, faster, medians, python, seconds, span, within

command = partial(python, "-m", "agents.cli")


def whole_processes() -> Iterator[Row]:
    """Whole processes"""
    plain = partial(python, "-c", "import gymnasium")
    help_, imported, reference = medians(partial(command, "--help"), partial(python, "-c", "import gym_bandits"), plain)
    yield within("`gym-bandits --help`", help_, "`import gymnasium`", reference, 1.5)
    yield within("`import gym_bandits`", imported, "`import gymnasium`", reference, 1.5)
    with tempfile.TemporaryDirectory() as folder:
        figure = partial(command, "reproduce", "fig2.5", "--logdir", folder)
        ours, theirs = medians(figure, partial(peers.figure_2_5_in_numpy, 20), repeats=5)
        yield faster("`reproduce fig2.5`", ours, "a NumPy loop, from 1% of its runs", 100 * theirs, 40)
        for name in ("fig2.5", "fig13.2"):
            empty = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/{name}"}
            first, second = (seconds(partial(command, "reproduce", name, "--logdir", folder, env=empty)) for _ in "12")
            yield Row(f"compiling, in the first `reproduce {name}`", span(first - second), target="< 10 s")
        command("reproduce", "all", "--runs", "2", "--logdir", folder)
        yield Row(
            "`reproduce all`", span(seconds(partial(command, "reproduce", "all", "--logdir", folder))), target="< 120 s"
        )
