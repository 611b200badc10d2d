"""Where units of work run: compiled ones on threads, and Python ones in processes."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol

from agents.experiments.plan.job import Job
from agents.experiments.run.outcome import Outcome, Points
from agents.experiments.run.packing import pack
from agents.experiments.run.playing import play
from agents.experiments.run.workers import WorkerProcess, attempt
from gym_bandits import checks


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


def worker_count(workers: Any) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores if workers is None else checks.integer("workers", workers, 1, 1024)


def run_locally(tasks: list[Task], listener: Listener, workers: int) -> None:
    if min(workers, len(tasks)) <= 1:
        for task in filter(listener.wanted, tasks):
            listener.finished(task, attempt(partial(play, task.job, task.unit, partial(listener.progressed, task))))
        return
    events: Events = queue.SimpleQueue()
    stopping = threading.Event()
    processes: dict[int, WorkerProcess] = {}

    def work(task: Task) -> None:
        def report(done: float, points: Points) -> None:
            if stopping.is_set():
                raise CancelledError
            events.put((task, (done, points)))

        def start() -> Outcome:
            if stopping.is_set() or not listener.wanted(task):
                raise CancelledError
            if task.job.is_compiled:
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
