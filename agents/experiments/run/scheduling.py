"""Where units of work run: compiled ones on threads, and Python ones in processes, unless they are quick."""

import math
import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

from agents.experiments.plan.job import Job
from agents.experiments.run.outcome import Outcome, Points
from agents.experiments.run.packing import pack
from agents.experiments.run.playing import play
from agents.experiments.run.workers import WorkerProcess, attempt
from gym_bandits import checks

_SHORT_UNIT = 5000  # Steps.
_STARTING_SECONDS = 1.5  # Of a worker process, which must import everything again.
_WARMING_SECONDS = 0.5  # The first units load compiled code, and say little about the others.


class _TooLong(Exception):
    pass


class Task(NamedTuple):
    entrant: int
    job: Job
    unit: range


class Listener(Protocol):
    """Called only on the caller's thread."""

    def wanted(self, task: Task) -> bool: ...
    def progressed(self, task: Task, done: float, points: Points) -> None: ...
    def finished(self, task: Task, outcome: Outcome | Exception) -> None: ...


Events = queue.SimpleQueue[tuple[Task, Any]]  # A report as a tuple; anything else ends its task.


def checked_workers(workers: Any) -> int | None:
    return None if workers is None else checks.integer("workers", workers, 1, 1024)


def run_locally(tasks: list[Task], listener: Listener, workers: int | None) -> None:
    if workers is None:
        workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        tasks = _play_while_quick(tasks, listener) if workers > 1 else tasks
    if min(workers, len(tasks)) > 1:
        _run_side_by_side(tasks, listener, workers)
    else:
        for task in tasks:
            _play_here(task, listener)


def _play_while_quick(tasks: list[Task], listener: Listener) -> list[Task]:
    """Play short units in Python here, for as long as that is sooner than starting workers. Gives the tasks left."""
    in_python = [task for task in tasks if not task.job.is_compiled]
    if len(in_python) < 2 or any(len(task.unit) * task.job.likely_steps > _SHORT_UNIT for task in in_python):
        return tasks
    if in_python[0].job.problem.is_one_env:  # A worker gets a copy, so that no run inherits its state.
        return tasks
    began = time.monotonic()
    while in_python:
        before = time.monotonic()
        if not _play_here(in_python[0], listener, _STARTING_SECONDS if len(in_python) > 1 else math.inf):
            break
        in_python.pop(0)
        now = time.monotonic()
        if now - began > _WARMING_SECONDS and (now - before) * len(in_python) > 2 * _STARTING_SECONDS:
            break
    return in_python + [task for task in tasks if task.job.is_compiled]


def _play_here(task: Task, listener: Listener, patience: float = math.inf) -> bool:
    """False if it was given up, on finding that its rest would take more seconds than `patience`."""
    began = time.monotonic()

    def report(done: float, points: Points) -> None:
        listener.progressed(task, done, points)
        spent = time.monotonic() - began
        if done and spent > _WARMING_SECONDS and spent * (len(task.unit) / done - 1) > patience:
            raise _TooLong

    if listener.wanted(task):
        if isinstance(outcome := attempt(partial(play, task.job, task.unit, report)), _TooLong):
            return False
        listener.finished(task, outcome)
    return True


def _run_side_by_side(tasks: list[Task], listener: Listener, workers: int) -> None:
    events: Events = queue.SimpleQueue()
    stopping = threading.Event()
    processes: dict[int, WorkerProcess] = {}
    turns = threading.Lock()  # Two threads that keep calling Python are slower than one.

    def work(task: Task) -> None:
        def report(done: float, points: Points) -> None:
            if stopping.is_set():
                raise CancelledError
            events.put((task, (done, points)))

        def start() -> Outcome:
            if stopping.is_set() or not listener.wanted(task):
                raise CancelledError
            if task.job.is_compiled:
                with turns if task.job.calls_python else nullcontext():
                    return play(task.job, task.unit, report)
            process = processes.setdefault(threading.get_ident(), WorkerProcess())
            return process.play(pack(task.job, task.unit), report, stopping)

        events.put((task, attempt(start)))

    pool = ThreadPoolExecutor(workers)
    try:
        for task in tasks:
            pool.submit(work, task)
        deliver(events, len(tasks), listener)
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
        for process in processes.values():
            process.end()


def deliver(events: Events, unfinished: int, listener: Listener, idle: Callable[[], None] = lambda: None) -> None:
    while unfinished:
        try:
            task, news = events.get(timeout=0.2)  # On Windows, Ctrl-C cannot break an endless wait.
        except queue.Empty:
            news = None
        if news is None:
            idle()
        elif isinstance(news, tuple):
            listener.progressed(task, *news)
        else:
            unfinished -= 1
            listener.finished(task, news)
