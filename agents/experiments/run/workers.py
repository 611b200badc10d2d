"""Playing a unit in another process on this machine."""

import os
import queue
import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
lazy from loky.backend import get_context

from agents.experiments.run.outcome import Outcome
from agents.experiments.run.packing import play_packed
from agents.experiments.run.playing import Report
from gym_bandits.notices import passed_to, say_once

_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)  # A process that has rendered with pygame ignores SIGTERM.


def attempt(work: Callable[[], Outcome]) -> Outcome | Exception:
    try:
        return work()
    except Exception as error:
        return error
    except SystemExit as error:
        return RuntimeError(f"the agent or env called exit({error.code})")


class WorkerProcess:
    """A worker of its own for one thread, so that a crash costs only the unit under way.

    loky starts it without forking and without running the user's script again.
    """

    _process: Any = None

    def play(self, packed: bytes, report: Report, stopping: threading.Event) -> Outcome:
        if self._process is None:
            self._connection, theirs = get_context("loky").Pipe()
            self._process = get_context("loky").Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        try:
            self._connection.send_bytes(packed)
            while not stopping.is_set():
                if not self._connection.poll(0.1):
                    continue
                news = cloudpickle.loads(self._connection.recv_bytes())
                if isinstance(news, Outcome | Exception):
                    break
                if isinstance(news, str):
                    say_once(news)
                else:
                    report(*news)
            else:
                raise CancelledError
        except EOFError, ConnectionError:
            self.end()
            raise RuntimeError("its worker process died") from None
        if isinstance(news, Exception):
            raise news
        return news

    def end(self) -> None:
        if self._process is not None:
            if self._process.is_alive():
                os.kill(self._process.pid, _KILL)
            self._process.join()
            self._connection.close()
            self._process = None


def _serve(connection: Any) -> None:
    units: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def receive() -> None:
        """The pipe closes when the parent has gone, however it went. The worker then ends, whatever it is doing."""
        with suppress(EOFError, OSError):
            while True:
                units.put(connection.recv_bytes())
        os._exit(1)

    def send(news: Any) -> None:
        with suppress(ConnectionError):
            connection.send_bytes(cloudpickle.dumps(news))

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=receive, daemon=True).start()
    while True:
        with passed_to(send):
            news = attempt(partial(play_packed, units.get(), lambda *report: send(report)))
        if isinstance(news, Exception):
            trace = "".join(traceback.format_exception(news))
            news = news if type(news).__module__ == "builtins" else RuntimeError(f"{type(news).__name__}: {news}")
            news.add_note(f"In a worker:\n{trace}")
        send(news)
