"""Playing a unit in another process. Pickles pass only between the user's own processes, and are never stored."""

import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from agents import registry
from agents.experiments.job import Job
from agents.experiments.outcome import Outcome
from agents.experiments.playing import Report, play

_packing = threading.Lock()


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
        from loky.backend import get_context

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

    def send(news: Any) -> None:
        connection.send_bytes(cloudpickle.dumps(news))

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            news = attempt(partial(play_packed, connection.recv_bytes(), lambda *report: send(report)))
            if isinstance(news, Exception):
                trace = "".join(traceback.format_exception(news))
                news = news if type(news).__module__ == "builtins" else RuntimeError(f"{type(news).__name__}: {news}")
                news.add_note(f"In a worker:\n{trace}")
            send(news)


def pack(job: Job, unit: range) -> bytes:
    """A unit, with what a worker cannot import: the modules in the current folder, and ids that they registered."""
    here, creator = Path.cwd(), registry.creator_of(job.problem.source)
    modules = sys.modules.copy()  # Other threads may be importing.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules.items()}
    local = {name: modules[name] for name, file in files.items() if file and Path(file).parent == here}
    specs = [
        replace(spec, entry_point=registry.creator_of(spec))
        for spec in gym.registry.values()
        if registry.name_of(spec.entry_point).partition(":")[0] in (*local, "__main__")
    ]
    source = job.problem.source
    problem = replace(job.problem, source=source if callable(source) else replace(source, entry_point=creator))
    with _packing, ExitStack() as stack:
        for name in local.keys() - {"__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}:
            cloudpickle.register_pickle_by_value(local[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, local[name])
        return bytes(cloudpickle.dumps((specs, replace(job, problem=problem), unit)))


def play_packed(packed: bytes, report: Report) -> Outcome:
    specs, job, unit = cloudpickle.loads(packed)
    gym.registry.update({spec.id: spec for spec in specs})
    outcome = play(job, unit, report)
    return replace(outcome, agent=outcome.saved_agent())
