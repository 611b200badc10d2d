"""Where units of work run: compiled ones on threads, Python ones in processes, or all of them on a Dask cluster."""

import os
import queue
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

from agents.experiments.job import Job
from agents.experiments.outcome import Outcome, Points
from agents.experiments.playing import play
from agents.experiments.workers import WorkerProcess, attempt, pack, play_packed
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
        _deliver(events, len(tasks), listener)
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
        for process in processes.values():
            process.end()


@contextmanager
def cluster(scheduler: Any) -> Iterator[Any]:
    """The Dask client for an address, or for itself."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: install this project with its `cluster` extra") from None
    if not isinstance(scheduler, str | Client):
        raise ValueError(f"scheduler must be an address or a Dask Client, not {scheduler!r}")
    with ExitStack() as stack:
        is_address = isinstance(scheduler, str)
        yield stack.enter_context(Client(scheduler, timeout=10, set_as_default=False)) if is_address else scheduler


def run_on_cluster(tasks: list[Task], listener: Listener, client: Any) -> None:
    """Dask plays a unit again if its worker dies. Code and results travel in messages, so no disk is shared."""
    events: Events = queue.SimpleQueue()
    topic, futures = f"gym-bandits-{uuid.uuid4()}", []
    client.subscribe_topic(topic, lambda event: events.put((tasks[event[1][0]], tuple(event[1][1:]))))
    try:
        for index, task in enumerate(tasks):
            futures.append(
                client.submit(_play_on_cluster, pack(task.job, task.unit), topic, index, key=f"{topic}-{index}")
            )
            futures[-1].add_done_callback(lambda future, task=task: events.put((task, attempt(future.result))))
        _deliver(events, len(tasks), listener)
    finally:
        client.unsubscribe_topic(topic)
        client.cancel(futures)


def _play_on_cluster(packed: bytes, topic: str, index: int) -> Outcome:
    from distributed import get_worker

    return play_packed(packed, lambda done, points: get_worker().log_event(topic, (index, done, points)))


def _deliver(events: Events, unfinished: int, listener: Listener) -> None:
    while unfinished:
        with suppress(queue.Empty):
            task, news = events.get(timeout=0.2)  # On Windows, Ctrl-C cannot break an endless wait.
            if isinstance(news, tuple):
                listener.progressed(task, *news)
            else:
                unfinished -= 1
                listener.finished(task, news)
