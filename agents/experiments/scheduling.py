"""Where units of work run: compiled ones on threads, Python ones in processes, or all of them on a Dask cluster."""

import os
import queue
import signal
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import gymnasium as gym

from agents import registry
from agents.experiments.job import Job, Report
from agents.experiments.outcome import Outcome, Points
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
            listener.finished(task, _attempt(partial(task.job.play, task.unit, partial(listener.progressed, task))))
        return
    events: Events = queue.SimpleQueue()
    stopping, processes = threading.Event(), {}  # type: ignore[var-annotated]

    def work(task: Task) -> None:
        def report(done: float, points: Points) -> None:
            if stopping.is_set():
                raise CancelledError
            events.put((task, (done, points)))

        def play() -> Outcome:
            if stopping.is_set() or not listener.wanted(task):
                raise CancelledError
            if task.job.is_compiled:
                return task.job.play(task.unit, report)
            return processes.setdefault(threading.get_ident(), _Process()).play(task, report, stopping)  # type: ignore[no-any-return]

        events.put((task, _attempt(play)))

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
            futures.append(client.submit(_play_on_cluster, _pack(task), topic, index, key=f"{topic}-{index}"))
            futures[-1].add_done_callback(lambda future, task=task: events.put((task, _attempt(future.result))))
        _deliver(events, len(tasks), listener)
    finally:
        client.unsubscribe_topic(topic)
        client.cancel(futures)


def _play_on_cluster(packed: bytes, topic: str, index: int) -> Outcome:
    from distributed import get_worker

    return _play_packed(packed, lambda done, points: get_worker().log_event(topic, (index, done, points)))


def _deliver(events: Events, unfinished: int, listener: Listener) -> None:
    while unfinished:
        with suppress(queue.Empty):
            task, news = events.get(timeout=0.2)  # On Windows, Ctrl-C cannot break an endless wait.
            if isinstance(news, tuple):
                listener.progressed(task, *news)
            else:
                unfinished -= 1
                listener.finished(task, news)


def _attempt(play: Callable[[], Outcome]) -> Outcome | Exception:
    try:
        return play()
    except Exception as error:
        return error
    except SystemExit as error:
        return RuntimeError(f"the agent or env called exit({error.code})")


class _Process:
    """A worker of its own for one thread, so that a crash costs only the unit under way.

    loky starts it without forking and without running the user's script again.
    """

    _process: Any = None

    def play(self, task: Task, report: Report, stopping: threading.Event) -> Outcome:
        from loky.backend import get_context

        if self._process is None:
            self._connection, theirs = get_context("loky").Pipe()
            self._process = get_context("loky").Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        try:
            self._connection.send_bytes(_pack(task))
            while not stopping.is_set():
                if not self._connection.poll(0.1):
                    continue
                news = _unpickle(self._connection.recv_bytes())
                if isinstance(news, Outcome | Exception):
                    break
                report(*news)
            else:
                raise CancelledError
        except (EOFError, ConnectionError):
            self.end()
            raise RuntimeError("its worker process died") from None
        if isinstance(news, Exception):
            raise news
        return news

    def end(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.join()
            self._connection.close()
            self._process = None


def _serve(connection: Any) -> None:
    """Ends by itself when the parent has gone, since the pipe then breaks."""
    import cloudpickle

    def send(news: Any) -> None:
        connection.send_bytes(cloudpickle.dumps(news))

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            news = _attempt(partial(_play_packed, connection.recv_bytes(), lambda *report: send(report)))
            if isinstance(news, Exception):
                trace = "".join(traceback.format_exception(news))
                news = news if type(news).__module__ == "builtins" else RuntimeError(f"{type(news).__name__}: {news}")
                news.add_note(f"In a worker:\n{trace}")
            send(news)


_packing = threading.Lock()


def _pack(task: Task) -> bytes:
    """A unit, with what a worker cannot import: the modules in the current folder, and ids that they registered."""
    import cloudpickle

    here, creator = Path.cwd(), registry.creator_of(task.job.problem.source)
    local = {
        name: module
        for name, module in list(sys.modules.items())
        if Path(vars(module).get("__file__") or "/").parent == here
        if module
    }
    specs = [
        replace(spec, entry_point=registry.creator_of(spec))
        for spec in gym.registry.values()
        if registry.name_of(spec.entry_point).partition(":")[0] in (*local, "__main__")
    ]
    source = task.job.problem.source
    problem = replace(task.job.problem, source=source if callable(source) else replace(source, entry_point=creator))
    with _packing, ExitStack() as stack:
        for name in local.keys() - {"__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}:
            cloudpickle.register_pickle_by_value(local[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, local[name])
        return bytes(cloudpickle.dumps((specs, replace(task.job, problem=problem), task.unit)))


def _play_packed(packed: bytes, report: Report) -> Outcome:
    specs, job, unit = _unpickle(packed)
    gym.registry.update({spec.id: spec for spec in specs})
    outcome: Outcome = job.play(unit, report)
    return replace(outcome, agent=outcome.saved_agent())


def _unpickle(content: bytes) -> Any:
    """Only ever what our own processes sent."""
    import cloudpickle

    return cloudpickle.loads(content)
