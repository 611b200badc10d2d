"""A unit of work as bytes for another process. Pickles pass only between the user's processes, and are not stored."""

import importlib
import inspect
import io
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from agents.core import making
from agents.core.names import name_of
from agents.experiments.plan.job import Job
from agents.experiments.run.outcome import Outcome
from agents.experiments.run.playing import Report, play
from gym_bandits.introspection import settle

_lock = threading.Lock()


def pack(job: Job, unit: range) -> bytes:
    """With what a worker would lack: the modules in the current folder, and every registered id."""
    with _lock, _by_value() as local:
        specs = []
        for spec in list(gym.registry.values()):
            package = name_of(spec.entry_point).partition(":")[0].partition(".")[0]
            with suppress(
                Exception
            ):  # An id that cannot travel matters only if the env asks for it, and is named then.
                is_local = package in (*local, "__main__")
                to_import = package if package in sys.modules and not is_local else None
                specs.append((to_import, _pickled(making.with_its_maker(spec) if is_local else spec)))
        return _pickled((specs, job, unit))


def play_packed(packed: bytes, report: Report) -> Outcome:
    specs, job, unit = pickle.loads(packed)
    for package, spec in specs:
        with suppress(Exception):  # This machine may lack a package that the env does not need.
            if package:
                importlib.import_module(package)  # Imported later, it would warn that its ids are taken.
            spec = pickle.loads(spec)
            gym.registry[spec.id] = spec
    outcome = play(job, unit, report)
    return replace(outcome, agent=outcome.saved_agent(), env=_if_it_travels(outcome.env))


def _pickled(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if inspect.isfunction(value):
            settle(value)
        return super().reducer_override(value)


@contextmanager
def _by_value() -> Iterator[set[str]]:
    """Have the modules and packages in the current folder pickled whole. Gives their names."""
    here, modules = Path.cwd(), sys.modules.copy()  # Other threads may be importing.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules.items()}
    places = {name: (here / f"{name}.py", here / name / "__init__.py") for name in files if "." not in name}
    local = {name for name, paths in places.items() if Path(files[name] or "") in paths} - {*making.PACKAGES}
    with ExitStack() as stack:
        for name in local - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        yield local


def _if_it_travels(env: Any) -> Any:
    """Gymnasium's `EzPickle` makes an env anew, which would draw another problem."""
    with suppress(pickle.PicklingError, TypeError):
        return env if env and not isinstance(env.unwrapped, gym.utils.EzPickle) and cloudpickle.dumps(env) else None
    return None
