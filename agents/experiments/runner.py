"""Carrying out a comparison: find what is missing, have it played, and store each part as it arrives."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from agents.experiments import cluster, scheduling, storage, tables
from agents.experiments.comparison import Comparison
from agents.experiments.experiment import Experiment
from agents.experiments.job import Job
from agents.experiments.origins import Origin
from agents.experiments.outcome import Outcome, Points, points_of
from agents.experiments.playing import LIVE_SECONDS
from agents.experiments.result import Result
from agents.experiments.scheduling import Task
from agents.files import write_atomically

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
    def __init__(self, experiment: Experiment, jobs: list[Job], folder: Path | None, progress: Progress) -> None:
        self._experiment, self._folder, self._progress = experiment, folder, progress
        self._labels: list[str] = [entrant.label for entrant in experiment.agents]
        self._results: dict[str, Result] = {}
        self._failures: dict[str, Exception] = {}
        self._began = time.monotonic()
        stores = storage.agent_folders(folder, experiment) if folder else [None] * len(jobs)
        counts = {len(job.runs) for job in jobs}
        counts = counts if len(counts) > 1 and jobs[0].problem.varies else set()
        self._entries = [_entry(job, counts, store) for job, store in zip(jobs, stores, strict=True)]

    def run(self, workers: int, client: Any) -> Comparison:
        tasks = []
        for index, entry in enumerate(self._entries):
            tasks += [Task(index, entry.job, unit) for unit, part in entry.parts.items() if part is None]
            self._advance(index)
        if client is None:
            scheduling.run_locally(tasks, self, workers)
        else:
            cluster.run(tasks, self, client)
        if not self._results:
            label, error = next(iter(self._failures.items()))
            vars(error)["failed_agent"] = label
            raise error
        results = {label: self._results[label] for label in self._labels if label in self._results}
        comparison = Comparison(self._experiment, results, self._failures, self._folder)
        if self._folder:
            self._write_report(self._folder, comparison)
        return comparison

    def wanted(self, task: Task) -> bool:
        return self._labels[task.entrant] not in self._failures

    def progressed(self, task: Task, done: float, points: Points) -> None:
        entry = self._entries[task.entrant]
        if self._labels[task.entrant] not in self._results:
            entry.done[task.unit], entry.live = max(done, entry.done.get(task.unit, 0)), points or entry.live
            self._show(task.entrant)

    def finished(self, task: Task, outcome: Outcome | Exception) -> None:
        entry = self._entries[task.entrant]
        if isinstance(outcome, Exception):
            self._failures.setdefault(self._labels[task.entrant], outcome)
            return
        if entry.store:
            entry.origin = entry.origin.without_state(entry.job)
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
            entrant, origin = self._experiment.agents[index], entry.origin
            result = Result(self._experiment, entrant, segments, origin, lambda: entry.job, self._folder)
            self._results[result.label], entry.parts, entry.live = result, {}, {}
            if entry.store:
                from agents.experiments import events

                entry.store.finish([] if entry.is_stored_whole else segments, origin)
                shown, *others = (result.first(segment.stop - entry.job.runs.start) for segment in entry.segments)
                events.write_curves(entry.store.path, shown, others)
        self._show(index)

    def _show(self, index: int) -> None:
        entry = self._entries[index]
        self._progress(self._labels[index], sum(entry.done.values()) / len(entry.job.runs))
        if entry.store and entry.live and time.monotonic() > self._began + LIVE_SECONDS:
            from agents.experiments import events

            entry.store.path.mkdir(exist_ok=True)
            events.write_live(entry.store.path, entry.live, entry.written)
            entry.live = {}

    def _write_report(self, folder: Path, comparison: Comparison) -> None:
        from agents.experiments import events, plots

        groups, score = comparison.groups(), comparison.score
        stores = dict(zip(self._labels, storage.agent_folders(folder, self._experiment), strict=True))
        for result in groups[0]:
            events.write_score(stores[result.label].path, result, score)
        failed = [{"agent": label, "verdict": f"failed: {tables.describe(e)}"} for label, e in self._failures.items()]
        write_atomically(folder / "summary.csv", tables.records_as_csv(tables.flat(comparison.rows(), score) + failed))
        write_atomically(folder / "curves.csv", tables.as_csv(tables.CURVE_COLUMNS, tables.curve_rows(groups)))
        write_atomically(folder / "curves.png", plots.curves_png(comparison))


def _entry(job: Job, counts: set[int], store: storage.AgentFolder | None) -> _Entry:
    """An agent's runs are cut wherever another's end, so that curves exist for the problems that they share."""
    cuts = sorted({0, len(job.runs)} | {count for count in counts if count < len(job.runs)})
    segments = [job.runs[first:last] for first, last in pairwise(cuts)]
    origin = Origin.of(store.experiment, store.entrant, job) if store else Origin({}, {}, job.settings, job.score)
    whole, units = (store.read(kind, origin.code) if store else [] for kind in ("runs", "part"))
    if store and store.is_whole(whole):
        found: dict[range, Outcome | None] = {outcome.runs: outcome for outcome, _ in whole}
        return _Entry(job, list(found), store, whole[0][1], found, is_stored_whole=True)
    stored = {outcome.runs: outcome for outcome, _ in [*units, *whole]}
    stretches = [runs for segment in segments for runs in ([segment] if segment in stored else job.units(segment))]
    return _Entry(job, segments, store, origin, {runs: stored.get(runs) for runs in stretches})
