"""Short digests of code and data, which are equal in every process for equal things."""

import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections import deque
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from gym_bandits.compiled.reading import enclosed_by, globals_of, meaning_of
from gym_bandits.mdp import FiniteMDP

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_DEEPEST = 60

PACKAGES = ("gym_bandits", "agents")


def of_data(value: Any) -> str:
    """Of the numbers and text that `value` holds, however deep. Random generators are left out."""
    return _short(_Reader(follows_code=False).text(value))


def of_our_files() -> dict[str, str]:
    root = Path(__file__).parents[3]
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("[!.]*.py"))
    return {file.relative_to(root).as_posix(): _of_file(str(file)) for file in files}


def of_code(**named: Any) -> dict[str, str]:
    """By name: each value, and each function, class and variable of the user's that it uses."""
    reader = _Reader(follows_code=True)
    for name, value in named.items():
        reader.note(name, value)
    return reader.digests


class _Reader:
    """Functions are read as bytecode, which a notebook has too, and which comments and blank lines do not change."""

    def __init__(self, follows_code: bool) -> None:
        self.digests: dict[str, str] = {}
        self._follows_code = follows_code
        self._depth = 0
        self._read: dict[int, tuple[Any, str]] = {}  # Holding the value keeps its id from being used again.
        self._noted: dict[tuple[str, int], Any] = {}

    def note(self, name: str, value: Any) -> None:
        if (name, id(value)) not in self._noted:
            self._noted[name, id(value)] = value
            text = self.text(value)
            self.digests[name] = _short(self.digests.get(name, "") + text)

    def text(self, value: Any) -> str:
        if isinstance(value, int | float | complex | str | bytes | range | Path | None):
            return repr(value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        if id(value) not in self._read:
            self._read[id(value)] = value, "itself"
            self._depth += 1
            parts = self._parts(value) if self._depth < _DEEPEST else []
            self._read[id(value)] = value, _short(repr([type(value).__qualname__, parts]))
            self._depth -= 1
        return self._read[id(value)][1]

    def _parts(self, value: Any) -> list[str]:
        match value:
            case set() | frozenset():
                return sorted(map(self.text, value))
            case dict():
                return [self.text(item) for item in list(value.items())]
            case list() | tuple() | deque():
                return list(map(self.text, value))
            case np.ndarray():
                return [self.text(value.tolist())]
            case FiniteMDP():
                return [self.text(getattr(value, field.name)) for field in fields(value)]
            case types.FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case types.MethodType():
                return [self.text((value.__func__, value.__self__))]
            case functools.partial():
                return [self.text((value.func, value.args, value.keywords))]
            case property():
                return [self.text(value.fget)]
            case functools.cached_property():
                return [self.text(value.func)]
            case staticmethod() | classmethod():
                return [self.text(value.__func__)]
            case types.ModuleType() | EnvSpec() | types.BuiltinFunctionType() | np.ufunc():
                return [str(getattr(value, "__name__", ""))]
        if type(value).__module__.partition(".")[0] in ("logging", "threading", "random", "numba"):
            return [self.text(getattr(value, "py_func", None))]  # Their state is the process's, not the experiment's.
        if type(value).__module__.startswith("torch") and hasattr(value, "detach"):
            return [self.text(value.detach().cpu().numpy())]
        return [self.text(type(value)), self.text(dict(getattr(value, "__dict__", {})))]

    def _function(self, function: Any) -> list[str]:
        if not self._is_followed(function):
            return [function.__qualname__, self.text((enclosed_by(function), function.__defaults__))]
        used = globals_of(function)
        for name, value in used.items():
            module = used.get(name.rpartition(".")[0])
            if module is None or _is_users(module):
                self.note(name, value)
        return [self.text((meaning_of(function.__code__), function.__defaults__, function.__kwdefaults__))]

    def _class(self, cls: type) -> list[str]:
        if not self._is_followed(cls):
            return [cls.__qualname__]
        members = {
            name: member
            for name, member in vars(cls).items()
            if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
        }
        for name, member in members.items():
            self.note(f"{cls.__qualname__}.{name}", member)
        return [self.text((sorted(members), cls.__bases__))]

    def _is_followed(self, thing: Any) -> bool:
        """The user's code is read. Installed code stands for itself by its file, and ours is recorded apart."""
        if not self._follows_code or _is_ours(str(thing.__module__)):
            return False
        module = sys.modules.get(thing.__module__)
        if _is_users(module):
            return True
        if (file := getattr(module, "__file__", None)) and file.endswith(".py"):
            self.digests[thing.__module__] = _of_file(file)
        return False


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in PACKAGES


def _is_users(module: Any) -> bool:
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None) or ""
    is_installed = file.startswith(_INSTALLED) or "site-packages" in file or name in sys.builtin_module_names
    return not is_installed and not _is_ours(name)


@functools.cache
def _of_file(path: str) -> str:
    return _short(Path(path).read_bytes().hex())


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
