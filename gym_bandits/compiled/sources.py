"""What goes into a compiled function: the code that it can reach, and the constants that this code reads.

numba fixes all of those as it compiles. So we note each, and compile again once any is no longer the same.
"""

import dis
import functools
import hashlib
import inspect
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
from numba import types

from gym_bandits.introspection import names_in, nested, settle

Lookup = Callable[[], Any]

_VERSIONED = ("numpy", "math", "builtins", "gym_bandits.compiled")  # The cache knows them by version, or by file.
_LIBRARIES = ("gym_bandits", "agents", "numpy", "math")


class Readings:
    """Values that were looked up, to be looked up again."""

    def __init__(self) -> None:
        self._lookups: list[Lookup] = []
        self._values: list[Any] = []
        self._arrays: list[tuple[Any, bytes]] = []  # An array can change while it stays the same object.

    def add(self, lookup: Lookup, value: Any) -> None:
        self._lookups.append(lookup)
        self._values.append(value)
        self._arrays += [(part, part.tobytes()) for part in _within(value) if isinstance(part, np.ndarray)]

    def __len__(self) -> int:
        return len(self._values)

    def still_hold(self) -> bool:
        is_same = all(map(operator.is_, map(operator.call, self._lookups), self._values, strict=True))
        return is_same and all(array.tobytes() == content for array, content in self._arrays)


class Sources:
    """Of one function, for one signature. Comments and line numbers are no part of the digest."""

    def __init__(self, function: Any, signature: Any) -> None:
        self.readings = Readings()
        self.users_readings = Readings()  # Those that are not from this library. They are few, and quick to check.
        self.is_portable = True  # Whether another process would find the same digest for the same code.
        self._texts: list[Any] = []
        self._functions = [function]
        self._classes: list[Any] = []
        self._names: dict[str, None] = {}
        self._hooks: dict[str, None] = {}  # Optional methods, which a class that lacks one may gain later.
        self._looked_up: set[tuple[int, str]] = set()
        for cls in classes_in(signature):
            self._add_class(cls)
        for reached in self._functions:  # The list grows as it is read.
            self._read_function(reached)
            if reached is self._functions[-1]:
                self._read_methods()
        self.digest = short_digest(repr((self._texts, tuple(signature))))

    def _read_function(self, function: Any) -> None:
        if hasattr(function, "default"):  # It calls a kernel's method of its own name, or else its default.
            self._hooks[function.__name__] = None
            self._follow(function.default)
            return
        settle(function)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._read(function, name, partial(getattr, function, name), function.__module__)
        for owner, name, lookup in _lookups_of(function):
            self._read(owner, name, lookup, function.__module__)
        self._names |= dict.fromkeys(names_in(function.__code__))

    def _read_methods(self) -> None:
        """Types are not known yet. So any name that the code uses may be a method of any class that it has met."""
        for cls in self._classes:
            members = set(dir(cls))
            methods = [name for name in self._names if name in members and inspect.isfunction(getattr(cls, name))]
            for name in [*methods, *self._hooks]:
                self._read(cls, name, partial(getattr, cls, name, None), cls.__module__)

    def _read(self, owner: Any, name: str, lookup: Lookup, module: str) -> None:
        if (id(owner), name) in self._looked_up:
            return
        self._looked_up.add((id(owner), name))
        value = lookup()
        self.readings.add(lookup, value)
        if str(module).partition(".")[0] not in _LIBRARIES:
            self.users_readings.add(lookup, value)
        is_method = isinstance(owner, type) and inspect.isfunction(value)
        self._texts.append((name, self._follow(value) if is_method else self._describe(value)))

    def _follow(self, function: Any) -> int:
        if function not in self._functions:
            self._functions.append(function)
        return self._functions.index(function)

    def _describe(self, value: Any) -> Any:
        """Its part of the digest. A function or a class that compiled code can use is noted, to be read in turn."""
        if inspect.isfunction(value) and hasattr(value, "is_inline"):
            return self._follow(value)
        if isinstance(value, type) and hasattr(value, "_fields"):
            return self._add_class(value)
        if isinstance(value, tuple):
            return self._describe(type(value)), [self._describe(part) for part in value]
        if isinstance(value, dict):
            return [self._describe(item) for item in value.items()]
        if inspect.iscode(value):
            return _meaning_of(value)
        if isinstance(value, np.ndarray):
            return str(value.dtype), value.shape, short_digest(value.tobytes())
        if isinstance(value, int | float | complex | str | np.generic | None):
            return repr(value)
        if inspect.ismodule(value):
            return value.__name__
        if isinstance(value, np.dtype):
            return str(value)
        home = getattr(value, "__module__", None) or type(value).__module__
        if home.startswith(_VERSIONED) and hasattr(value, "__name__"):
            return home, value.__name__
        self.is_portable = False
        return id(value)

    def _add_class(self, cls: Any) -> int:
        if cls not in self._classes:
            self._classes.append(cls)
            self._texts.append((cls.__qualname__, cls._fields))
            is_importable = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
            self.is_portable &= is_importable and cls.__module__ != "__main__"
        return self._classes.index(cls)


def globals_of(function: Any) -> list[Any]:
    return [lookup() for _, _, lookup in _lookups_of(function)]


def classes_in(signature: Any) -> Iterator[Any]:
    for part in signature:
        if isinstance(part, types.BaseNamedTuple):
            yield part.instance_class
        if isinstance(part, types.BaseTuple):
            yield from classes_in(part)


def short_digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:20]


def _lookups_of(function: Any) -> list[tuple[Any, str, Lookup]]:
    """Each global and enclosed variable that it uses, and each `module.name`: its owner, its name and its lookup."""
    code = function.__code__
    scope = function.__globals__
    found: list[tuple[Any, str, Lookup]] = [(scope, name, partial(scope.get, name)) for name in _loaded_in(code)]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        found.append((cell, name, partial(getattr, cell, "cell_contents")))
    modules = []
    for _, _, lookup in found:  # The list grows as it is read.
        if inspect.ismodule(module := lookup()) and module not in modules:
            modules.append(module)
            members = vars(module)
            found += [(members, name, partial(members.get, name)) for name in names_in(code) if name in members]
    return found


def _within(value: Any) -> Iterator[Any]:
    yield value
    for part in value if isinstance(value, tuple) else ():
        yield from _within(part)


def _meaning_of(code: CodeType) -> list[Any]:
    """All that decides what it does."""
    constants = [[one for one in part.co_consts if not inspect.iscode(one)] for part in nested(code)]
    return [[part.co_code for part in nested(code)], constants, names_in(code), code.co_varnames]


@functools.cache
def _loaded_in(code: CodeType) -> list[str]:
    steps = [step for part in nested(code) for step in dis.get_instructions(part)]
    return [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
