"""Before stored work is added to, one of its runs is played again. No reading of code could show all that it uses."""

from functools import partial
from typing import Any

import numpy as np

from agents.experiments.plan import origins
from agents.experiments.plan.job import Job
from agents.experiments.run.outcome import Outcome
from agents.experiments.run.playing import differing, play_again
from agents.experiments.run.workers import attempt
from agents.report.tables import describe


class Rechecker:
    """It plays one run for each agent's code. Agents that differ only in their numbers need no more."""

    def __init__(self) -> None:
        self._checked: list[Any] = []

    def changes(self, job: Job, stored: Outcome) -> list[str]:
        """What shows that the code is not the one that played the `stored` runs."""
        code = job.agent_class, list(map(id, origins.objects_given(job)))
        if code in self._checked or origins.is_fully_described(job):
            return []
        self._checked.append(code)
        play = partial(play_again, job, stored.runs.start)
        if isinstance(again := attempt(play), Exception):
            return [f"run {stored.runs.start} now fails with {describe(again)}"]
        names = _differences(stored, again)
        if not names or _differences(again, play()):  # A run that never repeats can show nothing.
            return []
        return [f"run {stored.runs.start} does not play again as it did (its {names[0]} has changed)"]


def _differences(stored: Outcome, again: Outcome) -> list[str]:
    names = differing({name: values[0] for name, values in stored.per_run.items()}, again)
    for tag, points in stored.losses.items():
        present = again.losses.get(tag, np.zeros(0))
        if present.shape != points.shape or not np.allclose(present, points, 1e-6, 1e-12, equal_nan=True):
            names.append(tag)
    return names
