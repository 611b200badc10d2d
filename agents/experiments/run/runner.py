"""Carrying out a comparison: find what is missing, have it played, and store each part as it arrives."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from agents.experiments.plan.experiment import Experiment
from agents.experiments.plan.job import Job
from agents.experiments.plan.origins import Origin
from agents.experiments.run import cluster, scheduling, storage
from agents.experiments.run.outcome import Outcome, Points, points_of
from agents.experiments.run.playing import LIVE_SECONDS
from agents.experiments.run.rechecking import Rechecker
from agents.experiments.run.scheduling import Task
lazy from agents.report import tensorboard

Finished = Callable[[int, list[Outcome], Origin], None]  # An agent's place, its segments, and what produced them.
Progress = Callable[[str, float], None]  # An agent's label, and the share of its work that is done.


@dataclass
class _Entry:
    """One agent's part in the work."""

    job: Job
    segments: list[range]
    store: storage.AgentFolder | None
    origin: Origin
    parts: dict[range, Outcome | None]  # By unit; or by segment, once that is stored whole.
    is_stored_whole: bool = False
    done: dict[range, float] = field(default_factory=dict)
    live: Points = field(default_factory=dict)
    written: dict[str, int] = field(default_factory=dict)


class Runner:
    """The `jobs` are those of the experiment's last agents. In a search, earlier rounds have played the others."""

    def __init__(
        self, experiment: Experiment, jobs: list[Job], folder: Path | None, progress: Progress, finished: Finished
    ) -> None:
        self._progress = progress
        self._finished = finished
        self._labels: list[str] = [entrant.label for entrant in experiment.agents[-len(jobs) :]]
        self._failures: dict[str, Exception] = {}
        self._began = time.monotonic()
        stores = storage.agent_folders(folder, experiment)[-len(jobs) :] if folder else [None] * len(jobs)
        counts = {entrant.runs for entrant in experiment.agents}
        counts = counts if len(counts) > 1 and jobs[0].problem.varies else set()
        rechecker = Rechecker()
        self._entries = [_entry(job, counts, store, rechecker) for job, store in zip(jobs, stores, strict=True)]

    def run(self, workers: int | None, client: Any) -> dict[str, Exception]:
        """Gives the error of each agent that failed."""
        tasks = []
        for index, entry in enumerate(self._entries):
            tasks += [Task(index, entry.job, unit) for unit, part in entry.parts.items() if part is None]
            self._advance(index)
        if client is None:
            scheduling.run_locally(tasks, self, workers)
        else:
            cluster.run(tasks, self, client)
        return self._failures

    def wanted(self, task: Task) -> bool:
        return self._labels[task.entrant] not in self._failures

    def progressed(self, task: Task, done: float, points: Points) -> None:
        entry = self._entries[task.entrant]
        if entry.parts:
            entry.done[task.unit], entry.live = max(done, entry.done.get(task.unit, 0)), points or entry.live
            self._show(task.entrant)

    def finished(self, task: Task, outcome: Outcome | Exception) -> None:
        entry = self._entries[task.entrant]
        if isinstance(outcome, Exception):
            self._failures.setdefault(self._labels[task.entrant], outcome)
            return
        if entry.store:
            entry.store.write("part", outcome, entry.origin)
            if task.unit.start == entry.job.runs.start:
                entry.live = points_of(outcome.curves)
        entry.parts[task.unit] = outcome
        self._advance(task.entrant)

    def _advance(self, index: int) -> None:
        entry = self._entries[index]
        parts = [part for part in entry.parts.values() if part]
        entry.done |= {part.runs: len(part.runs) for part in parts}
        if len(parts) == len(entry.parts):
            segments = [Outcome.join([p for p in parts if p.runs.start in runs]) for runs in entry.segments]
            entry.parts = {}
            entry.live = {}
            if entry.store:
                entry.store.finish([] if entry.is_stored_whole else segments, entry.origin)
            self._finished(index, segments, entry.origin)
        self._show(index)

    def _show(self, index: int) -> None:
        entry = self._entries[index]
        self._progress(self._labels[index], sum(entry.done.values()) / len(entry.job.runs))
        if entry.store and entry.live and time.monotonic() > self._began + LIVE_SECONDS:
            entry.store.path.mkdir(exist_ok=True)
            tensorboard.write_live(entry.store.path, entry.live, entry.written)
            entry.live = {}


def _entry(job: Job, counts: set[int], store: storage.AgentFolder | None, rechecker: Rechecker) -> _Entry:
    """An agent's runs are cut wherever another's end, so that curves exist for the problems that they share."""
    cuts = sorted({0, len(job.runs)} | {count for count in counts if count < len(job.runs)})
    segments = [job.runs[first:last] for first, last in pairwise(cuts)]
    origin = Origin.of(store.experiment, store.entrant, job) if store else Origin({}, {}, job.settings, job.score)
    whole, units = (store.read(kind, origin.code) if store else [] for kind in ("runs", "part"))
    known = [outcome for outcome, stored_origin in [*whole, *units] if stored_origin.code]
    if store and known:
        storage.refuse(store.path, rechecker.changes(job, known[0]))
    if store and store.is_whole(whole):
        found: dict[range, Outcome | None] = {outcome.runs: outcome for outcome, _ in whole}
        return _Entry(job, list(found), store, whole[0][1], found, is_stored_whole=True)
    stored = {outcome.runs: outcome for outcome, _ in [*units, *whole]}
    stretches = [runs for segment in segments for runs in ([segment] if segment in stored else job.units(segment))]
    return _Entry(job, segments, store, origin, {runs: stored.get(runs) for runs in stretches})
