"""Compiled code on disk. numba's own cache misses edits to other files, and would run an old rule.

There is one file for each function and signature. It holds a digest of just the code that went into it, and an edit
to that code overwrites it.
"""

import hashlib
import inspect
import pickle
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target

from gym_bandits.compiled.reading import globals_of, meaning_of, names_in
from gym_bandits.notices import say_once

_MOST_FILES = 300  # In one folder. Kernels that have been renamed or given other fields leave theirs behind.
_KNOWN = ("numpy", "math", "builtins", "gym_bandits.compiled")  # Their versions or their files are in every digest.
_OWN_FILES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()

outlines: dict[str, tuple[Any, tuple[Any, ...]]] = {}  # By symbol: the function and types that it was compiled from.
_first_read: dict[tuple[Any, str], str] = {}


class Cache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if (digest := digest_of(self._function, signature)) and (file := self._file(signature)):
                stored, content = pickle.loads(file.read_bytes())
                if stored == (digest, _short(content)):
                    called, payload = pickle.loads(content)
                    for function, argument_types in called:
                        function.compile_apart(argument_types)
                    return compiler.CompileResult._rebuild(context, *payload)
        say_once("Compiling for first use; this takes a few seconds.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        digest, file = digest_of(self._function, signature), self._file(signature)
        if not (digest and file) or compiled.library.has_dynamic_globals:
            return
        symbols = [function.name for function in compiled.library._final_module.functions]
        content = serialize.dumps(([outlines[name] for name in symbols if name in outlines], compiled._reduce()))
        partial = file.with_suffix(f".{secrets.token_hex(4)}.kernel")
        with suppress(OSError):  # A full disk costs only the cache.
            file.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(pickle.dumps(((digest, _short(content)), content)))
            partial.replace(file)
            for old in sorted(file.parent.glob("*.kernel"), key=lambda path: path.stat().st_mtime)[:-_MOST_FILES]:
                old.unlink()

    def _file(self, signature: Any) -> Path | None:
        modules = [cls.__module__ for cls in _classes_in(signature)]
        name = _short(repr((self._function.__module__, tuple(signature), modules, _target())))
        with suppress(RuntimeError):  # No folder is writable: compile in every process.
            return Path(caching.FunctionCache(self._function).cache_path) / f"{self._function.__name__}-{name}.kernel"
        return None


def digest_of(function: Any, signature: Any) -> str | None:
    """Of all that the compiled code depends on. None if that cannot be told, or another process could not name it."""
    classes = list(dict.fromkeys(_classes_in(signature)))
    if not all(map(_is_importable, classes)):
        return None
    texts, functions = [], [function]
    for caller in functions:
        used = {(caller, name): value for name, value in globals_of(caller).items() if not hasattr(caller, "default")}
        names = [caller.__name__] if hasattr(caller, "default") else names_in(caller.__code__)
        methods: dict[Any, Any] = {(cls, name): getattr(cls, name, None) for cls in classes for name in names}
        methods = {place: method for place, method in methods.items() if inspect.isfunction(method)}
        for place, value in ({(caller, ""): getattr(caller, "default", caller)} | used | methods).items():
            is_followed = place in methods or place[1] == "" or hasattr(value, "is_inline")
            text = repr((meaning_of(value.__code__), value.__defaults__)) if is_followed else _constant(value)
            # After a patch in memory, this process may hold translations of both the old code and the new.
            if text is None or _first_read.setdefault(place, text) != text:
                return None
            texts.append((place[1], text))
            functions += [value] if is_followed and value not in functions else []
    versions = numba.__version__, llvmlite.__version__, np.__version__, _OWN_FILES
    return _short(repr((texts, tuple(signature), [cls._fields for cls in classes], versions, _target())))


def _constant(value: Any) -> str | None:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{_short(value.tobytes())}"
    if isinstance(value, int | float | complex | str | np.generic | None):
        return repr(value)
    if isinstance(value, tuple):
        parts = list(map(_constant, value))
        return None if None in parts else repr(parts)
    if inspect.ismodule(value):
        return value.__name__
    if isinstance(value, type) and hasattr(value, "_fields"):
        return repr(value._fields)
    home = getattr(value, "__module__", None) or type(value).__module__
    return f"{home}.{getattr(value, '__name__', '')}" if home.startswith(_KNOWN) else None


def _classes_in(signature: Any) -> Iterator[Any]:
    for part in signature:
        if isinstance(part, types.BaseNamedTuple):
            yield part.instance_class
        if isinstance(part, types.BaseTuple):
            yield from _classes_in(part)


def _is_importable(cls: type) -> bool:
    return cls.__module__ != "__main__" and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls


def _target() -> Any:
    return sys.version, cpu_target.target_context.codegen().magic_tuple(), numba.config.BOUNDSCHECK


def _short(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:20]
