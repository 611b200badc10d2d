"""Playing units of work on a Dask cluster. Code and results travel in messages, so no disk is shared."""

import logging
import queue
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from agents.experiments.run.outcome import Outcome, Points
from agents.experiments.run.packing import pack, play_packed
from agents.experiments.run.scheduling import Events, Listener, Task, deliver
from agents.experiments.run.workers import attempt
from gym_bandits.notices import LOGGER, passed_to, say_once

_PATIENCE = 2.0  # Seconds with no worker before saying so.


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """The Dask client for an address, or for itself."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: install this project with its `cluster` extra") from None
    if not isinstance(scheduler, str | Client):
        raise ValueError(f"scheduler must be an address or a Dask Client, not {scheduler!r}")
    with ExitStack() as stack:
        if isinstance(scheduler, str):
            log = logging.getLogger("distributed.client")  # It would tell of a lost scheduler in pages of tracebacks.
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            scheduler = stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        yield scheduler


def run(tasks: list[Task], listener: Listener, client: Any) -> None:
    """Dask plays a unit again if its worker dies."""
    events: Events = queue.SimpleQueue()
    topic = f"gym-bandits-{uuid.uuid4()}"
    futures = []
    watch = _Watch(client)

    def done(task: Task, future: Any) -> None:
        if not future.cancelled():  # Otherwise the scheduler has gone, which the watch reports.
            events.put((task, attempt(future.result)))
        watch.is_lost |= future.cancelled()

    def hear(event: Any) -> None:
        _, (index, news) = event
        if isinstance(news, str):
            say_once(news)
        else:
            events.put((tasks[index], tuple(news)))

    client.subscribe_topic(topic, hear)
    try:
        for index, task in enumerate(tasks):
            futures.append(client.submit(_play, pack(task.job, task.unit), topic, index, key=f"{topic}-{index}"))
            futures[-1].add_done_callback(lambda future, task=task: done(task, future))
        deliver(events, len(tasks), listener, watch)
    finally:
        if client.status == "running" and not watch.is_lost:
            client.unsubscribe_topic(topic)
            client.cancel(futures)


class _Watch:
    """Called while no news comes."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._address = client.scheduler.address
        self._next_look = time.monotonic() + _PATIENCE
        self._had_workers = True
        self.is_lost = False

    def __call__(self) -> None:
        if not self.is_lost and self._client.status == "running" and time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + _PATIENCE
            self._look()
        if self.is_lost or self._client.status != "running":
            raise ConnectionError(
                f"lost the Dask scheduler at {self._address}; a result folder keeps what had finished"
            )

    def _look(self) -> None:
        try:
            has_workers = bool(self._client.nthreads())
        except OSError:
            self.is_lost = True
            return
        if self._had_workers and not has_workers:
            LOGGER.warning("Waiting for Dask workers to join %s.", self._address)
        self._had_workers = has_workers


def _play(packed: bytes, topic: str, index: int) -> Outcome:
    from distributed import get_worker

    worker = get_worker()

    def send(news: Any) -> None:
        worker.log_event(topic, (index, news))

    def report(done: float, points: Points) -> None:
        if worker.state.tasks[worker.get_current_task()].state == "cancelled":  # Dask does not stop it by itself.
            raise CancelledError
        send((done, points))

    with passed_to(send):
        return play_packed(packed, report)
